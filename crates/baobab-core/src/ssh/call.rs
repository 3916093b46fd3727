//! A shell script on a host, whose own output and exit code are kept apart from ssh's.

use std::time::Duration;

use serde::Deserialize;

use super::ready::{KILLED, TOO_MANY};
use super::{Connection, Manner, Obstacle, SSH_FAILED, Ssh};
use crate::error::{Result, problem};
use crate::files;
use crate::process::{Captured, Cmd};

const PASSWORD: &str = "BAOBAB_SSH_PASSWORD";
/// ssh puts its other questions to this program too, such as that for a key's passphrase.
const ASKPASS: &str = "#!/bin/sh\ncase $1 in *assword*) printf '%s\\n' \"$BAOBAB_SSH_PASSWORD\" ;; *) exit 1 ;; esac\n";

/// The passwords that Ansible has for a host.
#[derive(Clone, Default, Deserialize)]
pub struct Login {
    pub ssh: Option<String>,
    pub sudo: Option<String>,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Account {
    /// The one that logs in.
    #[default]
    Own,
    Root,
    /// Root where sudo allows that, and else the one that logs in.
    Highest,
}

#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    pub script: &'a str,
    pub account: Account,
    /// For a question: how long it may take to connect, and then as long again to answer.
    pub hurry: Option<Duration>,
    /// More calls will follow, so the connection is kept.
    pub shared: bool,
    /// In bytes, of each stream.
    pub most_output: Option<u64>,
}

/// What the script printed and its exit code, or why it was not run to its end.
pub type Answer = std::result::Result<Captured, Obstacle>;

/// One word is a line for the shell, and several arrive as they are.
pub fn script_of(words: &[String]) -> String {
    match words {
        [line] => line.clone(),
        _ => joined(words.iter().map(String::as_str)),
    }
}

pub fn joined<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words).expect("NUL is allowed")
}

/// What the login shell gets. A password for sudo comes on standard input, which the script itself never has.
fn line(call: &Call<'_>, has_password: bool) -> String {
    let sudo = if has_password { r#"printf '%s\n' "$password" | sudo -S -p ''"# } else { "sudo -n" };
    let read = if has_password { "IFS= read -r password; " } else { "" };
    let is_enough = match call.account {
        Account::Own => return joined(["sh", "-c", call.script]),
        Account::Root => r#"[ "$(id -u)" = 0 ]"#.into(),
        Account::Highest => format!(r#"[ "$(id -u)" = 0 ] || ! {sudo} true 2>/dev/null"#),
    };
    let script = r#"sh -c "exec </dev/null; $0""#;
    joined(["sh", "-c", &format!("{read}if {is_enough}; then exec {script}; fi; {sudo} -H {script}"), call.script])
}

impl Ssh<'_> {
    /// The command line of a call. `more` are further options for ssh.
    pub fn calling(&self, host: &str, way: &Connection, call: &Call<'_>, login: &Login, more: &[&str]) -> Result<Cmd> {
        if let Some(why) = way.why_no_shell() {
            return Err(problem(format!("nothing can be run on {host}: {why}")).into());
        }
        let sudo = login.sudo.as_ref().filter(|_| call.account != Account::Own);
        let line = line(call, sudo.is_some());
        let mut cmd = Cmd::new("sh").args(["-c", &line]).dir(&self.env.ansible_dir);
        if way.is_ssh() {
            let hurry = call.hurry.map(|hurry| format!("-oConnectTimeout={}", hurry.as_secs()));
            let asking = if login.ssh.is_some() { "-oNumberOfPasswordPrompts=1" } else { "-oBatchMode=yes" };
            // A host that goes away in mid-call would otherwise be waited for without end.
            let first = ["-T", "-oLogLevel=ERROR", "-oServerAliveInterval=15", asking];
            let first: Vec<&str> = first.into_iter().chain(hurry.as_deref()).chain(more.iter().copied()).collect();
            let manner = Manner { first: &first, pins: None, timeout: Some(way.patience()), shared: call.shared };
            cmd = self.cmd(host, way, manner)?.arg(line);
        }
        if let Some(password) = login.ssh.as_ref().filter(|_| way.is_ssh()) {
            let program = self.runner.scratch.join("askpass");
            files::write_with_mode(&program, ASKPASS.as_bytes(), 0o700)?;
            cmd = cmd.env("SSH_ASKPASS", program).env("SSH_ASKPASS_REQUIRE", "force").env(PASSWORD, password);
        }
        if let Some(password) = sudo {
            cmd = cmd.input(format!("{password}\n"));
        }
        Ok(match call.hurry {
            Some(hurry) => cmd.limit(hurry * 2),
            None => cmd,
        })
    }

    pub async fn call(&self, host: &str, way: &Connection, call: &Call<'_>, login: &Login) -> Result<Answer> {
        let log = tempfile::NamedTempFile::new_in(&self.runner.scratch)?;
        let cmd =
            self.calling(host, way, call, login, &["-E", &log.path().to_string_lossy()])?.most_output(call.most_output);
        let ran = self.runner.capture(&cmd).await?;
        let complaints = files::read_text(log.path())?.unwrap_or_default();
        if ran.code == KILLED && call.hurry.is_some() {
            return Ok(Err(Obstacle::Slow));
        }
        if ran.code != SSH_FAILED || complaints.trim().is_empty() {
            return Ok(Ok(ran));
        }
        if complaints.contains(TOO_MANY) && self.keep_to_named_key(host, way) {
            return Box::pin(self.call(host, way, call, login)).await;
        }
        // A jump host's ssh writes to standard error.
        Ok(Err(Obstacle::from_words(&(complaints + &ran.stderr))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_reach_the_program_as_they_were_typed_under_any_account() {
        let words = ["printf", "[%s]", "a b", "$HOME", "it's", "\"", "", "*", "a\nb", ";", "\\", "é", "-n"];
        let script = script_of(&words.map(String::from));
        let folder = tempfile::tempdir().unwrap();
        // It takes the password, drops its options, and runs the rest.
        let sudo = "#!/bin/sh\nread -r p; [ \"$p\" = 'p w' ] || exit 9; shift 3; [ \"$1\" = -H ] && shift; exec \"$@\"";
        for (name, text) in [("sudo", sudo), ("id", "#!/bin/sh\necho 1000")] {
            files::write_with_mode(&folder.path().join(name), text.as_bytes(), 0o700).unwrap();
        }
        for account in [Account::Own, Account::Root, Account::Highest] {
            let line = line(&Call { script: &script, account, ..Call::default() }, true);
            let shell = format!("PATH={}:$PATH; echo 'p w' | {line}", folder.path().display());
            let ran = std::process::Command::new("sh").args(["-c", &shell]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), "[a b][$HOME][it's][\"][][*][a\nb][;][\\][é][-n]");
        }
    }
}
