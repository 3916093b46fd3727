//! Shell completions. The script only calls baobab back, so they follow the lab and never go stale.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::env::{CompleteEnv, Shells};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use crate::args::Cli;

pub const SHELLS: [&str; 5] = ["bash", "zsh", "fish", "elvish", "powershell"];
const VARIABLE: &str = "BAOBAB_COMPLETE";

/// Answers and exits, if it is the script that called.
pub fn answer_shell() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub fn script(shell: &str) -> std::io::Result<String> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(shell).ok_or_else(|| std::io::Error::other(format!("unknown shell {shell}")))?;
    completer.write_registration(VARIABLE, "baobab", "baobab", "baobab", &mut script)?;
    Ok(String::from_utf8_lossy(&script).trim_start().into())
}

pub fn environments() -> ArgValueCandidates {
    ArgValueCandidates::new(|| candidates(baobab_core::environment_names(&typed_dir())))
}

pub fn hosts() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let dir = typed_dir();
        let known = baobab_core::environment_names(&dir);
        let env = typed_words().into_iter().find(|word| known.contains(word));
        candidates(env.map(|env| baobab_core::host_names(&dir, &env)).unwrap_or_default())
    })
}

fn candidates(names: Vec<String>) -> Vec<CompletionCandidate> {
    names.into_iter().map(CompletionCandidate::new).collect()
}

/// clap shows a completer only the word at the cursor; the whole line is in our own arguments.
fn typed_words() -> Vec<String> {
    std::env::args_os().skip_while(|word| word != "--").skip(2).map(|word| word.to_string_lossy().into()).collect()
}

/// The shell has expanded nothing yet.
fn typed_dir() -> PathBuf {
    let words = typed_words();
    let dir = words.iter().enumerate().find_map(|(at, word)| match word.strip_prefix("-C")? {
        "" => words.get(at + 1).map(String::as_str),
        attached => Some(attached),
    });
    let dir = dir.unwrap_or(".");
    dir.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| dir.into())
}
