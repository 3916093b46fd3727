//! `ansible.requirements`, with the real ansible-galaxy, from local archives and git repositories.

use crate::harness::{Lab, Signal};

const FILE: &str = "requirements.yml";
const INSTALL: &str = ".baobab/envs/lab/galaxy";
const INSTALLING: &str = "installing what requirements.yml lists";

/// A role that records `says`.
fn role(lab: &Lab, folder: &str, says: &str) {
    lab.write(&format!("{folder}/meta/main.yml"), "galaxy_info: { author: test }\n");
    lab.write(&format!("{folder}/tasks/main.yml"), format!("- raw: echo {says} >> \"$HOME/ran\"\n"));
}

/// Packs vendor/NAME.tar.gz.
fn archive(lab: &Lab, name: &str, says: &str) {
    role(lab, &format!("../sources/{name}"), says);
    lab.sh(&format!("mkdir -p vendor && tar -czf vendor/{name}.tar.gz -C ../sources {name}")).ok();
}

/// The sources of home.NAME, whose filter `word` gives `says`.
fn collection(lab: &Lab, folder: &str, name: &str, says: &str) {
    let about = format!("{{ namespace: home, name: {name}, version: 1.0.0, readme: README.md, authors: [test] }}");
    let filter =
        format!("class FilterModule:\n    def filters(self):\n        return {{'word': lambda _: '{says}'}}\n");
    lab.write(&format!("{folder}/galaxy.yml"), about).write(&format!("{folder}/README.md"), "");
    lab.write(&format!("{folder}/plugins/filter/word.py"), filter);
}

/// Commits a folder and tags it, and gives its address.
fn repository(lab: &Lab, folder: &str, tag: &str) -> String {
    lab.sh(&format!("cd {folder} && git init -q && git add -A && git commit -qm {tag} && git tag {tag}")).ok();
    format!("git+file://{}", lab.path(folder).canonicalize().unwrap().display())
}

fn play(lab: &Lab, body: &str) {
    lab.write("playbooks/site.yml", format!("- {{ hosts: app1, gather_facts: false, {body} }}\n"));
}

fn lab_with(requirements: &str, body: &str) -> Lab {
    let lab = Lab::quick();
    lab.remove("playbooks/bootstrap.yml").write("baobab.yml", "ansible: { requirements: requirements.yml }\n");
    lab.write(FILE, requirements);
    play(&lab, body);
    lab
}

fn installs(lab: &Lab) -> usize {
    std::fs::read_dir(lab.path(".baobab/galaxy")).unwrap().flatten().filter(|entry| entry.path().is_dir()).count()
}

#[test]
fn roles_and_collections_are_installed_for_the_lab_alone_and_again_when_they_change() {
    let filters = r#"{{ 0 | home.packed.word }} {{ 0 | home.cloned.word }} {{ 0 | home.loose.word }}"#;
    let lab = lab_with("", &format!("roles: [packed, cloned], tasks: [raw: 'echo {filters} >> $HOME/ran']"));
    archive(&lab, "packed", "archive-1");
    role(&lab, "../cloned", "git-1");
    let role_url = repository(&lab, "../cloned", "v1");
    role(&lab, "../cloned", "git-2");
    repository(&lab, "../cloned", "v2");
    collection(&lab, "../kit", "cloned", "git");
    let kit_url = repository(&lab, "../kit", "v1");
    collection(&lab, "vendor/loose", "loose", "folder-1");
    collection(&lab, "../packed", "packed", "archive");
    lab.sh("ansible-galaxy collection build ../packed --output-path vendor").ok();
    lab.write("more.yml", format!("- {{ src: '{role_url}', version: v1 }}\n"));
    lab.write(
        FILE,
        format!(
            "roles:\n  - {{ src: vendor/packed.tar.gz, name: packed }}\n  - include: more.yml\n\
             collections:\n  - vendor/home-packed-1.0.0.tar.gz\n  - {kit_url}\n  - {{ source: vendor/loose, type: dir }}\n"
        ),
    );

    lab.baobab("validate").ok().says("what requirements.yml lists is not installed");
    assert!(!lab.exists(".baobab/galaxy"));
    lab.baobab("up lab --yes").ok().says(INSTALLING);
    assert_eq!(lab.ran(), ["archive git folder-1", "archive-1", "git-1"]);
    assert!(!lab.exists("../home/.ansible/roles") && !lab.exists("../home/.ansible/collections"));
    lab.baobab("validate").ok().lacks("not installed");
    lab.baobab("--debug up lab --changed").ok().says("running terraform").lacks("running ansible");
    assert_eq!(lab.ran(), [""; 0]);

    // Each alone is a change, though the file that the settings name is the same.
    archive(&lab, "packed", "archive-2");
    lab.baobab("validate").ok().says("is not installed");
    lab.baobab("plan lab").ok().says(INSTALLING);
    lab.edit("more.yml", "v1", "v2").baobab("validate").ok().says("is not installed");
    lab.baobab("up lab --changed").ok();
    assert_eq!(lab.ran(), ["archive git folder-1", "archive-2", "git-2"]);
    collection(&lab, "vendor/loose", "loose", "folder-2");
    lab.baobab("up lab --changed").ok().says("the requirements");
    assert_eq!(lab.ran(), ["archive git folder-2", "archive-2", "git-2"]);
    assert_eq!(installs(&lab), 1);

    let plain = lab.program("ansible-playbook -i environments/lab/inventory playbooks/site.yml");
    let plain = plain.env("ANSIBLE_ROLES_PATH", format!("{INSTALL}/roles"));
    plain.env("ANSIBLE_COLLECTIONS_PATH", format!("{INSTALL}/collections")).run().ok();
    assert_eq!(lab.ran(), ["archive git folder-2", "archive-2", "git-2"]);
}

