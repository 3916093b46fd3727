//! What is proposed for each kind of repository. `baobab/tests/cli/adoption.rs` runs some of them.

use super::draft::{Answers, Choice};
use super::proposal::Seen;
use super::repository::tests::repository;
use crate::config::gaps::inline;

type Files<'a> = &'a [(&'a str, &'a str)];

const ROOT: &str = "resource \"terraform_data\" \"vm\" {}\n";
const LISTING: &str = "output \"vms\" { value = { a = { ip = \"10.0.0.1\" } } }\n";
const PRINTING: &str = "output \"ansible_inventory\" { value = \"a\" }\n";
const HOSTS: &str = "a ansible_host=10.0.0.1\n";
const PLAY: &str = "- hosts: all\n";

/// Each setting as `ENV key: value`, or with `?` and its candidates, and then all that is said.
fn proposed(files: &[Files<'_>]) -> Vec<String> {
    let (_folder, repo) = repository(&files.concat());
    let (proposal, mut lines) = (Seen::in_repository(repo).propose(&Answers::new()), Vec::new());
    for file in &proposal.files {
        let env = file.path.split('/').nth(1).map(|env| format!("{env} ")).unwrap_or_default();
        lines.extend((!env.is_empty()).then(|| format!("environment {}", env.trim())));
        for setting in &file.settings {
            lines.push(match &setting.choice {
                Choice::Known(value) => format!("{env}{}: {}", setting.key.join("."), inline(value)),
                Choice::Open(gap) => {
                    format!("{env}{}? {}", setting.key.join("."), inline(&gap.candidates.clone().into()))
                }
            });
        }
    }
    lines.extend(proposal.remarks.unused().into_iter().flat_map(|note| note.details));
    lines.extend(proposal.remarks.warnings.into_iter().map(|warning| warning.message));
    lines
}

/// Each row adds files to `base`, and has lines that must be proposed.
#[track_caller]
fn check(base: Files<'_>, table: &[(Files<'_>, &[&str])]) {
    for (files, expected) in table {
        let lines = proposed(&[base, files]);
        for line in *expected {
            assert!(lines.iter().any(|found| found == line), "no {line:?} for {files:?} in {lines:#?}");
        }
    }
}

#[test]
fn hosts_are_generated_only_where_no_inventory_is_kept_or_expected() {
    let folder = ("ansible.cfg", "[defaults]\r\ninventory = inv ; all of it\r\n");
    let variables = ("inv/group_vars/all.yml", "a: 1");
    let own = "{ dir: \"environments/{env}/inventory\", generate: true, sources: [inv] }";
    let unsure = format!("inventory? [{{ sources: [inv] }}, {own}]");
    let generated = crate::inventory::generated::with_header('#', "all: { hosts: { a: {} } }");
    check(
        &[("tf/main.tf", LISTING)],
        &[
            (&[], &["inventory: { generate: true }", "stacks.main.hosts: { output: vms }"]),
            (&[folder, variables], &["inventory: { dir: inv, generate: true }"]),
            (
                &[folder, ("inv/pets", HOSTS)],
                &["inventory: { sources: [inv] }", "tf: vms  (the inventory comes from elsewhere)"],
            ),
            (&[("pets.yml", "all: { hosts: { a: {} } }")], &["inventory: { sources: [pets.yml] }"]),
            (&[folder, ("inv/pets.toml", "[all.hosts.a]")], &["inventory: { sources: [inv] }"]),
            (&[("inventory/pets", &HOSTS.repeat(50_000))], &["inventory: { sources: [inventory/pets] }"]),
            (&[folder, variables, (".gitignore", "inv/*.ini")], &[&unsure]),
            (
                &[("inventory/hosts.yml", &generated), ("inventory/pets", HOSTS)],
                &["inventory: { dir: inventory, generate: true }"],
            ),
        ],
    );
}

