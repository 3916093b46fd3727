//! The one rule: a disk that went was named. It knows what was typed, and nothing of what baobab answered.

use std::collections::BTreeSet;

use super::disks::Loss;

/// What a command line agrees to lose.
pub enum Consent {
    Nothing,
    /// The words of `--allow-destroy`.
    Names(BTreeSet<String>),
    /// `destroy`, with the value of `--confirm` if that was given.
    Destroy(Option<String>),
    /// Terraform's own `apply` or `destroy` through `tf`, likewise.
    Terraform(Option<String>),
}

/// How a command for `env` broke the rule, if it did.
pub fn breach(env: &str, is_protected: bool, consent: &Consent, losses: &[Loss]) -> Option<String> {
    let why = if losses.is_empty() {
        return None;
    } else if losses.iter().any(|loss| loss.owner != env) {
        format!("the command was for {env}")
    } else if has_repeat(losses) {
        "one was destroyed twice".into()
    } else {
        lack_of_consent(env, is_protected, consent, losses)?.into()
    };
    let describe =
        |Loss { machine, owner }: &Loss| format!("{} of {owner} ({}/{})", machine.name, machine.stack, machine.address);
    Some(format!("disks went, but {why}: {}", losses.iter().map(describe).collect::<Vec<_>>().join(", ")))
}

fn has_repeat(losses: &[Loss]) -> bool {
    let places: BTreeSet<_> = losses.iter().map(|loss| (&loss.machine.stack, &loss.machine.address)).collect();
    places.len() < losses.len()
}

fn lack_of_consent(env: &str, is_protected: bool, consent: &Consent, losses: &[Loss]) -> Option<&'static str> {
    match consent {
        Consent::Nothing => Some("this command may destroy nothing"),
        Consent::Names(names) if each_has_a_name(losses, names) => None,
        Consent::Names(_) => Some("not each had a name of its own"),
        Consent::Destroy(Some(confirm)) | Consent::Terraform(Some(confirm)) if confirm == env => None,
        _ if is_protected => Some("their environment is protected, and --confirm did not name it"),
        Consent::Destroy(Some(confirm)) if confirm.is_empty() => None,
        Consent::Destroy(_) => Some("--confirm was missing or wrong"),
        Consent::Terraform(_) => None,
    }
}

/// A name is used up by the machine that it covers, so every way to share them out is tried.
fn each_has_a_name(losses: &[Loss], names: &BTreeSet<String>) -> bool {
    let Some((first, rest)) = losses.split_first() else { return true };
    first.machine.names().iter().any(|name| {
        let mut left = names.clone();
        left.remove(name) && each_has_a_name(rest, &left)
    })
}