#[test]
fn an_entry_that_is_removed_goes_away_and_an_edit_that_installs_the_same_takes_no_host() {
    let lab = lab_with("- vendor/one.tar.gz,,one\r\n- { src: vendor/two.tar.gz, name: two }\r\n", "roles: [one, two]");
    archive(&lab, "one", "one");
    archive(&lab, "two", "two");
    lab.baobab("up lab --yes").ok();
    assert_eq!(lab.ran(), ["one", "two"]);
    lab.append(FILE, "# a remark\n").baobab("up lab --changed").ok().says(INSTALLING);
    assert_eq!(lab.ran(), [""; 0]);

    lab.write(FILE, "\u{feff}- vendor/one.tar.gz,,one\n")
        .baobab("plan lab")
        .exits(1)
        .says("the role 'two' was not found");
    lab.write(FILE, "---\n# nothing yet\n").baobab("plan lab").exits(1).says("the role 'one'").lacks(INSTALLING);
    assert_eq!(installs(&lab), 0);
}

#[test]
fn the_labs_own_roles_win_and_the_users_other_folders_are_still_searched_under_any_path() {
    let listed = ["beside", "own", "stale"].map(|name| format!("- vendor/{name}.tar.gz,,{name}\n")).concat();
    let filters = "{{ 0 | home.listed.word }} {{ 0 | home.users.word }}";
    let body = format!("roles: [beside, own, stale, homes], tasks: [raw: 'echo {filters} >> $HOME/ran']");
    let mut lab = lab_with(&format!("roles:\n{listed}collections: [./vendor/listed]\n"), &body);
    let odd = lab.root.with_file_name("a lab");
    std::fs::rename(&lab.root, &odd).unwrap();
    lab.root = odd;
    ["beside", "own", "stale"].iter().for_each(|name| archive(&lab, name, &format!("{name}-listed")));
    collection(&lab, "vendor/listed", "listed", "listed");
    collection(&lab, "../home/.ansible/collections/ansible_collections/home/users", "users", "users");
    role(&lab, "playbooks/roles/beside", "beside-labs");
    role(&lab, "mine/own", "own-labs");
    lab.write("mine/own/meta/.galaxy_install_info", "version: ''\n");
    role(&lab, "../home/shared/stale", "stale-homes");
    role(&lab, "../home/shared/homes", "homes");
    role(&lab, "../home/other/homes", "others");
    lab.write("ansible.cfg", "[defaults]\nroles_path = mine:~/shared\n");

    lab.baobab("up lab --yes").ok().says("Ansible takes mine/own, not the one").lacks("takes playbooks/roles");
    assert_eq!(lab.ran(), ["beside-labs", "homes", "listed users", "own-labs", "stale-listed"]);
    lab.call("deploy lab").env("ANSIBLE_ROLES_PATH", "~/other").run().ok().lacks(INSTALLING);
    assert_eq!(lab.ran(), ["beside-labs", "listed users", "others", "own-listed", "stale-listed"]);
}

