//! Where a stack's state is kept, what could make it the wrong one, and what a backend's errors mean.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Root, Source};
use crate::config::{Environment, Lab, Stack};
use crate::error::{Error, Kind, Result, problem};
use crate::event::Problem;
use crate::files;
use crate::machine::proxmox;

/// The keys, across backends, that say which state is meant rather than how to get at it.
pub(super) const LOCATING: [&str; 16] = [
    "path",
    "address",
    "bucket",
    "key",
    "prefix",
    "endpoint",
    "endpoints",
    "schema_name",
    "table_name",
    "conn_str",
    "container_name",
    "storage_account_name",
    "secret_suffix",
    "namespace",
    "organization",
    "workspaces",
];
const CREDENTIALS: [&str; 7] =
    ["password", "secret_key", "token", "access_token", "conn_str", "client_secret", "sas_token"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    pub kind: String,
    /// A local path is relative to the lab's root here, so that moving the lab changes nothing.
    pub config: Map<String, Value>,
    /// The root has no backend block, so its path goes by `-state`.
    pub by_flag: bool,
}

impl Backend {
    pub fn of(env: &Environment, stack: &Stack, source: &Source, given: &dyn Fn(&str) -> Option<String>) -> Self {
        let (kind, mut config) = source.backend.clone().unwrap_or_else(|| ("local".into(), Map::new()));
        config.extend(stack.backend.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        if kind == "http" {
            for key in ["address", "lock_address", "unlock_address"] {
                if let Some(value) = given(&format!("TF_HTTP_{}", key.to_uppercase())) {
                    config.entry(key).or_insert(value.into());
                }
            }
        }
        let by_flag = source.backend.is_none() && stack.backend.contains_key("path");
        Self::located(&env.lab, &stack.dir, kind, config, by_flag)
    }

    fn located(lab: &Lab, root: &Path, kind: String, mut config: Map<String, Value>, by_flag: bool) -> Self {
        config.retain(|_, value| !value.is_null());
        if kind == "local" {
            let path = config.get("path").and_then(Value::as_str).unwrap_or("terraform.tfstate");
            config.insert("path".into(), lab.show(&files::tidy(&root.join(path))).into());
        }
        Self { kind, config, by_flag }
    }

    /// Where a root with no backend keeps its state.
    pub fn implied(lab: &Lab, root: &Path) -> Self {
        Self::located(lab, root, "local".into(), Map::new(), false)
    }

    pub fn in_file(lab: &Lab, file: &Path) -> Self {
        let config = Map::from_iter([("path".into(), file.to_string_lossy().into())]);
        Self::located(lab, &lab.root, "local".into(), config, false)
    }

    /// The backend that a plain `terraform init` recorded in the root's own `.terraform/`.
    pub fn recorded_in(lab: &Lab, root: &Path) -> Option<Self> {
        let record: Value =
            serde_json::from_slice(&std::fs::read(root.join(".terraform/terraform.tfstate")).ok()?).ok()?;
        let (kind, config) = (record["backend"]["type"].as_str()?, record["backend"]["config"].as_object()?);
        Some(Self::located(lab, root, kind.into(), config.clone(), false))
    }

    pub fn local_file(&self, lab: &Lab) -> Option<PathBuf> {
        self.config.get("path").and_then(Value::as_str).filter(|_| self.kind == "local").map(|path| lab.path(path))
    }

    /// The file that a [`Self::place`] stands for, if it is a local one.
    pub fn file_at(lab: &Lab, place: &str) -> Option<PathBuf> {
        place.strip_prefix("local ").map(|path| lab.path(path))
    }

    /// Equal for two backends exactly when they mean one state. It holds no credential.
    pub fn place(&self) -> String {
        let text = |key: &str, value: &Value| match value.as_str() {
            _ if CREDENTIALS.contains(&key) => format!("{key} {}", &files::digest_of(value)[..8]),
            Some(text) => without_url_secrets(text),
            None => value.to_string(),
        };
        let parts = LOCATING.iter().filter_map(|key| Some(text(key, self.config.get(*key)?)));
        std::iter::once(self.kind.clone()).chain(parts).collect::<Vec<_>>().join(" ")
    }

    /// The same, with links followed.
    pub fn real_place(&self, lab: &Lab) -> String {
        let real = |file: PathBuf| {
            file.canonicalize().ok().or_else(|| Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?)))
        };
        self.local_file(lab).and_then(real).map_or_else(|| self.place(), |file| Self::in_file(lab, &file).place())
    }

    /// Whether `other` says anything against being this backend. It may leave out what the environment gave.
    fn contradicts(&self, other: &Self) -> bool {
        let differs = |key: &&str| {
            other.config.get(*key).is_some_and(|theirs| theirs.is_string() && self.config.get(*key) != Some(theirs))
        };
        self.kind != other.kind || LOCATING.iter().any(differs)
    }

    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        let texts = self.config.iter().filter_map(|(key, value)| Some((key, value.as_str()?)));
        texts.filter_map(|(key, text)| match CREDENTIALS.contains(&key.as_str()) {
            true => Some(text),
            false => Some(url_credentials(text)?.split_once(':')?.1),
        })
    }

    pub fn without_credentials(&self) -> Self {
        let mut config = self.config.clone();
        config.retain(|key, _| key == "conn_str" || !CREDENTIALS.contains(&key.as_str()));
        Self { config, ..self.clone() }
    }
}

