//! The operator's SSH key.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::files;
use crate::inventory::emit;
use crate::process::{Cmd, Runner};

/// Stands in for a missing key where nothing is ever applied.
pub const PLACEHOLDER: &str = "ssh-ed25519 AAAA";

/// The key's path as an inventory can hold it, if it lies in the lab or the home folder.
pub fn portable_path(env: &Environment) -> Option<Value> {
    let key = env.ssh.key.as_ref()?;
    if key.starts_with(&env.lab.root) {
        if let Some(relative) = super::without_variables(env, key) {
            return Some(relative.into());
        }
        // A host has the `inventory_dir` of the first source that lists it.
        if env.sources.first().is_some_and(|first| ![&env.inventory, &env.hosts_file()].contains(&first)) {
            return None;
        }
        // ssh would take a % in the lab's path for one of its tokens.
        let escape = if env.inventory.to_string_lossy().contains('%') { " | replace('%', '%%')" } else { "" };
        let rest = files::relative(key, &env.inventory);
        return Some(emit::template(&format!("{{{{ inventory_dir{escape} }}}}/{rest}")));
    }
    Some(format!("~/{}", key.strip_prefix(std::env::home_dir()?).ok()?.display()).into())
}

/// It logs in to the copies, in the place of the operator's.
pub fn of_rehearsal(env: &Environment) -> PathBuf {
    crate::store::home(env).join("key")
}

fn public_path(key: &Path) -> PathBuf {
    format!("{}.pub", key.display()).into()
}

/// The public half, without its comment, which differs between machines that share the key. The key is
/// made first where the settings say so. None if the settings name no key.
pub async fn public(env: &Environment, runner: &Runner<'_>) -> Result<Option<String>> {
    let Some(key) = &env.ssh.key else { return Ok(None) };
    let shown = env.lab.show(key);
    if !key.exists() && env.ssh.generate {
        key.parent().map(fs_err::create_dir_all).transpose()?;
        // Hosts may still know the lost key by its public half, which ssh-keygen would write over.
        let public = public_path(key);
        if public.exists() {
            fs_err::rename(&public, files::backup_path(&public))?;
        }
        let keygen = Cmd::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "baobab", "-f"]).arg(key);
        runner.capture(&keygen).await?.or_fail("making an SSH key")?;
        runner.reporter.note(problem(format!("made the SSH key {shown}")));
    }
    let text = match files::read_text(&public_path(key))? {
        Some(text) => text,
        None if key.exists() => {
            let derived = runner.capture(&Cmd::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(key)).await?;
            derived.or_fail(&format!("reading {shown}, which has no .pub beside it,"))?
        }
        None => {
            let missing = problem(format!("the SSH key {shown} doesn't exist")).at(env.layers.place(&["ssh", "key"]));
            return Err(missing
                .hint(format!("make it with `ssh-keygen -t ed25519 -f {shown}`, or name another"))
                .into());
        }
    };
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [kind, body, ..] if body.starts_with("AAAA") => Ok(Some(format!("{kind} {body}"))),
        _ => {
            Err(problem(format!("{shown}.pub is not a public key")).hint("write it again with `ssh-keygen -y`").into())
        }
    }
}
