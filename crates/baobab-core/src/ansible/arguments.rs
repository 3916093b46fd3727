//! The user's own arguments for `ansible-playbook`, read as its parser would.

/// The short options that take a value, which is then the rest of the word or else the next word.
const WITH_VALUE: &str = "MTcefiltu";

/// An option of `ansible-playbook`. A long one may be cut short, down to its `|`.
struct Spelling {
    short: Option<char>,
    long: &'static [&'static str],
    has_value: bool,
}

const LIMIT: Spelling = Spelling { short: Some('l'), long: &["--lim|it"], has_value: true };
const ASK_PASS: Spelling = Spelling { short: Some('k'), long: &["--ask-p|ass"], has_value: false };
const ASK_BECOME_PASS: Spelling = Spelling { short: Some('K'), long: &["--ask-b|ecome-pass"], has_value: false };
const ASK_VAULT_PASS: Spelling = Spelling { short: Some('J'), long: &["--ask-v|ault-password"], has_value: false };
const VAULT_ID: Spelling = Spelling { short: None, long: &["--vault-i|d"], has_value: true };
const VAULT_FILE: Spelling =
    Spelling { short: None, long: &["--vault-passw|ord-file", "--vault-pass-|file"], has_value: true };

/// The arguments about passwords, which baobab asks for or fetches once for all of Ansible's starts.
#[derive(Debug, Default, PartialEq)]
pub struct PasswordArguments {
    pub ask_pass: bool,
    pub ask_become_pass: bool,
    /// Each as for `--vault-id`.
    pub vault_ids: Vec<String>,
}

/// Whether these arguments have `ansible-playbook` print something and run nothing.
pub fn only_lists(args: &[String]) -> bool {
    args.iter().any(|arg| arg.starts_with("--list-") || arg == "--syntax-check")
}

impl Spelling {
    /// For a word that gives this option: what is left of the word, and the value if that is in it too.
    fn within<'a>(&self, word: &'a str) -> Option<(String, Option<&'a str>)> {
        if word.starts_with("--") {
            let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
            let fits =
                |(least, rest): (&str, &str)| name.strip_prefix(least).is_some_and(|more| rest.starts_with(more));
            return self
                .long
                .iter()
                .filter_map(|long| long.split_once('|'))
                .any(fits)
                .then_some((String::new(), value));
        }
        let letters = word.strip_prefix('-')?;
        let at = letters.find(|letter| Some(letter) == self.short || WITH_VALUE.contains(letter))?;
        let (before, after) = (&letters[..at], letters[at..].strip_prefix(self.short?)?);
        let (left, value) = match self.has_value {
            true => (before.into(), Some(after.strip_prefix('=').unwrap_or(after)).filter(|_| !after.is_empty())),
            false => (format!("{before}{after}"), None),
        };
        Some((if left.is_empty() { left } else { format!("-{left}") }, value))
    }

    /// Takes the option out, and gives its value for each time that it was there.
    fn take(&self, args: &mut Vec<String>) -> Vec<String> {
        let (mut words, mut values) = (std::mem::take(args).into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let Some((left, attached)) = self.within(&word) else {
                args.push(word);
                continue;
            };
            let value =
                if self.has_value { attached.map(String::from).or_else(|| words.next()) } else { Some(String::new()) };
            match value {
                Some(value) => {
                    values.push(value);
                    args.extend(Some(left).filter(|left| !left.is_empty()));
                }
                // Ansible says what is wrong with it.
                None => args.push(word),
            }
        }
        values
    }
}

/// Gives the pattern that would have counted. Ansible heeds only the last limit, so the user's would otherwise
/// replace baobab's.
pub fn take_limit(args: &mut Vec<String>) -> Option<String> {
    LIMIT.take(args).pop()
}

pub fn take_passwords(args: &mut Vec<String>) -> PasswordArguments {
    let mut vault_ids = VAULT_ID.take(args);
    vault_ids.extend(VAULT_FILE.take(args).into_iter().map(|file| format!("@{file}")));
    vault_ids.extend(ASK_VAULT_PASS.take(args).first().map(|_| "prompt".into()));
    PasswordArguments {
        ask_pass: !ASK_PASS.take(args).is_empty(),
        ask_become_pass: !ASK_BECOME_PASS.take(args).is_empty(),
        vault_ids,
    }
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
            let mut args = shlex::split(typed).unwrap();
            let taken = take_limit(&mut args);
            assert_eq!((args.join(" ").as_str(), taken.as_deref()), (rest, limit), "{typed}");
        }
    }

    #[test]
    fn passwords_are_taken_in_every_spelling_and_nothing_else_is() {
        let table: [(&str, &str, bool, bool, &[&str]); 5] = [
            ("-bK", "-b", false, true, &[]),
            ("-kKu root", "-u root", true, true, &[]),
            ("--ask-become --ask-vault-pass -D", "-D", false, true, &["prompt"]),
            ("--vault-pass-file=a --vault-id b@c -J", "", false, false, &["b@c", "@a", "prompt"]),
            ("-eKey=1 -ukim --key-file k", "-eKey=1 -ukim --key-file k", false, false, &[]),
        ];
        for (typed, rest, ask_pass, ask_become_pass, ids) in table {
            let mut args = shlex::split(typed).unwrap();
            let vault_ids = ids.iter().map(ToString::to_string).collect();
            assert_eq!(
                take_passwords(&mut args),
                PasswordArguments { ask_pass, ask_become_pass, vault_ids },
                "{typed}"
            );
            assert_eq!(args.join(" "), rest, "{typed}");
        }
    }
}
