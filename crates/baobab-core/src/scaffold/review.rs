//! Looks over a copied environment's text for secrets, and for what two environments can't share. Pure.

use std::sync::LazyLock;

use regex::Regex;

use crate::fleet;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Lines with their numbers, less comments.
fn code(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split(" #").next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, line)| !line.starts_with(['#', ';']) && !line.starts_with("//"))
}

/// Lines as (number, key, value), where a Terraform variable's `default` goes by the variable's name.
fn assignments(text: &str) -> Vec<(usize, &str, &str)> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^variable\s+"([\w-]+)""#));
    static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([\w-]+)["']?\s*[:=]\s*("[^"]*"|'[^']*'|[^\s,{\[}]*)"#));
    let (mut variable, mut found) = ("default", Vec::new());
    for (number, line) in code(text) {
        variable = VARIABLE.captures(line).map_or(variable, |name| name.extract::<1>().1[0]);
        for (_, [key, value]) in PAIR.captures_iter(line).map(|pair| pair.extract()) {
            found.push((number, if key == "default" { variable } else { key }, value));
        }
    }
    found
}

/// The first line that spells out a password, a token, or one of the `sensitive` variables.
/// In Terraform's files only a value in quotes is spelled out; the others are references.
pub fn secret_line(text: &str, is_terraform: bool, sensitive: &[String]) -> Option<usize> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(^|[_-])(pass|password|passwd|passphrase|token|secret|(api|secret|auth)_?key)$")
    });
    let is_secret = |(_, key, value): &(usize, &str, &str)| {
        let bare = value.trim_matches(['"', '\'']);
        let is_spelled = !["", "null", "true", "false", "yes", "no"].contains(&bare)
            && !bare.contains("{{")
            && !bare.contains("${")
            && (!is_terraform || bare != *value);
        let is_sensitive = sensitive.iter().any(|name| name == key);
        (is_sensitive && !is_terraform) || (is_spelled && (is_sensitive || KEY.is_match(key)))
    };
    assignments(text).into_iter().find(is_secret).map(|(number, ..)| number)
}

/// Addresses, networks and ids, each with its line.
pub fn claims(text: &str) -> Vec<(usize, String)> {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)vm_?id|ct_?id|first_sequence|(^|_)mac(_|addr|$)"));
    let is_own = |word: &&str| fleet::address(word).is_some_and(|ip| !ip.is_loopback() && !ip.is_unspecified());
    let mut found = Vec::new();
    for (number, line) in code(text) {
        let words = line.split(|c: char| !c.is_ascii_alphanumeric() && !".:/".contains(c));
        found.extend(words.filter(is_own).map(|word| (number, word.to_string())));
    }
    let is_literal = |value: &str| value.trim_matches(['"', '\'']).chars().all(|c| c.is_ascii_hexdigit() || c == ':');
    let ids = assignments(text).into_iter();
    let ids = ids.filter(|(_, key, value)| ID.is_match(key) && !value.is_empty() && is_literal(value));
    found.extend(ids.map(|(number, key, value)| (number, format!("{key} {value}"))));
    found.sort();
    found
}

/// The lines on which `name` stands as a word.
pub fn mentions<'a>(text: &'a str, name: &str) -> Vec<(usize, &'a str)> {
    code(text).filter(|(_, line)| has_word(line, name)).collect()
}

pub fn has_word(text: &str, word: &str) -> bool {
    replace_word(text, word, "") != text
}

/// Replaces `old` where no letter or digit touches it.
pub fn replace_word(text: &str, old: &str, new: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(old) {
        if !text[..at].ends_with(char::is_alphanumeric) && !text[at + old.len()..].starts_with(char::is_alphanumeric) {
            replaced.extend([&text[done..at], new]);
            done = at + old.len();
        }
    }
    replaced + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_spelled_out_secret_counts() {
        for secret in ["db_password: hunter2", "web1 ansible_become_pass=x", r#"{"api_token": "x"}"#, "seed = [1]"] {
            assert_eq!(secret_line(secret, false, &["seed".into()]), Some(1), "{secret}");
        }
        for plain in ["# password: x", "password: '{{ vault_x }}'", "TF_VAR_token: {vault: x}", "bypass: x", "token:"] {
            assert_eq!(secret_line(plain, false, &[]), None, "{plain}");
        }
        assert_eq!(secret_line("api_token = var.token\nseed = var.seed", true, &["seed".into()]), None);
        assert_eq!(secret_line("variable \"seed\" {\n  default = \"x\"\n}", true, &["seed".into()]), Some(2));
    }

    #[test]
    fn addresses_and_ids_are_found_outside_comments() {
        let text = "# 10.0.0.1\na = { ip = \"10.0.0.2/24\", vmid = 102, v6 = \"fd00::2\" } # 10.0.0.3\n\
                    b = \"127.0.0.1\"\nvariable \"vm_id_base\" {\n  default = 2000\n}\nvm_id = var.x\n";
        let found: Vec<String> = claims(text).iter().map(|(line, what)| format!("{line} {what}")).collect();
        assert_eq!(found, ["2 10.0.0.2/24", "2 fd00::2", "2 vmid 102", "5 vm_id_base 2000"]);
    }

    #[test]
    fn a_word_is_not_replaced_inside_another() {
        assert_eq!(replace_word("dev/devices/dev-net/udev.dev", "dev", "qa"), "qa/devices/qa-net/udev.qa");
    }
}
