//! The `--limit` that keeps a playbook to some hosts, and changes as little else as it can.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::ansible::Survey;

/// Empty where the playbook needs none. No play or argument may reach the `unmanaged`.
pub fn patterns(
    survey: &Survey,
    playbook: &[PathBuf],
    allowed: &BTreeSet<String>,
    unmanaged: Vec<String>,
) -> Vec<String> {
    let named = survey.hosts_of(playbook);
    // A list of names would also keep out the hosts that a play adds.
    let barred: Vec<String> = if survey.is_open(playbook) {
        survey.reach_of(playbook).difference(allowed).cloned().collect()
    } else if survey.limited.is_some() || !named.is_subset(allowed) {
        return named.intersection(allowed).cloned().collect();
    } else {
        unmanaged
    };
    let from = match survey.limited {
        Some(_) => survey.limit.clone(),
        None if barred.is_empty() => Vec::new(),
        // `all` leaves out an implicit localhost.
        None => vec!["all".into(), "localhost".into()],
    };
    from.into_iter().chain(barred.iter().map(|host| format!("!{host}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ansible::Play;

    fn words<T: FromIterator<String>>(text: &str) -> T {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_play_that_may_add_hosts_is_limited_by_what_it_must_not_reach() {
        let table = [
            // Open, the user's limit, allowed, unmanaged, patterns. The play names a and b.
            (false, "", "a b", "", ""),
            (false, "", "a b", "c", "all localhost !c"),
            (false, "", "a", "c", "a"),
            (false, "web", "a b", "", "a b"),
            (true, "", "a b c localhost", "", ""),
            (true, "", "a localhost", "c", "all localhost !b !c"),
            (true, "web", "a b", "", "web !c !localhost"),
        ];
        let playbook = [PathBuf::from("site.yml")];
        for (open, limit, allowed, unmanaged, expected) in table {
            let mut survey = Survey::default();
            survey.hosts = ["a", "b", "c"].map(|name| (name.into(), Default::default())).into();
            survey.playbooks.insert(playbook[0].clone(), vec![Play { hosts: words("a b"), open, ..Play::default() }]);
            survey.limited = (!limit.is_empty()).then(|| words(allowed));
            survey.limit = words(limit);
            assert_eq!(patterns(&survey, &playbook, &words(allowed), words(unmanaged)).join(" "), expected);
        }
    }
}