#[test]
fn a_failed_or_killed_install_leaves_the_last_good_one_and_is_tried_again() {
    let lab = lab_with("- vendor/one.tar.gz,,one\n", "roles: [one]");
    archive(&lab, "one", "first");
    lab.baobab("up lab --yes").ok();
    lab.ran();
    let is_first = || lab.read(&format!("{INSTALL}/roles/one/tasks/main.yml")).contains("first");

    archive(&lab, "one", "second");
    lab.append(FILE, &format!("- git+file://{}/late\n", lab.home.display()));
    play(&lab, "roles: [one, late]");
    lab.baobab("up lab").exits(1).says(&format!("{INSTALLING} failed")).says("late").lacks("role that is missing");
    assert!(is_first() && lab.ran().is_empty());
    lab.baobab("ssh lab app1 -- true").ok();

    role(&lab, "../home/late", "late");
    repository(&lab, "../home/late", "v1");
    lab.script("../hooks/post-checkout", r#"touch "$HOME/cloning"; until [ -e "$HOME/go" ]; do sleep 0.1; done"#);
    lab.append("../home/.gitconfig", &format!("[core]\nhooksPath = {}\n", lab.path("../hooks").display()));
    let mut killed = lab.call("up lab").spawn();
    killed.wait_until("git is at work", || lab.exists("../home/cloning"));
    killed.signal_group(Signal::SIGKILL);
    killed.wait();
    assert!(is_first() && installs(&lab) == 2);

    lab.write("../home/go", "").baobab("up lab").ok();
    assert_eq!(lab.ran(), ["late", "second"]);
    assert_eq!(installs(&lab), 1);
}

#[test]
fn environments_at_work_together_each_get_what_their_own_files_list() {
    let lab = lab_with("- vendor/old.tar.gz,,app\n", "roles: [app]");
    archive(&lab, "old", "old-{{ baobab_env }}");
    archive(&lab, "new", "new-{{ baobab_env }}");
    for name in ["twin", "next"] {
        lab.copy_in(&lab.path("terraform/environments/lab"), &format!("terraform/environments/{name}"));
        lab.write(&format!("environments/{name}/environment.yml"), format!("network: {name}\n"));
    }
    lab.append("environments/next/environment.yml", "ansible: { requirements: [none.yml, next.yml] }\n");
    lab.write("none.yml", "roles: []\ncollections:\n").write("next.yml", "- vendor/new.tar.gz,,app\n");

    let runs = ["lab", "twin", "next"].map(|name| lab.call(&format!("up {name} --yes")).spawn());
    let said = runs.map(|run| run.wait().ok().text());
    assert_eq!(lab.ran(), ["new-next", "old-lab", "old-twin"]);
    assert_eq!(said.iter().filter(|said| said.contains(INSTALLING)).count(), 1);
    assert_eq!(installs(&lab), 2);
}

#[test]
fn a_mistake_is_named_without_the_network() {
    let lab = lab_with("", "gather_subset: min, tasks: []");
    let mistakes = [
        ("- src: a\n name: b\n", "requirements.yml:2"),
        ("Roles: [a.b]\n", "it has the key Roles"),
        ("collections: a.b\n", "its collections are not a list"),
        ("- a.b\n-\n", "an entry of its roles is empty"),
        ("- include: gone.yml\n", "names gone.yml, which doesn't exist"),
        ("- src: gone.tar.gz\n", "a path starts from ansible.dir"),
    ];
    for (text, cause) in mistakes {
        lab.write(FILE, text).baobab("validate").exits(1).says(cause);
    }
    lab.remove(FILE).baobab("plan lab").exits(1).says("requirements.yml doesn't exist").says("baobab.yml:1");

    // What a collection would bring is no mistake yet, and anything else still is.
    lab.write(FILE, "collections: [home.kit]\n");
    play(&lab, "tasks: [home.kit.thing: {}]");
    lab.baobab("validate").ok().says("is not installed");
    play(&lab, "taks: []");
    lab.baobab("validate").exits(1).says("taks");

    play(&lab, "roles: [home.nginx]");
    lab.write("baobab.yml", "").baobab("validate").exits(1).says("name that file in ansible.requirements");
}
