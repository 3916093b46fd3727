//! A bundle's tables, and what a restore has to say of each environment.

use serde_json::json;

use super::fate::{Fate, Standing, Standings};
use super::manifest::{Item, Kind, Manifest};
use crate::error::problem;
use crate::reporter::Reporter;

pub fn about(manifest: &Manifest) -> String {
    let commit = manifest.commit.iter().map(|commit| format!(", at the commit {commit:.10}")).collect::<String>();
    format!("made by {} on {}{commit}", manifest.by, manifest.made.strftime("%F %T UTC"))
}

/// An environment's pins share a row, since there is one for every host.
fn path_of(item: &Item) -> &str {
    match item.path.rfind('/') {
        Some(end) if item.kind == Kind::Pin => &item.path[..=end],
        _ => &item.path,
    }
}

pub fn held(manifest: &Manifest, reporter: &Reporter<'_>) {
    let row = |item: &Item| json!({ "held": path_of(item), "kind": item.kind.name(), "envs": item.envs });
    let mut rows: Vec<_> = manifest.files.iter().map(row).collect();
    rows.dedup();
    reporter.table("files", &["held", "kind", "envs"], rows);
}

pub fn left_out(manifest: &Manifest, reporter: &Reporter<'_>) {
    let rows = manifest.left_out.iter().map(|omission| json!({ "left_out": omission.what, "why": omission.why }));
    reporter.table("omissions", &["left_out", "why"], rows.collect());
}

pub fn fates(manifest: &Manifest, fates: &[Fate], standings: &Standings, is_check: bool, reporter: &Reporter<'_>) {
    let mut rows = Vec::new();
    for (item, fate) in manifest.files.iter().zip(fates) {
        let (action, why) = match fate {
            Fate::Add => ("add", None),
            Fate::Replace if item.kind == Kind::Owners => ("merge", None),
            Fate::Replace => ("replace", None),
            Fate::Same => ("same", None),
            Fate::Keep(why) => ("keep", Some(why)),
            Fate::Skip(why) => ("skip", Some(why)),
        };
        let row = json!({ "file": path_of(item), "action": action, "why": why });
        if item.kind != Kind::Pin || !rows.contains(&row) {
            rows.push(row);
        }
    }
    reporter.table("files", &["file", "action", "why"], rows);
    if is_check || fates.iter().any(Fate::writes) {
        left_out(manifest, reporter);
    }
    for (env, standing) in standings {
        let mut own = manifest.files.iter().zip(fates).filter(|(item, _)| item.envs.contains(env));
        if own.any(|(_, fate)| matches!(fate, Fate::Keep(_) | Fate::Skip(_))) {
            explain(env, *standing, manifest, reporter);
        }
    }
}

fn explain(env: &str, standing: Standing, manifest: &Manifest, reporter: &Reporter<'_>) {
    match standing {
        Standing::Behind => {}
        Standing::HasRunSince => reporter.note(problem(format!(
            "{env} was changed from this checkout after the bundle was made, so its journal and pins stay"
        ))),
        Standing::KeepsState => reporter.warn(
            problem(format!("{env} keeps a state of this checkout's, and the journal and pins that go with it"))
                .hint("if you are sure that the bundle's is the right one, move this one away and restore again"),
        ),
        Standing::AnothersSandbox => reporter.note(
            problem(format!("the state of {env} is not restored: its containers are named after another checkout"))
                .at(manifest.root.display().to_string())
                .hint(format!("`baobab up {env}` makes this one its own")),
        ),
        Standing::Missing => reporter.warn(
            problem(format!("this checkout has no environment {env}, so its files are not restored"))
                .hint("pull or check out the commit that has it, and restore again"),
        ),
    }
}