#[test]
fn an_inventory_is_taken_from_whoever_writes_it() {
    let config = ("ansible.cfg", "[defaults]\ninventory = a/made.ini, a/pets.ini");
    let writing = "variable \"to\" { default = \"../a\" }\n\
                   resource \"local_file\" \"i\" { filename = \"${path.module}/${var.to}/hosts.ini\" }";
    let saving = ("Makefile", "i:\n\tterraform -chdir=tf output -raw ansible_inventory > a/made.ini");
    let beside = "inventory? [{ sources: [a/pets.ini] }, { dir: a/pets.ini, output: ansible_inventory }, \
                  { dir: \"environments/{env}/inventory\", output: ansible_inventory, sources: [a/pets.ini] }]";
    let both = "sources: [a/made.ini, a/pets.ini]";
    let output = format!("{{ dir: a/made.ini, output: ansible_inventory, {both} }}");
    check(
        &[("tf/main.tf", ROOT), ("a/.keep", "")],
        &[
            (&[("tf/i.tf", writing), ("tf/o.tf", LISTING)], &["inventory: { sources: [a/hosts.ini] }"]),
            (&[("tf/o.tf", PRINTING), ("a/pets.ini", HOSTS)], &[beside]),
            (&[("tf/o.tf", PRINTING)], &["inventory: { output: ansible_inventory }"]),
            (&[("tf/o.tf", PRINTING), config, ("a/pets.ini", HOSTS), saving], &[&format!("inventory: {output}")]),
            (
                &[("tf/o.tf", PRINTING), config, ("a/pets.ini", HOSTS)],
                &[&format!("inventory? [{output}, {{ {both} }}]")],
            ),
            (
                &[config, ("a/pets.ini", HOSTS), ("a/made.ini", HOSTS), (".gitignore", "made.*")],
                &[&format!("inventory: {{ {both} }}"), "git ignores a/made.ini, and nothing was seen to write it"],
            ),
        ],
    );
}

#[test]
fn no_environment_gets_anothers_inventory_or_a_shared_one() {
    let config = |text| ("ansible.cfg", text);
    let (cabin, town) = (("inv/cabin.ini", HOSTS), ("inv/town.ini", HOSTS));
    let own = "inventory: { sources: [\"inv/{env}.ini\"] }";
    let unsure = |env, source| {
        format!(
            "{env} inventory? [{{ sources: [{source}] }}, {{ dir: \"environments/{{env}}/inventory\", generate: true }}]"
        )
    };
    check(
        &[("envs/cabin/main.tf", ROOT), ("envs/town/main.tf", ROOT)],
        &[
            (&[cabin, town, config("[defaults]\ninventory = inv")], &[own]),
            (&[cabin, town, config("[defaults]\ninventory = inv/town.ini")], &[&format!("cabin {own}")]),
            (&[town, config("[defaults]\ninventory = inv/town.ini")], &[&unsure("cabin", "inv/town.ini")]),
            (&[("hosts", HOSTS)], &[&unsure("cabin", "hosts"), &unsure("town", "hosts")]),
            (
                &[cabin, town, ("pets.ini", HOSTS), config("[defaults]\ninventory = pets.ini,inv/town.ini")],
                &["cabin, town share the inventory pets.ini"],
            ),
            (
                &[("environments/cabin/hosts", HOSTS), ("environments/cabin/pets", HOSTS)],
                &["cabin inventory: { sources: [\"environments/{env}/hosts\", \"environments/{env}/pets\"] }"],
            ),
        ],
    );
}

#[test]
fn environments_come_from_folders_sites_and_variable_files_that_rival_each_other() {
    let root = ("tf/main.tf", "variable \"size\" {}\nvariable \"net\" {}\noutput \"o\" { value = 1 }");
    let sites: Files<'_> =
        &[("tf/cabin/main.tf", ROOT), ("tf/town/main.tf", ROOT), ("i/cabin.ini", HOSTS), ("i/town.ini", HOSTS)];
    check(
        &[],
        &[
            (sites, &["environment cabin", "environment town"]),
            (
                &[sites, &[("ansible.cfg", "[defaults]\ninventory = i")]].concat(),
                &["environment lab", "stacks.town.dir: tf/town"],
            ),
            (
                &[root, ("tf/cabin.tfvars", "size = 1"), ("tf/prd.tfvars", "size = 2")],
                &["environment cabin", "prd protected: true"],
            ),
            (
                &[root, ("tf/vars/a.tfvars", "size = 1"), ("tf/vars/b.tfvars", "net = 2")],
                &["environment lab", "stacks.main.var_files: [tf/vars/a.tfvars, tf/vars/b.tfvars]"],
            ),
            (
                &[("dev/main.tf", ROOT), ("dns/main.tf", ROOT), ("old/main.tf", ROOT), ("p/main.tf", "terraform {}")],
                &[
                    "dns  (belongs to no environment)",
                    "old  (in a folder called old)",
                    "p  (has no resource, module or output)",
                ],
            ),
        ],
    );
}

