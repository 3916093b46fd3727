//! What Terraform's errors mean, and the way out of each.

use super::Root;
use super::backend::Backend;
use super::tool::Dialect;
use crate::error::{Error, Kind, problem};
use crate::machine::proxmox;

const NOT_PERSISTED: &str = "Failed to persist state to backend";
const STAY_LOCAL: &str = "To stay on local state, comment the backend block out again";

pub(super) fn is_about_login(error: &Error) -> bool {
    ["endpoint requires auth", "endpoint invalid auth"].iter().any(|text| error.mentions(text))
}

impl Root<'_> {
    pub(super) fn diagnose(&self, error: Error) -> Error {
        self.diagnose_at(&self.backend, error)
    }

    /// Tells a backend's troubles apart, and adds advice to Proxmox's errors.
    pub(super) fn diagnose_at(&self, backend: &Backend, error: Error) -> Error {
        let uses_proxmox = self.source.resource_types.iter().any(|kind| kind.starts_with("proxmox"));
        let mut error = if uses_proxmox { proxmox::advise(error) } else { error };
        if let Some(unsaved) = self.unsaved_state() {
            // Terraform's own advice is a command that lacks this stack's backend.
            let others = error.problems.into_iter().filter(|said| said.message != NOT_PERSISTED);
            return Error { problems: others.chain([unsaved]).collect(), ..error };
        }
        // Terraform says that it wrote the file even where it could not make it.
        if let Some(said) = error.problems.iter_mut().find(|said| said.message == NOT_PERSISTED) {
            let lost = problem("Terraform could save its state neither in the backend nor in errored.tfstate");
            *said = lost.at(self.place()).hint(format!(
                "mend the backend, and import what this run made before the next; `baobab drift {}` lists such guests",
                self.env.name
            ));
            return error;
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
        if let Some(held) = HeldLock::in_words(&words).filter(|_| backend.kind != "http") {
            let locked = problem(format!("the state is locked by another run, with the lock {}", held.id));
            // A local lock is the kernel's, and goes with its holder.
            let hint =
                if backend.kind == "local" { "wait for it to end".into() } else { self.unlock_hint(backend, held.id) };
            return locked.at(backend.place()).at(held.holder).hint(hint).refusal();
        }
        match backend.kind.as_str() {
            "http" => of_server(&backend.place(), error),
            "s3" => of_bucket(&backend.place(), error),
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

/// What Terraform says of a lock that it could not take.
struct HeldLock<'w> {
    id: &'w str,
    holder: String,
}

impl<'w> HeldLock<'w> {
    fn in_words(words: &'w str) -> Option<Self> {
        let info = words.split_once("Error acquiring the state lock")?.1.split_once("Lock Info:")?.1;
        let field = |name: &str, next: &str| Some(info.split_once(name)?.1.split_once(next)?.0.trim());
        let operation = field("Operation:", "Who:")?.trim_start_matches("OperationType").to_lowercase();
        let since = field("Created:", "Info:")?.split(['.', '+']).next()?.trim();
        let holder = format!("held by {} for {operation}, since {since} UTC", field("Who:", "Version:")?);
        Some(Self { id: field("ID:", "Path:")?, holder })
    }
}

fn of_bucket(place: &str, error: Error) -> Error {
    let has = |texts: &[&str]| texts.iter().any(|text| error.mentions(text));
    // A provider may fail in the same words.
    let of_state = ["existing workspaces", "loading state", "loading the state", "state lock", "refreshing state"];
    let (cause, hint) = if has(&["No valid credential sources"]) && has(&["backend/s3", "backends/s3"]) {
        (
            "the state's bucket needs credentials, and there are none",
            "export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name their sources under secrets",
        )
    } else if !has(&of_state) {
        return error;
    } else if has(&["NoSuchBucket"]) {
        (
            "the state's bucket doesn't exist",
            "check the bucket's name and the endpoint; make it only if this stack has never had a state",
        )
    } else if has(&["StatusCode: 403", "StatusCode: 401"]) {
        (
            "the S3 server refused the credentials",
            "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, what they may do there, and this machine's clock",
        )
    } else if has(&["x509: "]) {
        ("the S3 server's certificate is not trusted", "check its name, and name its CA's file in SSL_CERT_FILE")
    } else if has(&["request send failed", "StatusCode: 50"]) {
        ("the S3 server can't be used", "check that it runs; `baobab deploy` and `baobab ssh` work without it")
    } else {
        return error;
    };
    error.explained(format!("{cause} ({place})"), hint)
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
    fn a_providers_error_about_a_bucket_is_not_taken_for_the_backends() {
        let said = |words: &str| of_bucket("s3", problem("plan failed").at(words).into()).to_string();
        assert_eq!(said("Error: reading S3 Bucket (photos): NoSuchBucket"), "plan failed");
        assert_eq!(said("Error: error loading state: NoSuchBucket"), "the state's bucket doesn't exist (s3)");
    }

    #[test]
    fn a_workspace_that_plans_remotely_is_told_to_plan_here() {
        let said = problem("plan failed").at("Error: Saving a generated plan is currently not supported");
        assert_eq!(of_other_backend(said.into()).problems[0].hint.as_deref(), Some("set its execution mode to local"));
    }
}
