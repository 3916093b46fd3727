//! What Terraform's errors mean, and the way out of each.

use super::Root;
use super::backend::Backend;
use super::tool::Dialect;
use crate::error::{Error, Kind, problem};
use crate::event::Problem;
use crate::machine::proxmox;

const STAY_LOCAL: &str = "To stay on local state, comment the backend block out again";

pub(super) fn is_about_login(error: &Error) -> bool {
    ["endpoint requires auth", "endpoint invalid auth"].iter().any(|text| error.mentions(text))
}

impl Root<'_> {
    /// Terraform leaves this file, readable by all, when it could not save the state.
    pub fn unsaved_state(&self) -> Option<Problem> {
        use std::os::unix::fs::PermissionsExt;
        let [file, cached] = [&self.stack.dir, self.dir()].map(|dir| dir.join("errored.tfstate"));
        // People empty Terragrunt's cache without a thought.
        let is_left = !file.exists() && fs_err::rename(&cached, &file).is_err();
        let file = Some(if is_left { cached } else { file }).filter(|file| file.exists())?;
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o600)).ok();
        let unsaved = problem("Terraform could not save its state; the only current copy is this file")
            .at(self.env.lab.show(&file));
        let hint = match self.encrypts() {
            false => {
                format!("mend the backend, run `{}`, then remove the file", self.by_hand("state push errored.tfstate"))
            }
            true => "mend the backend, decrypt and push the file as docs/state.md says, then remove it".into(),
        };
        Some(unsaved.hint(hint))
    }

    pub(super) fn diagnose(&self, error: Error) -> Error {
        self.diagnose_at(&self.backend, error)
    }

    /// Tells a backend's troubles apart, and adds advice to Proxmox's errors.
    pub(super) fn diagnose_at(&self, backend: &Backend, error: Error) -> Error {
        let uses_proxmox = self.source.resource_types.iter().any(|kind| kind.starts_with("proxmox"));
        let error = if uses_proxmox { proxmox::advise(error) } else { error };
        if let Some(unsaved) = self.unsaved_state() {
            return Error { problems: error.problems.into_iter().chain([unsaved]).collect(), ..error };
        }
        let words = error.words();
        let word_after = |text: &str| words.split_once(text).and_then(|(_, rest)| rest.split(' ').next());
        if let Some(id) = word_after("state already locked: ID=") {
            // The "Lock Info" that follows is the caller's own, and would mislead.
            let locked = problem(format!("the state is locked by another run, with the lock {id}"));
            return locked.at(backend.place()).hint(self.unlock_hint(backend, id)).refusal();
        }
        if let Some(name) = word_after("Failed to request input from user for variable var.") {
            let hint = "give it under secrets, vars or var_files; a stack's inputs are known only later";
            return error.explained(format!("the variable {name} is needed before the state can be opened"), hint);
        }
        if error.mentions("Can't ask approval for state migration") {
            let hint = format!(
                "`baobab plan {} --migrate-state` moves it; if it is outdated, move the file away",
                self.env.name
            );
            return error.explained(format!("{}/terraform.tfstate still holds a state", self.place()), hint);
        }
        match backend.kind.as_str() {
            "http" => of_server(&backend.place(), error),
            _ => of_other_backend(error),
        }
    }

    fn unlock_hint(&self, backend: &Backend, id: &str) -> String {
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let hint =
            format!("wait for that run; if it is dead, `{}`", self.by_hand(&format!("force-unlock {}", quoted(id))));
        if backend.kind != "http" || self.source.dialect != Dialect::Terraform {
            return hint;
        }
        let setting = |key: &str| {
            let written = backend.config.get(key).and_then(|value| value.as_str()).map(String::from);
            written.or_else(|| self.given(&format!("TF_HTTP_{}", key.to_uppercase())))
        };
        let user = setting("username").unwrap_or_else(|| "USER".into());
        let method = setting("unlock_method").unwrap_or_else(|| "UNLOCK".into());
        let address = backend.open_address("unlock_address").unwrap_or_else(|| "UNLOCK_ADDRESS".into());
        let body = serde_json::json!({ "ID": id }).to_string();
        let curl = ["curl", "--fail", "-u", &user, "-X", &method, "-d", &body, &address].map(quoted).join(" ");
        format!("{hint}. Gitea refuses that, since Terraform doesn't send the id; there, `{curl}`")
    }
}

fn of_server(place: &str, error: Error) -> Error {
    let has = |texts: &[&str]| texts.iter().any(|text| error.mentions(text));
    let (cause, hint) = if is_about_login(&error) || has(&["HTTP error: 401"]) {
        ("the state server refused the credentials", "check TF_HTTP_USERNAME and TF_HTTP_PASSWORD")
    } else if has(&["response code 404", "response code 405", "HTTP error: 404", "HTTP error: 405"]) {
        (
            "the server has no state endpoint there",
            "check the address and lock methods; Forgejo may have no such endpoint, Gitea has from 1.26",
        )
    } else if has(&["HTTP error: 409"]) {
        ("the server already has a state with that serial", "use an address that has had no state")
    } else if has(&["x509: "]) {
        ("the state server's certificate is not trusted", "check its name, and name its CA's file in SSL_CERT_FILE")
    } else if has(&["Failed to get state", "Failed to lock", "HTTP remote state", "Error acquiring the state lock"]) {
        ("the state server can't be used", "check that it runs; `baobab deploy` and `baobab ssh` work without it")
    } else {
        return error;
    };
    error.explained(format!("{cause} ({place})"), format!("{hint}. {STAY_LOCAL}"))
}

fn of_other_backend(error: Error) -> Error {
    let is_held = error.mentions("Lock Info") || error.mentions("temporarily unavailable");
    if is_held && error.mentions("Error acquiring the state lock") {
        Error { kind: Kind::Refused, ..error.explained("the state is locked by another run", "wait for it to end") }
    } else if error.mentions("Saving a generated plan is currently not supported") {
        error
            .explained("the workspace runs its plans remotely, so none can be saved", "set its execution mode to local")
    } else {
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_that_plans_remotely_is_told_to_plan_here() {
        let said = problem("plan failed").at("Error: Saving a generated plan is currently not supported");
        assert_eq!(of_other_backend(said.into()).problems[0].hint.as_deref(), Some("set its execution mode to local"));
    }
}