#[test]
fn a_variable_file_is_passed_on_evidence_and_asked_about_without() {
    let root = "variable \"key\" {}\nvariable \"size\" { default = 1 }\noutput \"o\" { value = 1 }";
    let sealed = r#"{"data": "ENC[AES256_GCM,data:x]", "sops": {}}"#;
    let script = ("up.sh", "cd tf/a\nterraform apply -var-file=big.tfvars -var size=3 -var key=$KEY");
    check(
        &[("tf/a/main.tf", root)],
        &[
            (&[("tf/k.auto.tfvars", "key = 1")], &["stacks.main.var_files: [tf/k.auto.tfvars]"]),
            (&[("tf/k.tfvars", "other = 1")], &["tf/k.tfvars  (sets no variable of a stack near it)"]),
            (&[("tf/a/big.tfvars", "size = 2")], &["stacks.main.var_files? [[tf/a/big.tfvars], []]"]),
            (
                &[("tf/a/big.tfvars", "size = 2"), script],
                &[
                    "stacks.main.var_files: [tf/a/big.tfvars]",
                    "stacks.main.vars.size: \"3\"",
                    "-var key  (its value is worked out, at up.sh:2)",
                ],
            ),
            (&[("tf/a/k.enc.tfvars", sealed)], &["stacks.main.var_files: [tf/a/k.enc.tfvars]"]),
            (&[("tf/a/k.tfvars.gpg", "x")], &["tf/a/k.tfvars.gpg  (neither plain text nor encrypted by sops)"]),
            (
                &[("tf/a/terraform.tfvars", sealed)],
                &["Terraform reads tf/a/terraform.tfvars by itself, and it is encrypted"],
            ),
        ],
    );
}

