//! What a restore does with each file. Pure.
//!
//! An environment's journal, pins and generated files are only true beside its states. So it is first settled, for
//! each environment, whether the bundle or this checkout is ahead, and the files then follow that.

use std::collections::BTreeMap;

use super::manifest::{Item, Kind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Same,
    /// A file that may give way: an older state, or whatever is no state.
    Other,
    /// It must stay as it is, be it there or not.
    Guarded(String),
}

/// What this checkout knows of an environment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Local {
    pub is_missing: bool,
    /// Its hosts are containers that are named after the path at which the bundle was made.
    pub is_anothers_sandbox: bool,
    /// A run has changed it since the bundle was made.
    pub has_run_since: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// The bundle is at least as far as this checkout.
    Behind,
    HasRunSince,
    KeepsState,
    AnothersSandbox,
    Missing,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Add,
    Replace,
    Same,
    /// What is here stays.
    Keep(String),
    /// Nothing is here, and nothing is written.
    Skip(String),
}

impl Fate {
    pub fn writes(&self) -> bool {
        matches!(self, Self::Add | Self::Replace)
    }
}

pub type Standings = BTreeMap<String, Standing>;

pub fn standings(files: &[(&Item, Found)], locals: &BTreeMap<String, Local>) -> Standings {
    let standing = |env: &String, local: &Local| {
        let own = || files.iter().filter(|(item, _)| item.envs.contains(env));
        let keeps_state = own().any(|(item, found)| item.kind.is_state() && matches!(found, Found::Guarded(_)));
        let gains_state =
            own().any(|(item, found)| item.kind == Kind::State && matches!(found, Found::Nothing | Found::Other));
        match local {
            Local { is_missing: true, .. } => Standing::Missing,
            Local { is_anothers_sandbox: true, .. } => Standing::AnothersSandbox,
            _ if keeps_state => Standing::KeepsState,
            Local { has_run_since: true, .. } if !gains_state => Standing::HasRunSince,
            _ => Standing::Behind,
        }
    };
    locals.iter().map(|(env, local)| (env.clone(), standing(env, local))).collect()
}

pub fn fates(files: &[(&Item, Found)], standings: &Standings) -> Vec<Fate> {
    // The halves of a key must not come from two.
    let has_other_key = |item: &Item| {
        let is_of_pair = |other: &Item| other.path.trim_end_matches(".pub") == item.path.trim_end_matches(".pub");
        let is_other = |found: &Found| !matches!(found, Found::Nothing | Found::Same);
        item.kind == Kind::Key && files.iter().any(|(other, found)| is_of_pair(other) && is_other(found))
    };
    let fate = |(item, found): &(&Item, Found)| {
        let (env, standing) = deciding(item, standings);
        let why = match standing {
            Standing::Behind => String::new(),
            Standing::HasRunSince => format!("{env} was changed from here since"),
            Standing::KeepsState => format!("{env} keeps its state"),
            Standing::AnothersSandbox => "another checkout's sandbox".into(),
            Standing::Missing => format!("there is no {env} here"),
        };
        // One stack's state may be ahead here, and another's behind.
        let is_own_judge = item.kind == Kind::State && standing < Standing::AnothersSandbox;
        let is_taken = standing == Standing::Behind || is_own_judge;
        let fills_gap = standing != Standing::Missing
            && !item.kind.is_state()
            && !item.kind.follows_states()
            && !has_other_key(item);
        match found {
            Found::Same => Fate::Same,
            Found::Guarded(why) => Fate::Keep(why.clone()),
            Found::Other if is_taken => Fate::Replace,
            Found::Other => Fate::Keep(why),
            Found::Nothing if is_taken || fills_gap => Fate::Add,
            Found::Nothing => Fate::Skip(why),
        }
    };
    files.iter().map(fate).collect()
}

/// Of the environments that share a file, the one that has most against it. A missing one counts only if all are.
fn deciding<'a>(item: &'a Item, standings: &Standings) -> (&'a str, Standing) {
    let all = item.envs.iter().filter_map(|env| Some((env.as_str(), *standings.get(env)?)));
    all.max_by_key(|(_, standing)| (*standing != Standing::Missing, *standing)).unwrap_or(("", Standing::Behind))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::content::Sum;

    /// A letter for each of: two states, an unsaved one, the journal, a pin, variables, a key and its public half.
    fn restore(found: &str, local: Local) -> String {
        let kinds = [Kind::State, Kind::State, Kind::UnsavedState, Kind::Journal, Kind::Pin, Kind::Variables];
        let files = kinds.into_iter().map(|kind| (kind, "file")).chain([(Kind::Key, "key"), (Kind::Key, "key.pub")]);
        let item = |(kind, path): (Kind, &str)| Item {
            path: path.into(),
            kind,
            envs: ["lab".into()].into(),
            executable: false,
            sum: Sum::default(),
        };
        let items: Vec<Item> = files.map(item).collect();
        let found = found.chars().map(|letter| match letter {
            '-' => Found::Nothing,
            '=' => Found::Same,
            'o' => Found::Other,
            _ => Found::Guarded("newer".into()),
        });
        let files: Vec<_> = items.iter().zip(found).collect();
        let letter = |fate: &Fate| match fate {
            Fate::Add => 'A',
            Fate::Replace => 'R',
            Fate::Same => '=',
            Fate::Keep(_) => 'k',
            Fate::Skip(_) => '-',
        };
        fates(&files, &standings(&files, &[("lab".into(), local)].into())).iter().map(letter).collect()
    }

    #[test]
    fn an_environments_files_follow_its_states() {
        let idle = Local::default();
        let busy = Local { has_run_since: true, ..idle };
        let table = [
            ("a fresh clone", "--------", idle, "AAAAAAAA"),
            ("an older checkout", "o=-ooooo", idle, "R=ARRRRR"),
            ("a second time", "========", idle, "========"),
            ("a newer state", "!=-o-oo-", idle, "k=-k-kk-"),
            ("a newer state, and gaps", "!--o----", idle, "kA-k-AAA"),
            ("another unsaved state", "==!ooo==", idle, "==kkkk=="),
            ("a deploy since", "==-ooo==", busy, "==-kkk=="),
            ("a deploy since, with no state", "---oo-==", busy, "AAARRA=="),
            ("a cut before the last state", "=-======", busy, "=A======"),
            ("a tracked file", "-----!--", idle, "AAAAAkAA"),
            ("a sandbox", "o-------", Local { is_anothers_sandbox: true, ..idle }, "k----AAA"),
            ("not pulled yet", "--------", Local { is_missing: true, ..idle }, "--------"),
        ];
        for (story, found, local, expected) in table {
            assert_eq!(restore(found, local), expected, "{story}");
        }
    }
}
