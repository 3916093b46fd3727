//! What is said of a plan. Pure.

use diffy::DiffOptions;
use serde_json::{Value, json};

use super::beside;
use super::fate::Fate;
use super::plan::{PartPlan, Plan};
use crate::error::problem;
use crate::event::Problem;
use crate::names::count;
use crate::scaffold::releases::File;
use crate::scaffold::review;

pub const COLUMNS: [&str; 3] = ["file", "change", "why"];

fn row(part: &PartPlan, path: &str, fate: &Fate) -> Value {
    let (change, why) = match (fate, &part.waits_for) {
        (Fate::Conflict(_) | Fate::Blocked(_), _) => ("conflict", fate.obstacle().map(String::from)),
        (Fate::Stays | Fate::StaysDeleted, _) => ("none", Some("you deleted it".into())),
        (_, Some(cause)) => ("held back", Some(format!("waits for {cause}"))),
        (Fate::Added(_), _) => ("add", None),
        (Fate::Updated(_), _) => ("update", None),
        (Fate::Merged(_), _) => ("merge", Some("your edits are kept".into())),
        (Fate::Removed, _) => ("remove", None),
    };
    json!({ "file": path, "change": change, "why": why })
}

pub fn rows(plan: &Plan) -> Vec<Value> {
    let behind = plan.parts.iter().filter(|part| part.is_behind());
    behind.flat_map(|part| part.fates.iter().map(|(path, fate)| row(part, path, fate))).collect()
}

fn unified(names: [String; 2], old: &str, new: &str) -> String {
    let [before, after] = names;
    DiffOptions::new().set_original_filename(before).set_modified_filename(after).create_patch(old, new).to_string()
}

/// What is written and removed. A line of the user's, which stands in it as context, may spell out a secret.
pub fn diff(plan: &Plan) -> String {
    let of_file = |(path, fate): (&String, &Fate)| {
        let (old, new) = (plan.lab.files.get(path).map(|own| &*own.text), fate.written().map(|file| &*file.text));
        let name = |side: &str, text: Option<&str>| text.map_or("/dev/null".into(), |_| format!("{side}/{path}"));
        let text = unified([name("a", old), name("b", new)], old.unwrap_or_default(), new.unwrap_or_default());
        let is_secret = |line: &str| {
            matches!(fate, Fate::Merged(_))
                && line.starts_with(' ')
                && review::secret_line(line.trim_start_matches([' ', '#']), path.ends_with(".tf"), &[]).is_some()
        };
        text.split_inclusive('\n').map(|line| if is_secret(line) { " (a secret)\n" } else { line }).collect::<String>()
    };
    plan.changes().map(of_file).collect()
}

/// What this release changes in each conflicting file, which is what the user has to carry over.
pub fn conflict_diff(plan: &Plan) -> String {
    let of_file = |(path, base, new): (&String, Option<&File>, &File)| {
        unified([format!("{path} as it was shipped"), beside(path)], base.map_or("", |base| &base.text), &new.text)
    };
    plan.conflicts().map(of_file).collect()
}

/// A line for each part that is upgraded.
pub fn changed(plan: &Plan) -> Vec<String> {
    let done = plan.parts.iter().filter(|part| part.is_behind() && part.waits_for.is_none());
    let line = |part: &PartPlan| {
        let files = part.fates.values().filter(|fate| fate.changes()).count();
        format!("upgraded {} ({})", part.part.place, count(files, "file"))
    };
    done.map(line).chain(plan.offers().map(|(path, _)| format!("wrote {}", beside(path)))).collect()
}

/// What the user has to settle.
pub fn conflicts(plan: &Plan) -> Vec<Problem> {
    let of_file = |(path, fate): (&String, &Fate)| {
        let conflict = problem(format!("{path} is left as it is: {}", fate.obstacle()?));
        let hint = match fate {
            Fate::Conflict(_) => format!(
                "take what you want of {} into it, delete that file, and run `baobab upgrade` again; \
                 to keep yours as it is, add a comment that says so",
                beside(path)
            ),
            _ => "mend that, and run `baobab upgrade` again".into(),
        };
        Some(conflict.hint(hint))
    };
    plan.parts.iter().flat_map(|part| &part.fates).filter_map(of_file).collect()
}
