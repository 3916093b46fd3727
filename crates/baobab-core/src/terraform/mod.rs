//! Terraform and OpenTofu, one file a subcommand.

mod apply;
mod arguments;
pub mod backend;
mod bare;
mod changes;
mod checks;
mod diagnose;
mod differences;
mod encryption;
mod init;
mod migrate;
mod passthrough;
mod plan;
mod server;
mod source;
mod state;
mod tool;
mod trust;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use apply::Progress;
pub use arguments::Arguments;
pub use changes::Changes;
pub use plan::Mode;
pub use source::Source;
pub use state::State;
pub use tool::{binary, judge_version};
pub use variables::{Inputs, variable_files};

use crate::config::{Environment, Stack};
use crate::error::Result;
use crate::process::{Cmd, Runner};
use crate::store;
use backend::Backend;

/// Variables of the user's shell that would change what a command means.
pub fn stripped_variables() -> Vec<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.filter(|name| name.starts_with("TF_CLI_ARGS")).collect()
}

fn given(secrets: &BTreeMap<String, String>, name: &str) -> Option<String> {
    secrets.get(name).cloned().or_else(|| std::env::var(name).ok())
}

/// One stack of one environment, ready to be worked on.
pub struct Root<'a> {
    pub env: &'a Environment,
    pub stack: &'a Stack,
    pub source: Source,
    pub backend: Backend,
    runner: &'a Runner<'a>,
    binary: PathBuf,
    ca_file: Option<PathBuf>,
    /// Its folder in the store, or a throwaway one.
    home: PathBuf,
    /// The environment of every call.
    secrets: BTreeMap<String, String>,
    /// Defaults for the root's variables.
    pub vars: BTreeMap<String, Value>,
}

impl<'a> Root<'a> {
    pub fn new(
        env: &'a Environment,
        stack: &'a Stack,
        runner: &'a Runner<'a>,
        secrets: BTreeMap<String, String>,
        vars: BTreeMap<String, Value>,
    ) -> Result<Self> {
        let source = Source::read(env, stack)?;
        let given = |name: &str| given(&secrets, name);
        let backend = Backend::of(env, stack, &source, &given);
        let hidden: Vec<String> =
            source.secret_variables().filter_map(|name| given(&format!("TF_VAR_{name}"))).collect();
        runner.reporter.redactor.borrow_mut().add(hidden.iter().map(String::as_str).chain(backend.credentials()));
        let home = store::env_dir(&env.lab, &env.name).join("stacks").join(&stack.name);
        let users_ca = given("SSL_CERT_FILE").map(PathBuf::from);
        let ca_file = trust::ca_file(env.platform.ca_file.as_deref(), users_ca.as_deref(), &runner.scratch)?;
        Ok(Self { env, stack, source, backend, runner, binary: binary(env)?, ca_file, home, secrets, vars })
    }

    /// A variable of the environment, as Terraform gets it.
    fn given(&self, name: &str) -> Option<String> {
        given(&self.secrets, name).filter(|value| !value.is_empty())
    }

    /// For looking at a root without the environment's lock.
    pub fn with_home(self, home: &Path) -> Self {
        Self { home: home.join(&self.stack.name), ..self }
    }

    pub fn place(&self) -> String {
        self.env.lab.show(&self.stack.dir)
    }

    fn step_name(&self, step: &str) -> String {
        self.env.step_name(step, self.stack)
    }

    /// baobab has kept a copy of its state.
    pub fn has_copies(&self) -> bool {
        !crate::files::entries(&self.home.join("state-copies")).is_empty()
    }

    /// A `baobab tf` command for this stack, for hints.
    pub fn by_hand(&self, args: &str) -> String {
        let stack = if self.env.stacks.len() > 1 { format!(" --stack {}", self.stack.name) } else { String::new() };
        format!("baobab tf {}{stack} -- {args}", self.env.name)
    }

    /// A data folder of its own keeps one environment's `init` from choosing another's state.
    fn cmd(&self) -> Cmd {
        Cmd::new(&self.binary)
            .dir(&self.stack.dir)
            .without(stripped_variables())
            .envs([("TF_IN_AUTOMATION", "1"), ("CHECKPOINT_DISABLE", "1"), ("GIT_TERMINAL_PROMPT", "0")])
            .env("TF_DATA_DIR", self.home.join("data"))
            .envs(&self.secrets)
            .envs(self.ca_file.iter().map(|file| ("SSL_CERT_FILE", file)))
    }

    /// Terraform ignores backend settings in a root with no backend block, and would share one state.
    fn state_flag(&self) -> Option<String> {
        self.backend
            .by_flag
            .then(|| self.backend.local_file(&self.env.lab))
            .flatten()
            .map(|file| format!("-state={}", file.display()))
    }
}