/// A URL's query may hold a token, and may also be all that tells two states apart.
fn without_url_secrets(text: &str) -> String {
    let text =
        url_credentials(text).map_or(text.into(), |credentials| text.replacen(&format!("{credentials}@"), "", 1));
    match text.split_once('?').filter(|(url, _)| url.contains("://")) {
        Some((url, query)) => format!("{url}?{}", &files::digest(query)[..8]),
        None => text,
    }
}

fn url_credentials(url: &str) -> Option<&str> {
    Some(url.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0)
}

/// Every stack's backend in an environment, as far as its files tell.
pub fn all_of(env: &Environment) -> Vec<(&Stack, Backend)> {
    env.stacks
        .iter()
        .map(|stack| (stack, Backend::of(env, stack, &Source::interface_of(&stack.dir), &|_| None)))
        .collect()
}

impl Root<'_> {
    /// Refuses whatever would have Terraform work on another state than the one that the settings name.
    /// `beside` are the backends of the other stacks that have this root.
    pub fn check_backend(&self, beside: &[&Backend]) -> Result<()> {
        let (lab, dir) = (&self.env.lab, &self.stack.dir);
        let refuse = |message: String, hint: &str| Err(problem(message).at(self.place()).hint(hint).refusal());
        if self.source.backend.is_none() && self.stack.backend.keys().any(|key| key != "path") {
            let ignored =
                problem(format!("{} has no backend block, so its backend settings would be ignored", self.place()));
            return Err(ignored.hint(r#"add terraform { backend "KIND" {} } to it"#).into());
        }
        let selected = std::env::var("TF_WORKSPACE").ok().filter(|name| !name.is_empty());
        if let Some(name) = selected {
            return refuse(
                format!("TF_WORKSPACE is set to {name}"),
                "unset it: each environment has a state of its own",
            );
        }
        let selected = |data: PathBuf| {
            std::fs::read_to_string(data.join("environment")).ok().filter(|name| name.trim() != "default")
        };
        let has_own_state = !self.stack.backend.is_empty();
        let by_hand = selected(dir.join(".terraform")).filter(|_| !has_own_state);
        let kept = files::entries(&dir.join("terraform.tfstate.d"))
            .into_iter()
            .find(|path| path.join("terraform.tfstate").exists());
        let kept =
            kept.filter(|_| !has_own_state && self.backend.kind == "local").map(|path| files::name_of(&path).into());
        if let Some(name) = selected(self.home.join("data")).or(by_hand).or(kept) {
            let hint = "baobab uses no workspaces; point the stack's backend at that state, as in \
                        backend: { path: \"terraform.tfstate.d/{env}/terraform.tfstate\" }";
            return refuse(format!("this root uses the workspace {}", name.trim()), hint);
        }

        let is_ours = |recorded: &Backend| {
            let mut known = beside.iter().copied().chain([&self.backend]);
            known.any(|backend| !backend.contradicts(recorded))
                || self.last_backend().ok().flatten().is_some_and(|last| !last.contradicts(recorded))
        };
        if let Some(recorded) = Backend::recorded_in(lab, dir).filter(|recorded| !is_ours(recorded)) {
            let hint = "copy its -backend-config values to the stack's backend setting; if it is outdated, remove that .terraform/";
            return refuse(
                format!(
                    "this root was initialised for {}, but baobab would use {}",
                    recorded.place(),
                    self.backend.place()
                ),
                hint,
            );
        }
        Ok(())
    }

    /// Terraform leaves this file, readable by all, when it could not save the state.
    pub fn unsaved_state(&self) -> Option<Problem> {
        use std::os::unix::fs::PermissionsExt;
        let file = Some(self.stack.dir.join("errored.tfstate")).filter(|file| file.exists())?;
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o600)).ok();
        let unsaved = problem("Terraform could not save its state; the only current copy is this file")
            .at(self.env.lab.show(&file));
        Some(unsaved.hint(format!(
            "mend the backend, run `{}`, then remove the file",
            self.by_hand("state push errored.tfstate")
        )))
    }

    /// Tells a missing endpoint, bad credentials and a held lock apart, and adds advice to Proxmox's errors.
    pub(super) fn diagnose(&self, error: Error) -> Error {
        const STAY_LOCAL: &str = "To stay on local state, comment the backend block out again";
        let uses_proxmox = self.source.resource_types.iter().any(|kind| kind.starts_with("proxmox"));
        let error = if uses_proxmox { proxmox::advise(error) } else { error };
        let (words, place) = (error.words(), self.backend.place());
        let has = |texts: &[&str]| texts.iter().any(|text| words.contains(text));
        if let Some(unsaved) = self.unsaved_state() {
            return Error { problems: error.problems.into_iter().chain([unsaved]).collect(), ..error };
        }
        if let Some((_, holder)) = words.split_once("state already locked: ID=") {
            // The "Lock Info" that follows is the caller's own, and would mislead.
            let id = holder.split(' ').next().unwrap_or_default();
            let hint = format!("wait for that run; if it is dead, `{}`", self.by_hand(&format!("force-unlock {id}")));
            return problem(format!("the state is locked by another run, with the lock {id}"))
                .at(place)
                .hint(hint)
                .refusal();
        }
        if self.backend.kind != "http" {
            return match has(&["Error acquiring the state lock"]) && has(&["Lock Info", "temporarily unavailable"]) {
                true => Error {
                    kind: Kind::Refused,
                    ..error.explained("the state is locked by another run", "wait for it to end")
                },
                false => error,
            };
        }
        if has(&["endpoint requires auth", "endpoint invalid auth"]) {
            let hint = format!("check TF_HTTP_USERNAME and TF_HTTP_PASSWORD. {STAY_LOCAL}");
            error.explained(format!("the state server refused the credentials ({place})"), hint)
        } else if has(&["response code 404", "response code 405", "HTTP error: 404", "HTTP error: 405"]) {
            let hint = format!(
                "check the address and lock methods; Forgejo may have no such endpoint, Gitea has from 1.26. {STAY_LOCAL}"
            );
            error.explained(format!("the server has no state endpoint there ({place})"), hint)
        } else if has(&["Failed to get state", "Failed to lock", "HTTP remote state", "Error acquiring the state lock"])
        {
            let hint = format!("check that it runs; `baobab deploy` and `baobab ssh` work without it. {STAY_LOCAL}");
            error.explained(format!("the state server can't be used ({place})"), hint)
        } else {
            error
        }
    }
}
