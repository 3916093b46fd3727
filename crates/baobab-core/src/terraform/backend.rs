//! Where a stack's state is kept.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Source;
use super::tool::Dialect;
use crate::config::{Environment, Lab, Stack};
use crate::{files, store};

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
/// The keys, across backends and at any depth, that hold a secret.
const CREDENTIALS: [&str; 22] = [
    "password",
    "secret_key",
    "token",
    "access_token",
    "conn_str",
    "client_secret",
    "sas_token",
    "access_key",
    "credentials",
    "encryption_key",
    "sse_customer_key",
    "web_identity_token",
    "client_private_key_pem",
    "headers",
    "client_key",
    "client_certificate",
    "client_certificate_password",
    "oidc_token",
    "oidc_request_token",
    "http_auth",
    "secret_id",
    "security_token",
];

/// The kind of a unit's backend until Terragrunt has told it.
const UNTOLD: &str = "untold";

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
        if stack.is_unit {
            return Self::of_unit(env, stack);
        }
        Self::with_settings(&env.lab, &stack.dir, source, settings_of(stack), given)
    }

    pub(super) fn of_root(lab: &Lab, root: &Path, source: &Source, given: &dyn Fn(&str) -> Option<String>) -> Self {
        Self::with_settings(lab, root, source, Map::new(), given)
    }

    /// Without asking Terragrunt, all that is known is what it told the last time.
    pub(super) fn of_unit(env: &Environment, stack: &Stack) -> Self {
        let file = store::env_dir(&env.lab, &env.name).join("stacks").join(&stack.name).join("backend.json");
        let config = Map::from_iter([("path".into(), env.lab.show(&stack.dir).into())]);
        store::load(&file).ok().flatten().unwrap_or(Self { kind: UNTOLD.into(), config, by_flag: false })
    }

    pub fn is_untold(&self) -> bool {
        self.kind == UNTOLD
    }

    fn with_settings(
        lab: &Lab,
        root: &Path,
        source: &Source,
        settings: Map<String, Value>,
        given: &dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let (kind, mut config) = source.backend.clone().unwrap_or_else(|| ("local".into(), Map::new()));
        let by_flag = source.backend.is_none() && settings.contains_key("path");
        config.extend(settings);
        if kind == "http" {
            for key in ["address", "lock_address", "unlock_address"] {
                if let Some(value) = given(&format!("TF_HTTP_{}", key.to_uppercase())) {
                    config.entry(key).or_insert(value.into());
                }
            }
        }
        Self::located(lab, root, kind, config, by_flag)
    }

    fn located(lab: &Lab, root: &Path, kind: String, mut config: Map<String, Value>, by_flag: bool) -> Self {
        config.retain(|_, value| !value.is_null());
        if kind == "local" {
            let path = config.get("path").and_then(Value::as_str).unwrap_or("terraform.tfstate");
            // Terraform opens the path from within the root, unless baobab hands it over whole.
            let file = if by_flag { files::tidy(&root.join(path)) } else { files::reached(&root.join(path)) };
            config.insert("path".into(), lab.show(&file).into());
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
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        let differs = |key: &&str| {
            other.config.get(*key).is_some_and(|theirs| theirs.is_string() && self.config.get(*key) != Some(theirs))
        };
        self.kind != other.kind || LOCATING.iter().any(differs)
    }

    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        secrets_in(&self.config, false).into_iter()
    }

    /// The variables of the environment that it takes a secret from.
    pub(super) fn secret_variables(&self) -> &'static [&'static str] {
        match self.kind.as_str() {
            "s3" => &["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SSE_CUSTOMER_KEY"],
            "azurerm" => &["ARM_ACCESS_KEY", "ARM_SAS_TOKEN", "ARM_CLIENT_SECRET"],
            "consul" => &["CONSUL_HTTP_TOKEN"],
            "pg" => &["PG_CONN_STR", "PGPASSWORD"],
            _ => &[],
        }
    }

    pub fn without_credentials(&self) -> Self {
        // A database's address is both its secret and its place.
        let is_kept = |key: &str, value: &Value| {
            let holds_secret = value.as_object().is_some_and(|inner| !secrets_in(inner, false).is_empty());
            LOCATING.contains(&key) || !(CREDENTIALS.contains(&key) || holds_secret)
        };
        let mut config = self.config.clone();
        config.retain(|key, value| is_kept(key, value));
        Self { config, ..self.clone() }
    }

    /// One of an HTTP backend's addresses with no login in it. None if it has a query, which may be one.
    pub(super) fn open_address(&self, key: &str) -> Option<String> {
        self.config.get(key)?.as_str().filter(|address| !address.contains('?')).map(without_url_secrets)
    }

    /// An HTTP backend as someone would set it up who knows only its address.
    pub(super) fn for_stranger(&self) -> Option<Self> {
        let mut config = self.config.clone();
        config.retain(|key, _| ["skip_cert_verification", "client_ca_certificate_pem"].contains(&key.as_str()));
        config.insert("address".into(), self.open_address("address")?.into());
        Some(Self { config, ..self.clone() })
    }
}

