//! Which files are playbooks, and which step each is for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::draft::{Draft, Gap, Takes};
use super::naming::Whose;
use super::remarks::Kind;
use super::repository::{Repository, document, folder_of, is_yaml, text, words};
use super::scripts::Call;
use crate::{files, names};

const SITE_NAMES: [&str; 4] = ["site", "main", "playbook", "all"];
/// Words in the names of playbooks that should not run at every `up`.
const ONE_OFF: [&str; 17] = [
    "destroy",
    "reset",
    "teardown",
    "shutdown",
    "stop",
    "remove",
    "wipe",
    "uninstall",
    "restore",
    "delete",
    "reboot",
    "restart",
    "upgrade",
    "update",
    "backup",
    "bootstrap",
    "cleanup",
];

static PLAY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(- +|  )(hosts|import_playbook):").expect("a valid pattern"));

pub struct Playbook {
    pub path: PathBuf,
    pub text: String,
    /// Each play's pattern.
    hosts: Vec<String>,
    imports: Vec<PathBuf>,
}

pub fn find(repo: &Repository) -> Vec<Playbook> {
    let is_variables = |path: &Path| path.iter().any(|part| part == "group_vars" || part == "host_vars");
    repo.files
        .iter()
        .filter(|path| is_yaml(path) && !is_variables(path))
        .filter_map(|path| Playbook::read(path))
        .collect()
}

impl Playbook {
    fn read(path: &Path) -> Option<Self> {
        let text = Some(text(path)).filter(|text| text.contains("hosts") || text.contains("import_playbook"))?;
        let plays = match document(&text) {
            Some(Value::Array(plays)) => plays,
            // Ansible takes what is refused here, such as a repeated key.
            None if PLAY.is_match(&text) && text.lines().any(|line| line.starts_with("- ")) => {
                vec![json!({ "hosts": "?" })]
            }
            _ => return None,
        };
        let pattern = |hosts: &Value| hosts.as_str().map_or_else(|| hosts.to_string(), String::from);
        let hosts: Vec<String> = plays.iter().filter_map(|play| play.get("hosts")).map(pattern).collect();
        let import = |play: &Value| {
            let written = play.get("import_playbook").or(play.get("ansible.builtin.import_playbook"))?.as_str()?;
            Some(files::tidy(&folder_of(path).join(written)))
        };
        let imports: Vec<PathBuf> = plays.iter().filter_map(import).collect();
        (!hosts.is_empty() || !imports.is_empty()).then(|| Self { path: path.into(), text, hosts, imports })
    }

    fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    fn is_one_off(&self) -> bool {
        words(&self.name()).any(|word| ONE_OFF.contains(&word))
    }

    /// Why it is no first step for whichever host is new.
    fn why_no_bootstrap(&self) -> Option<String> {
        let is_for_any = |hosts: &&String| ["all", names::MANAGED_GROUP].contains(&hosts.as_str());
        let others: BTreeSet<&String> = self.hosts.iter().filter(|hosts| !is_for_any(hosts)).collect();
        match () {
            () if !others.is_empty() => Some(format!("is for {}, not for any new host", names::list(others))),
            () if !self.imports.is_empty() => {
                Some("imports others, which may be more than a new host's first step".into())
            }
            () if self.text.contains("run_once") => Some("has tasks for the whole lab, not only for a new host".into()),
            () => None,
        }
    }
}

/// The calls of `ansible-playbook` that run one of `wanted`.
pub fn calls_running<'c>(draft: &Draft<'c>, wanted: &[&Path]) -> Vec<&'c Call> {
    let runs = |call: &Call| {
        let files = call.words.iter().filter(|word| is_yaml(Path::new(word)) && !word.starts_with(['-', '@']));
        let mut paths = files.filter_map(|word| call.path(draft.repo, draft.env, word, &draft.repo.root));
        paths.any(|path| wanted.contains(&path.as_path()))
    };
    draft.calls.iter().copied().filter(|call| call.runs_a_playbook() && runs(call)).collect()
}

/// All that these import, directly or not.
pub fn imported_by<'p>(some: &[&'p Playbook], all: &'p [Playbook]) -> Vec<&'p Playbook> {
    let (mut found, mut next): (Vec<&Playbook>, _) = (Vec::new(), some.to_vec());
    while let Some(one) = next.pop() {
        for other in all.iter().filter(|other| one.imports.contains(&other.path)) {
            if !found.iter().any(|known| known.path == other.path) {
                found.push(other);
                next.push(other);
            }
        }
    }
    found
}

