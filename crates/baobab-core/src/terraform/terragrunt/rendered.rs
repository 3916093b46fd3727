//! A unit's configuration, as `terragrunt render` gives it with every include and function worked out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::files;
use crate::terraform::Source;
use crate::terraform::source::parse_file;
use crate::terraform::tool::Dialect;

/// Keys of `remote_state.config` that are about making the bucket, and that Terragrunt keeps from Terraform.
fn is_terragrunts_own(backend: &str, key: &str) -> bool {
    let starts: &[&str] = match backend {
        "s3" => &[
            "s3_bucket_tags",
            "dynamodb_table_tags",
            "accesslogging_",
            "skip_bucket_",
            "skip_accesslogging_",
            "disable_bucket_update",
            "enable_lock_table_",
            "disable_aws_client_checksums",
            "bucket_sse_",
        ],
        "gcs" => &["project", "location", "gcs_bucket_labels", "skip_bucket_", "enable_bucket_policy_only"],
        _ => &[],
    };
    starts.iter().any(|start| key.starts_with(start))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rendered {
    pub dependency: BTreeMap<String, Dependency>,
    pub dependencies: Paths,
    pub inputs: Map<String, Value>,
    pub prevent_destroy: bool,
    pub terraform_binary: String,
    exclude: Exclude,
    generate: BTreeMap<String, Generate>,
    remote_state: Option<RemoteState>,
    terraform: Terraform,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Dependency {
    pub config_path: String,
    pub enabled: Option<bool>,
    /// `skip_outputs`.
    pub skip: bool,
    pub mock_outputs: Map<String, Value>,
    mock_outputs_merge_strategy_with_state: String,
    mock_outputs_merge_with_state: bool,
}

impl Dependency {
    /// Whether mocks also fill the gaps in a state's outputs.
    pub fn merges_mocks(&self) -> bool {
        match self.mock_outputs_merge_strategy_with_state.as_str() {
            "" => self.mock_outputs_merge_with_state,
            strategy => strategy != "no_merge",
        }
    }

    pub fn merges_deeply(&self) -> bool {
        self.mock_outputs_merge_strategy_with_state.starts_with("deep")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paths {
    pub paths: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exclude {
    r#if: bool,
    actions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Generate {
    path: String,
    contents: String,
    disable: bool,
    if_exists: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RemoteState {
    backend: String,
    config: Map<String, Value>,
    generate: Option<Generate>,
    encryption: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terraform {
    source: String,
    extra_arguments: BTreeMap<String, ExtraArguments>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExtraArguments {
    commands: Vec<String>,
    arguments: Vec<String>,
    env_vars: BTreeMap<String, String>,
    required_var_files: Vec<String>,
    optional_var_files: Vec<String>,
}

/// Terragrunt spells out what is not set.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(map) = value {
        map.retain(|_, value| !value.is_null());
        map.values_mut().for_each(drop_nulls);
    }
}

impl Rendered {
    pub fn of(mut json: Value) -> serde_json::Result<Self> {
        drop_nulls(&mut json);
        serde_json::from_value(json)
    }

    pub fn is_excluded_from(&self, command: &str) -> bool {
        let covers = |action: &String| ["all", "all_except_output", command].contains(&action.as_str());
        self.exclude.r#if && self.exclude.actions.iter().any(covers)
    }

    /// The folder that the unit's Terraform files are copied from. None if they are downloaded.
    pub fn module(&self, unit: &Path) -> Option<PathBuf> {
        Some(files::tidy(&unit.join(&self.terraform.source))).filter(|folder| folder.is_dir())
    }

    pub fn var_files(&self, unit: &Path) -> Vec<PathBuf> {
        let blocks = self.terraform.extra_arguments.values();
        let named = blocks.flat_map(|block| {
            let by_flag = block.arguments.iter().filter_map(|word| word.strip_prefix("-var-file="));
            block.required_var_files.iter().chain(&block.optional_var_files).map(String::as_str).chain(by_flag)
        });
        named.map(|file| files::tidy(&unit.join(file))).collect()
    }

    fn for_init(&self) -> impl Iterator<Item = &ExtraArguments> {
        self.terraform.extra_arguments.values().filter(|block| block.commands.iter().any(|name| name == "init"))
    }

    /// The variables that the backend is opened with.
    pub fn backend_variables(&self) -> BTreeMap<String, String> {
        self.for_init().flat_map(|block| block.env_vars.clone()).collect()
    }

    /// Whether it names a backend, whatever its module's files may say.
    pub fn has_remote_state(&self) -> bool {
        self.remote_state.as_ref().is_some_and(|state| !state.backend.is_empty())
    }

    /// What the files in `folder` will say once Terragrunt has generated its own among them.
    pub fn source(&self, folder: &Path, unit: &Path, dialect: Dialect) -> Source {
        let state = self.remote_state.as_ref().filter(|_| self.has_remote_state());
        let blocks = self.generate.values().chain(state.and_then(|state| state.generate.as_ref()));
        let is_written =
            |block: &&Generate| !(block.disable || (block.if_exists == "skip" && folder.join(&block.path).exists()));
        let generated = blocks.filter(is_written).map(|block| (folder.join(&block.path), block.contents.clone()));
        let mut source = Source::with_generated(folder, dialect, generated.collect());

        if let Some(state) = state {
            let written = source.backend.take().filter(|(kind, _)| *kind == state.backend);
            let mut config = written.map(|(_, config)| config).unwrap_or_default();
            for (key, value) in state.config.iter().filter(|(key, _)| !is_terragrunts_own(&state.backend, key)) {
                config.insert(if key == "lock_table" { "dynamodb_table".into() } else { key.clone() }, value.clone());
            }
            source.backend = Some((state.backend.clone(), config));
            source.encryption.extend(state.encryption.iter().map(|keys| serde_json::json!({ "state": keys })));
        }
        if let Some((_, config)) = &mut source.backend {
            let words = self.for_init().flat_map(|block| &block.arguments);
            for setting in words.filter_map(|word| word.strip_prefix("-backend-config=")) {
                match (setting.split_once('='), parse_file(&unit.join(setting))) {
                    (Some((key, value)), _) => drop(config.insert(key.into(), value.into())),
                    (None, Some(Value::Object(settings))) => config.extend(settings),
                    (None, _) => {}
                }
            }
        }
        source
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_backend_is_the_modules_block_with_all_that_terragrunt_adds() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("backend.tf"), "terraform {\n backend \"s3\" { bucket = \"b\" }\n}").unwrap();
        let http = "terraform {\n backend \"http\" { address = \"a\" }\n}";
        let generate =
            |how: &str| json!({ "generate": { "b": { "path": "backend.tf", "if_exists": how, "contents": http } } });
        let config = json!({ "key": "k", "skip_bucket_versioning": true, "region": null });
        let by_flag = json!({ "k": { "commands": ["init"], "arguments": ["-backend-config=key=k"] } });
        let table = [
            (
                json!({ "remote_state": { "backend": "s3", "config": config } }),
                json!(["s3", { "bucket": "b", "key": "k" }]),
            ),
            (json!({ "terraform": { "extra_arguments": by_flag } }), json!(["s3", { "bucket": "b", "key": "k" }])),
            (generate("overwrite"), json!(["http", { "address": "a" }])),
            (generate("skip"), json!(["s3", { "bucket": "b" }])),
        ];
        for (rendered, expected) in table {
            let source = Rendered::of(rendered).unwrap().source(folder.path(), folder.path(), Dialect::OpenTofu);
            assert_eq!(json!(source.backend), expected);
        }
    }
}