/// A stack's `backend`. As after `-backend-config=`, a setting that is a map is written in HCL.
pub(super) fn settings_of(stack: &Stack) -> Map<String, Value> {
    let value = |key: &str, text: &str| {
        let is_map = ["endpoints", "assume_role", "assume_role_with_web_identity", "headers"].contains(&key);
        let parsed = is_map.then(|| hcl::from_str::<Value>(&format!("map = {text}")).ok()).flatten();
        parsed.map_or_else(|| text.into(), |mut file| file["map"].take())
    };
    stack.backend.iter().map(|(key, text)| (key.clone(), value(key, text))).collect()
}

pub(super) fn secrets_in(config: &Map<String, Value>, all_secret: bool) -> Vec<&str> {
    let mut found = Vec::new();
    for (key, value) in config {
        let is_secret = all_secret || CREDENTIALS.contains(&key.as_str());
        match value {
            Value::Object(inner) => found.extend(secrets_in(inner, is_secret)),
            Value::String(text) if is_secret => found.push(text.as_str()),
            Value::String(text) => found.extend(url_password(text)),
            _ => {}
        }
    }
    found
}

fn url_password(url: &str) -> Option<&str> {
    Some(url_credentials(url)?.split_once(':')?.1)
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
    let dialect = Dialect::of(env);
    let backend = |stack: &Stack| Backend::of(env, stack, &Source::interface_of(&stack.dir, dialect), &|_| None);
    env.stacks.iter().map(|stack| (stack, backend(stack))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn backend(kind: &str, config: Value) -> Backend {
        Backend { kind: kind.into(), config: config.as_object().unwrap().clone(), by_flag: false }
    }

    #[test]
    fn every_backends_secrets_are_masked_and_none_is_remembered() {
        let table = [
            ("azurerm", json!({ "access_key": "marker" })),
            ("gcs", json!({ "credentials": "marker" })),
            ("gcs", json!({ "encryption_key": "marker" })),
            ("s3", json!({ "sse_customer_key": "marker" })),
            ("s3", json!({ "assume_role_with_web_identity": { "role_arn": "a", "web_identity_token": "marker" } })),
            ("http", json!({ "client_private_key_pem": "marker" })),
            ("http", json!({ "headers": { "X-Token": "marker" } })),
            ("kubernetes", json!({ "client_key": "marker" })),
            ("consul", json!({ "http_auth": "marker" })),
        ];
        for (kind, config) in table {
            let backend = backend(kind, config);
            assert_eq!(backend.credentials().collect::<Vec<_>>(), ["marker"], "{backend:?}");
            assert!(!format!("{:?}", backend.without_credentials()).contains("marker"), "{backend:?}");
        }
    }

    #[test]
    fn a_stranger_gets_the_address_and_no_way_to_log_in() {
        let ours = json!({ "address": "https://me:pw@git/s", "username": "me", "skip_cert_verification": true });
        let theirs = json!({ "address": "https://git/s", "skip_cert_verification": true });
        assert_eq!(backend("http", ours).for_stranger(), Some(backend("http", theirs)));
        assert_eq!(backend("http", json!({ "address": "https://git/s?token=t" })).for_stranger(), None);
    }
}