/// Sets `playbooks`. Gives those of the step `site`, or None while that is open.
pub fn propose<'p>(draft: &mut Draft<'_>, all: &'p [Playbook]) -> Option<Vec<&'p Playbook>> {
    let repo = draft.repo;
    let usable = all.iter().filter(|one| repo.aside(&one.path).is_none());
    let usable: Vec<&Playbook> =
        usable.filter(|one| !matches!(draft.env.named_in(&repo.show(&one.path)), Whose::Other(_))).collect();
    let key = ["playbooks", "site"];
    let site = match choose_site(draft, &usable) {
        Some((one, why)) => {
            draft.set(&key, draft.written(&one.path), why);
            Some(vec![one])
        }
        None if usable.is_empty() => {
            draft.set(&key, json!([]), "no playbook was found");
            Some(Vec::new())
        }
        None => {
            let candidates: Vec<Value> = usable.iter().map(|one| draft.written(&one.path).into()).collect();
            let question = "Which playbooks should every `up` run, in which order?".into();
            let gap = Gap { question, candidates: candidates.clone(), takes: Takes::Several };
            let answer = draft.ask(&key, gap, "neither a name nor a script singles one out; [] runs none");
            let chosen = |one: &Value| candidates.iter().position(|other| other == one).map(|at| usable[at]);
            answer.map(|answer| answer.as_array().into_iter().flatten().filter_map(chosen).collect())
        }
    };
    let running = site.as_ref().map_or(usable.clone(), |site| [site.clone(), imported_by(site, all)].concat());
    running.iter().for_each(|one| draft.take(Kind::Playbook, &one.path));
    other_steps(draft, &usable, site.as_ref().map(|_| &running[..]));
    for one in all {
        draft.pass_over(
            Kind::Playbook,
            &one.path,
            repo.aside(&one.path).unwrap_or("no step runs or imports it".into()),
        );
    }
    site
}

fn choose_site<'p>(draft: &Draft<'_>, usable: &[&'p Playbook]) -> Option<(&'p Playbook, String)> {
    let is_imported = |one: &Playbook| usable.iter().any(|other| other.imports.contains(&one.path));
    let tops: Vec<&Playbook> = usable.iter().copied().filter(|one| !is_imported(one)).collect();
    let depth = |one: &Playbook| one.path.iter().count();
    let shallowest = tops.iter().map(|one| depth(one)).min()?;
    let is_own = |one: &Playbook| draft.env.named_in(&draft.repo.show(&one.path)) == Whose::Own;
    let run_at = |one: &Playbook| calls_running(draft, &[&one.path]).first().map(|call| call.place.clone());

    // `site-staging.yml` beats `site.yml`, which beats `staging.yml`.
    let env = Some(&draft.env.text).filter(|_| draft.env.is_found);
    let own_names = env.into_iter().flat_map(|env| SITE_NAMES.map(|name| format!("{name}-{env}")));
    for name in own_names.chain(SITE_NAMES.map(String::from)).chain(env.cloned()) {
        let mut named: Vec<&Playbook> =
            tops.iter().copied().filter(|one| one.name().replace(['_', '.'], "-") == name).collect();
        // Deep among others, a main.yml is one service's.
        named.retain(|one| name == "site" || depth(one) == shallowest || is_own(one));
        let is_above_the_rest = |one: &Playbook| {
            let is_below = |other: &&Playbook| {
                other.path == one.path || (other.path.starts_with(folder_of(&one.path)) && depth(other) > depth(one))
            };
            named.iter().all(is_below)
        };
        let tests: [&dyn Fn(&Playbook) -> bool; 3] = [&is_own, &|one| run_at(one).is_some(), &is_above_the_rest];
        for test in tests {
            if let [one] = named.iter().copied().filter(|one| test(one)).collect::<Vec<_>>()[..] {
                let by_script = run_at(one).map(|place| format!(", and {place} runs it")).unwrap_or_default();
                return Some((one, format!("it has the usual name{by_script}")));
            }
        }
        if !named.is_empty() {
            return None;
        }
    }
    match tops[..] {
        [only] if !only.is_one_off() && usable.len() == 1 => Some((only, "no other playbook can be meant".into())),
        [only] if !only.is_one_off() => Some((only, "it imports all the others".into())),
        _ => None,
    }
}

/// baobab runs `playbooks/STEP.yml` unasked, so one that was written for something else is switched off.
/// `running` are the playbooks of `site`, once they are known.
fn other_steps(draft: &mut Draft<'_>, usable: &[&Playbook], running: Option<&[&Playbook]>) {
    for step in ["prepare", "bootstrap", "teardown"] {
        let default = draft.repo.root.join(format!("playbooks/{step}.yml"));
        let is_beside_site = |one: &Playbook| {
            running.and_then(<[_]>::first).is_some_and(|site| folder_of(&site.path) == folder_of(&one.path))
        };
        let by_default = usable.iter().find(|one| one.path == default);
        let Some(one) = by_default.or_else(|| usable.iter().find(|one| one.name() == step && is_beside_site(one)))
        else {
            continue;
        };
        let why_not = match () {
            () if running.is_some_and(|running| running.iter().any(|other| other.path == one.path)) => {
                Some("is part of site".into())
            }
            () if step == "bootstrap" => one.why_no_bootstrap(),
            () => (!one.text.contains("baobab")).then(|| format!("was not written for baobab's step {step}")),
        };
        let shown = draft.repo.show(&one.path);
        match why_not {
            Some(why) => {
                if by_default.is_some() {
                    draft.set(&["playbooks", step], json!([]), format!("{shown} {why}"));
                }
                draft.pass_over(Kind::Playbook, &one.path, why);
            }
            None => {
                let why = if step == "bootstrap" {
                    "by its name, and its plays are for any host"
                } else {
                    "by its name, and it speaks of baobab"
                };
                draft.set(&["playbooks", step], draft.written(&one.path), why);
                draft.take(Kind::Playbook, &one.path);
                if step == "bootstrap" {
                    let note =
                        crate::error::problem(format!("{shown} will run once on each host that is made from now on"));
                    draft.remarks.notes.push(note.hint("if it is for something else, set playbooks.bootstrap: []"));
                }
            }
        }
    }
}