#[test]
fn a_backend_is_filled_in_from_files_and_never_guessed() {
    let root = ("tf/main.tf", "terraform {\n backend \"s3\" { key = \"k\" }\n}\noutput \"o\" { value = 1 }");
    let file = ("backend.hcl", "bucket = \"b\"\nsecret_key = \"marker\"\nendpoints = { s3 = \"e\" }");
    let two: Files<'_> = &[file, ("tf/dev.tfvars", ""), ("tf/qa.tfvars", "")];
    let by_env = [("tf/dev.tfbackend", "bucket = \"dev\""), ("tf/qa.tfbackend", "bucket = \"qa\"")];
    check(
        &[root],
        &[
            (&[], &["stacks.main.backend.bucket? []"]),
            (&[("up.sh", "terraform workspace select a")], &["tf seems to use workspaces: up.sh:1 selects one"]),
            (&[file], &["stacks.main.backend.bucket: b", r#"stacks.main.backend.endpoints: "{\"s3\":\"e\"}""#]),
            (&[("justfile", "i:\n  terraform init -backend-config=private.hcl")], &["stacks.main.backend? [{}]"]),
            (two, &["dev stacks.main.backend.key? [\"env:/{env}/k\", k]"]),
            (&[two, &by_env].concat(), &["stacks.main.backend.bucket: \"{env}\""]),
        ],
    );
    assert!(!proposed(&[&[root, file]]).concat().contains("marker"));
}

#[test]
fn outputs_that_may_list_different_hosts_are_asked_about() {
    let output =
        |name: &str, over: &str| format!("output \"{name}\" {{ value = {{ for k, v in {over} : k => v.ip }} }}\n");
    let (ips, again) = (output("ips", "x.a"), output("more", "x.a"));
    let (other, records) = (output("more", "x.b"), output("dns_records", "x.b"));
    let twice = "module \"a\" { source = \"./m\" }\nmodule \"b\" { source = \"./m\" }\n\
                 output \"ips\" { value = module.a.ips }\noutput \"more\" { value = module.b[0].ips }";
    let unsure = "stacks.main.hosts? [{ output: ips }, { output: more }, { output: [ips, more] }, false]";
    check(
        &[("main.tf", &ips)],
        &[
            (&[("o.tf", &again)], &["stacks.main.hosts: { output: ips }", ".: more  (repeats hosts of ips)"]),
            (&[("o.tf", &records)], &[".: dns_records  (named after other things than hosts)"]),
            (&[("o.tf", &other)], &[unsure]),
            (&[("main.tf", twice), ("m/main.tf", &ips)], &[unsure]),
        ],
    );
}

#[test]
fn a_playbook_gets_a_step_only_if_it_was_written_for_it() {
    let site = ("playbooks/site.yml", PLAY);
    check(
        &[("main.tf", ROOT)],
        &[
            (&[("wipe.yml", PLAY)], &["playbooks.site? [wipe.yml]"]),
            (&[("web.yml", PLAY), ("db/main.yml", PLAY)], &["playbooks.site? [web.yml, db/main.yml]"]),
            (&[("web.yml", PLAY), ("lab.yml", "- import_playbook: web.yml")], &["playbooks.site: lab.yml"]),
            (&[("a/site.yml", PLAY), ("b/site.yml", PLAY)], &["playbooks.site? [a/site.yml, b/site.yml]"]),
            (&[site, ("playbooks/bootstrap.yml", PLAY)], &["playbooks.bootstrap: playbooks/bootstrap.yml"]),
            (&[site, ("playbooks/bootstrap.yml", "- hosts: localhost")], &["playbooks.bootstrap: []"]),
            (&[site, ("playbooks/teardown.yml", PLAY)], &["playbooks.teardown: []"]),
            (&[site, ("x.yml", "- hosts: a\n  hosts: b")], &["x.yml  (no step runs or imports it)"]),
        ],
    );
}

#[test]
fn ansible_gets_what_every_call_of_the_playbook_gives_it() {
    let calls = "a:\n\tcd a && ansible-playbook -i pets.ini site.yml -e @vars.yml -e db_password=marker\n\
                 b:\n\tcd a && ansible-playbook -i pets.ini site.yml -e @vars.yml -e db_password=marker -e quick=1";
    let base: Files<'_> =
        &[("main.tf", ROOT), ("a/site.yml", PLAY), ("a/vars.yml", "a: 1"), ("a/pets.ini", HOSTS), ("a/hosts", HOSTS)];
    let config = ("a/ansible.cfg", "[defaults]\ninventory = hosts");
    check(
        base,
        &[
            (
                &[config],
                &["inventory: { sources: [a/hosts] }", "a/vars.yml  (no playbook names it, and no script passes it)"],
            ),
            (
                &[config, ("Makefile", calls)],
                &[
                    "inventory: { sources: [a/pets.ini] }",
                    "ansible.extra_vars: [\"@a/vars.yml\"]",
                    "-e db_password  (it is a secret, at Makefile:2)",
                    "-e quick  (only some calls pass it, as at Makefile:4)",
                ],
            ),
            (&[config, ("ansible.cfg", "")], &["ansible.dir? [., a]"]),
            (
                &[config, ("a/roles/requirements.yml", "- src: x"), ("b/requirements.yml", "roles: []")],
                &[
                    "ansible.requirements: [a/roles/requirements.yml]",
                    "b/requirements.yml  (not the one that is installed where Ansible runs)",
                ],
            ),
        ],
    );
}

#[test]
fn units_and_the_order_of_roots() {
    let unit = ("live/dev/vm/terragrunt.hcl", "terraform { source = \"${get_repo_root()}/parts//vm\" }");
    let reader =
        |key: &str| format!("{ROOT}data \"terraform_remote_state\" \"s\" {{ config = {{ key = \"{key}\" }} }}");
    let roots: Files<'_> = &[("net/main.tf", ROOT), ("net_2/main.tf", ROOT)];
    check(
        &[],
        &[
            (
                &[unit, ("parts/vm/main.tf", LISTING), ("live/provider.tf", "provider \"x\" {}")],
                &[
                    "terraform.binary: terragrunt",
                    "stacks.main.dir: \"live/{env}/vm\"",
                    "stacks.main.hosts: { output: vms }",
                ],
            ),
            (&[roots, &[("vm/main.tf", &reader("net_2.tfstate"))]].concat(), &["stacks.vm.depends_on: [net_2]"]),
            (&[roots, &[("vm/main.tf", &reader("base"))]].concat(), &["stacks.vm.depends_on? [net, net_2]"]),
        ],
    );
}
