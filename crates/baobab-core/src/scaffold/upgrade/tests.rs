//! Whole upgrades of a small lab in a folder, without git.

use std::os::unix::fs::PermissionsExt;

use super::found::Standing;
use super::plan::Plan;
use super::{Record, beside, parts, report, write};
use crate::config::Lab;
use crate::files;
use crate::scaffold::releases::{File, Release};

const MAIN: &str = "terraform/modules/vm/main.tf";
const RULES: &str = "terraform/modules/vm/rules.tf";
const ROOT: &str = "terraform/environments/test/main.tf";
const SITE: &str = "playbooks/site.yml";
const WEB: &str = "playbooks/roles/web/tasks/main.yml";
const OLD: &str = "playbooks/roles/web/tasks/old.yml";
const DISKS: &str = "playbooks/roles/disks/tasks/main.yml";
const FIRST: &str = "playbooks/files/first.sh";
const SETUP: &str = "scripts/setup";

fn locals(lines: &str) -> String {
    format!("locals {{\n{}\n}}\n", lines.replace("; ", "\n"))
}

fn root(guests: &str, more: &str) -> String {
    locals(&format!("# Guests; vms = {guests}"))
        + &format!("module \"vms\" {{\nsource = \"../../modules/vm\"\nname = \"test\"\n{more}}}\n")
}

fn releases() -> Vec<Release> {
    let file = |(path, text): (&str, String)| (path.to_string(), File { text, executable: false });
    let first = Release::from(
        [
            (MAIN, locals("a = 1; b = 1; c = 1; d = 1; e = 1; inner = 1")),
            (ROOT, root("{ a = { number = 1 } }", "")),
            (SITE, "- hosts: all\n  become: true\n  roles:\n    - role: web\n".into()),
            (WEB, "- name: one\n- name: two\n".into()),
            (OLD, "- name: old\n".into()),
            ("playbooks/roles/web/defaults/main.yml", "port: 80\n".into()),
            (SETUP, "echo set up\n".into()),
            ("baobab.yml", "vars: {}\n".into()),
        ]
        .map(file),
    );
    let mut second = first.clone();
    second.remove(OLD);
    second.extend(
        [
            (MAIN, locals("a = 2; added = local.rule; b = 1; c = 1; d = 1; e = 1")),
            (RULES, locals("rule = 1")),
            (ROOT, root("{ a = { host = 1 } }", "tag = \"test\"\n")),
            (SITE, "- hosts: all\n  become: true\n  roles:\n    - role: web\n    - role: disks\n".into()),
            (WEB, "- name: one\n- name: two\n- name: three\n".into()),
            (DISKS, "- name: mount\n  script: first.sh\n".into()),
            (FIRST, "true\n".into()),
            ("baobab.yml", "vars: { new: 1 }\n".into()),
        ]
        .map(file),
    );
    second.get_mut(SETUP).unwrap().executable = true;
    vec![Release::new(), first, second]
}

struct Folder {
    lab: Lab,
    releases: Vec<Release>,
    _folder: tempfile::TempDir,
}

impl Folder {
    fn of_first_release() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let lab = Lab { root: folder.path().canonicalize().unwrap().join("lab") };
        let new = Self { lab, releases: releases(), _folder: folder };
        new.restore();
        new
    }

    fn restore(&self) {
        self.releases[1].iter().for_each(|(path, file)| self.write(path, &file.text));
    }

    fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.lab.root.join(path)).ok()
    }

    fn write(&self, path: &str, text: &str) {
        files::write(&self.lab.root.join(path), text).unwrap();
    }

    fn edit(&self, path: &str, old: &str, new: &str) {
        self.write(path, &self.read(path).filter(|text| text.contains(old)).unwrap().replacen(old, new, 1));
    }

    fn remove(&self, path: &str) {
        files::remove(&self.lab.root.join(path)).unwrap();
    }

    fn plan(&self) -> Plan {
        let (shipped, text) = (parts::shipped(&self.releases), self.read(Record::FILE));
        let standing = Standing::read(&self.lab, &shipped).unwrap();
        Plan::new(shipped, self.releases.len() - 1, standing, text.map(|text| serde_yaml::from_str(&text).unwrap()))
    }

    /// Gives each listed file's change, as `change path`.
    fn upgrade(&self) -> Vec<String> {
        let plan = self.plan();
        write::write(&self.lab, &plan).unwrap();
        let line = |row: serde_json::Value| ["change", "file"].map(|key| row[key].as_str().unwrap()).join(" ");
        report::rows(&plan).into_iter().map(line).collect()
    }

    fn is_as(&self, release: usize, path: &str) -> bool {
        self.read(path).as_ref() == self.releases[release].get(path).map(|file| &file.text)
    }
}

