//! The user's own arguments for `ansible-playbook`, read as its parser would.

/// The short options that take a value, which is then the rest of the word or else the next word.
const WITH_VALUE: &str = "MTcefiltu";

/// Whether these arguments have `ansible-playbook` print something and run nothing.
pub fn only_lists(args: &[String]) -> bool {
    args.iter().any(|arg| arg.starts_with("--list-") || arg == "--syntax-check")
}

/// For a word that gives a limit: the options before it in the same word, and the pattern if that is there too.
fn limit_in(word: &str) -> Option<(Option<&str>, Option<&str>)> {
    if word.starts_with("--") {
        let (name, pattern) = word.split_once('=').map_or((word, None), |(name, pattern)| (name, Some(pattern)));
        return (name.starts_with("--lim") && "--limit".starts_with(name)).then_some((None, pattern));
    }
    let (before, from) = word.split_at(word.find(|letter| WITH_VALUE.contains(letter))?);
    let rest = from.strip_prefix('l').filter(|_| before.starts_with('-'))?;
    let pattern = Some(rest.strip_prefix('=').unwrap_or(rest)).filter(|_| !rest.is_empty());
    Some((Some(before).filter(|before| *before != "-"), pattern))
}

/// Takes `--limit` out, in every spelling, and gives the pattern that would have counted. Ansible heeds only
/// the last limit, so the user's would otherwise replace baobab's.
pub fn take_limit(args: &[String]) -> (Vec<String>, Option<String>) {
    let (mut rest, mut limit) = (Vec::new(), None);
    let mut words = args.iter();
    while let Some(word) = words.next() {
        let Some((before, attached)) = limit_in(word) else {
            rest.push(word.clone());
            continue;
        };
        match attached.or_else(|| words.next().map(String::as_str)) {
            Some(pattern) => {
                limit = Some(pattern.into());
                rest.extend(before.map(String::from));
            }
            // Ansible says what is wrong with it.
            None => rest.push(word.clone()),
        }
    }
    (rest, limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_taken_in_every_spelling_and_nothing_else_is() {
        let table = [
            ("-l web", "", Some("web")),
            ("-lweb -D", "-D", Some("web")),
            ("-l=web", "", Some("web")),
            ("-vvl web", "-vv", Some("web")),
            ("--limit web -e a=1", "-e a=1", Some("web")),
            ("--lim=db --limi web", "", Some("web")),
            ("-elevel=1 -t all --list-hosts lab.yml", "-elevel=1 -t all --list-hosts lab.yml", None),
            ("-l", "-l", None),
        ];
        for (typed, rest, limit) in table {
            let (left, taken) = take_limit(&shlex::split(typed).unwrap());
            assert_eq!((left.join(" ").as_str(), taken.as_deref()), (rest, limit), "{typed}");
        }
    }
}