#[test]
fn an_unedited_lab_gets_every_change_but_to_its_guests_and_settings() {
    let lab = Folder::of_first_release();
    lab.upgrade();
    assert!(
        [MAIN, RULES, SITE, WEB, OLD, DISKS, FIRST].iter().all(|path| lab.is_as(2, path)) && lab.is_as(1, "baobab.yml")
    );
    assert_eq!(lab.read(ROOT).unwrap(), root("{ a = { number = 1 } }", "tag = \"test\"\n"));
    assert_ne!(lab.lab.root.join(SETUP).metadata().unwrap().permissions().mode() & 0o100, 0);
    assert!(lab.upgrade().is_empty() && !lab.plan().changes_record());
}

#[test]
fn each_kind_of_edit_is_kept_and_a_conflict_holds_back_what_goes_with_it() {
    type Edit = fn(&Folder);
    let table: [(Edit, &[(&str, &str)]); 16] = [
        (|lab| lab.write(FIRST, "mine\n"), &[("conflict", FIRST), ("held back", DISKS), ("held back", SITE)]),
        (|lab| lab.edit(MAIN, "c = 1", "c = 9"), &[("merge", MAIN), ("add", RULES), ("update", ROOT)]),
        (
            |lab| lab.edit(MAIN, "a = 1", "a = 9"),
            &[("conflict", MAIN), ("held back", RULES), ("held back", ROOT), ("update", WEB)],
        ),
        (|lab| lab.edit(MAIN, "c = 1", "c = 1\nadded = 9"), &[("conflict", MAIN)]),
        (|lab| lab.edit(MAIN, "c = 1", "c = local.inner"), &[("conflict", MAIN), ("held back", RULES)]),
        (
            |lab| lab.write("terraform/modules/vm/own.tf", &locals("rule = 9")),
            &[("conflict", "terraform/modules/vm/own.tf"), ("held back", MAIN)],
        ),
        (|lab| lab.write(RULES, &locals("mine = 9")), &[("conflict", RULES), ("held back", MAIN)]),
        (|lab| lab.write(DISKS, "- name: mine\n"), &[("conflict", DISKS), ("held back", SITE), ("update", WEB)]),
        (|lab| lab.write("playbooks/roles/disks", "a file"), &[("conflict", DISKS), ("held back", SITE)]),
        (|lab| lab.edit(OLD, "old", "mine"), &[("conflict", OLD), ("held back", WEB), ("held back", SITE)]),
        (|lab| lab.remove(WEB), &[("none", WEB), ("remove", OLD)]),
        (|lab| lab.edit(ROOT, "number = 1 }", "number = 1 }, b = {}"), &[("update", ROOT)]),
        (|lab| lab.edit(ROOT, "# Guests\nvms = { a = { number = 1 } }", "other = 1"), &[("merge", ROOT)]),
        (
            |lab| lab.edit(ROOT, "name = \"test\"\n", "name = \"test\"\nmine = 1\n"),
            &[("conflict", ROOT), ("update", MAIN)],
        ),
        (
            |lab| std::fs::write(lab.lab.root.join(WEB), b"- name: one\n- name: two\n# \xe9\n").unwrap(),
            &[("conflict", WEB)],
        ),
        (
            |lab| {
                std::fs::rename(lab.lab.root.join("terraform/modules"), lab.lab.root.join("../modules")).unwrap();
                std::os::unix::fs::symlink("../../modules", lab.lab.root.join("terraform/modules")).unwrap();
            },
            &[("conflict", MAIN), ("conflict", RULES), ("held back", ROOT)],
        ),
    ];
    for (number, (edit, expected)) in table.into_iter().enumerate() {
        let lab = Folder::of_first_release();
        edit(&lab);
        let before: Vec<_> = expected.iter().map(|(_, path)| lab.read(path)).collect();
        let rows = lab.upgrade();
        for ((change, path), before) in expected.iter().zip(before) {
            assert!(rows.contains(&format!("{change} {path}")), "row {number}: no {change} {path} in {rows:#?}");
            let stays = ["conflict", "held back", "none"].contains(change);
            assert_eq!(lab.read(path) == before, stays, "row {number}: {path}");
        }
        let again = lab.plan();
        assert!(again.changes().count() + again.offers().count() == 0 && !again.changes_record(), "row {number}");
        let conflicts = rows.iter().filter(|row| row.starts_with("conflict")).count();
        assert_eq!(report::conflicts(&again).len(), conflicts, "row {number}");
    }
}

#[test]
fn a_conflict_is_settled_by_an_edit_and_never_by_losing_the_new_version() {
    type Way = fn(&Folder);
    let table: [(Way, Option<&str>); 6] = [
        (|_| {}, None),
        (|lab| lab.remove(&beside(MAIN)), None),
        (|lab| lab.edit(MAIN, "c = 1", "c = 9"), None),
        (|lab| lab.write(MAIN, &lab.read(&beside(MAIN)).unwrap()), Some("a = 2\nadded")),
        (
            |lab| {
                lab.write(MAIN, &lab.read(&beside(MAIN)).unwrap().replace("a = 2", "a = 9"));
                lab.remove(&beside(MAIN));
            },
            Some("a = 9\nadded"),
        ),
        (
            |lab| {
                lab.edit(MAIN, "a = 9", "a = 1");
                lab.remove(&beside(MAIN));
            },
            Some("a = 2\nadded"),
        ),
    ];
    for (number, (way, settled)) in table.into_iter().enumerate() {
        let lab = Folder::of_first_release();
        lab.edit(MAIN, "a = 1", "a = 9");
        lab.upgrade();
        way(&lab);
        lab.upgrade();
        assert!(lab.read(MAIN).unwrap().contains(settled.unwrap_or("a = 9\nb")), "row {number}");
        let standing = [lab.is_as(2, RULES), lab.read(&beside(MAIN)).is_none(), !lab.plan().is_behind()];
        assert_eq!(standing, [settled.is_some(); 3], "row {number}");
    }
}

#[test]
fn a_new_version_that_is_being_edited_stays_and_a_later_release_renews_the_others() {
    let mut lab = Folder::of_first_release();
    lab.edit(MAIN, "a = 1", "a = 9");
    lab.write(DISKS, "- name: mine\n");
    lab.upgrade();
    lab.edit(&beside(DISKS), "mount", "half merged");
    lab.upgrade();
    assert_eq!(lab.read(&beside(DISKS)).unwrap(), "- name: half merged\n  script: first.sh\n");

    let mut third = lab.releases[2].clone();
    third.get_mut(MAIN).unwrap().text += "# third\n";
    lab.releases.push(third);
    lab.remove("playbooks/roles/disks");
    lab.upgrade();
    assert!(lab.read(&beside(MAIN)).unwrap().ends_with("# third\n") && lab.is_as(3, DISKS) && lab.is_as(3, SITE));
}

#[test]
fn what_was_removed_stays_away() {
    let lab = Folder::of_first_release();
    lab.remove("terraform/environments/test");
    lab.upgrade();
    lab.remove("playbooks/roles/disks");
    lab.edit(WEB, "- name: three\n", "- name: mine\n");
    assert!(lab.upgrade().is_empty() && lab.upgrade().is_empty());
    assert_eq!([lab.read(ROOT), lab.read(DISKS)], [None, None]);
}

#[test]
fn an_upgrade_that_git_undid_is_done_again_though_its_record_and_new_files_stayed() {
    let lab = Folder::of_first_release();
    lab.upgrade();
    lab.restore();
    lab.edit(MAIN, "c = 1", "c = 9");
    assert!(lab.upgrade().contains(&format!("merge {MAIN}")));
    assert!(lab.read(MAIN).unwrap().contains("a = 2\nadded = local.rule\nb = 1\nc = 9") && lab.is_as(2, WEB));
}

#[test]
fn a_copy_of_a_root_that_was_held_back_is_upgraded_with_it_under_its_own_name() {
    let (lab, copy) = (Folder::of_first_release(), "terraform/environments/qa/main.tf");
    lab.edit(MAIN, "a = 1", "a = 9");
    lab.upgrade();
    lab.write(copy, &root("{}", "").replace("test", "qa"));
    lab.edit(MAIN, "a = 9", "a = 1");
    lab.upgrade();
    assert_eq!(lab.read(copy).unwrap(), root("{}", "tag = \"test\"\n").replace("test", "qa"));
}

#[test]
fn a_repository_that_borrowed_a_module_gets_nothing_else() {
    let lab = Folder::of_first_release();
    ["playbooks/roles", "scripts", "terraform/environments"].into_iter().for_each(|path| lab.remove(path));
    lab.write(SITE, "- hosts: mine\n");
    assert_eq!(lab.upgrade(), [format!("update {MAIN}"), format!("add {RULES}")]);
    assert_eq!(lab.upgrade(), [""; 0]);
}

#[test]
fn the_diff_shows_no_secret_of_the_users() {
    let lab = Folder::of_first_release();
    lab.edit(MAIN, "c = 1", "password = \"MARKER\"");
    let diff = report::diff(&lab.plan());
    assert!(diff.contains("+added = local.rule\n b = 1\n (a secret)\n") && !diff.contains("MARKER"), "{diff}");
}

#[test]
fn a_file_that_is_kept_as_it_was_conflicts_again_if_the_new_files_need_its_change() {
    let mut lab = Folder::of_first_release();
    lab.releases[2].get_mut(RULES).unwrap().text = locals("rule = 1; other = local.added");
    lab.edit(MAIN, "a = 1", "a = 9");
    lab.upgrade();
    lab.edit(MAIN, "locals", "# Mine stays.\nlocals");
    lab.remove(&beside(MAIN));
    assert!(lab.upgrade().contains(&format!("conflict {MAIN}")));
    assert!(lab.read(RULES).is_none() && lab.read(&beside(MAIN)).is_some());
}
