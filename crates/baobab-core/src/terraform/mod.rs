//! Terraform and OpenTofu, one file a subcommand.

mod answer;
mod apply;
mod arguments;
mod assertions;
pub mod backend;
mod bare;
mod changes;
mod checks;
mod diagnose;
mod differences;
mod encryption;
mod evaluation;
mod guest_map;
mod init;
mod migrate;
mod passthrough;
mod plan;
mod sensitive;
mod server;
mod source;
mod state;
mod terragrunt;
mod tool;
mod trial;
mod trust;
mod unsaved;
mod var_files;
mod variables;
pub mod volumes;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use apply::Progress;
pub use arguments::Arguments;
pub use changes::Changes;
pub use evaluation::WrittenMachine;
pub use guest_map::GuestMap;
pub use plan::Mode;
pub use sensitive::hide_in_unread_root;
pub use source::Source;
pub use state::State;
pub use terragrunt::Reading;
pub use tool::{judge_version, programs, version_line};
pub use trial::Trial;
pub use var_files::{Opened, variable_files};
pub use variables::Inputs;

use crate::config::{Environment, Stack};
use crate::error::Result;
use crate::event::Problem;
use crate::process::{Cmd, Runner};
use crate::store;
use backend::Backend;
use terragrunt::Unit;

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
    /// For a stack that Terragrunt runs. Its source and backend are known only once it has been described.
    pub unit: Option<Unit>,
    runner: &'a Runner<'a>,
    binary: PathBuf,
    ca_file: Option<PathBuf>,
    /// Its folder in the store, or a throwaway one.
    home: PathBuf,
    /// Terraform's record of the backend, where that holds a credential and so goes with the run.
    passing_record: OnceCell<tempfile::TempPath>,
    /// The environment of every call.
    secrets: BTreeMap<String, String>,
    /// Defaults for the root's variables.
    pub vars: BTreeMap<String, Value>,
    var_files: var_files::VarFiles,
}

impl<'a> Root<'a> {
    pub fn new(
        env: &'a Environment,
        stack: &'a Stack,
        runner: &'a Runner<'a>,
        secrets: BTreeMap<String, String>,
        vars: BTreeMap<String, Value>,
    ) -> Result<Self> {
        let source = if stack.is_unit { Source::unknown() } else { Source::read(env, stack)? };
        let given = |name: &str| given(&secrets, name);
        let backend = Backend::of(env, stack, &source, &given);
        let home = store::env_dir(&env.lab, &env.name).join("stacks").join(&stack.name);
        let users_ca = given("SSL_CERT_FILE").map(PathBuf::from);
        let ca_file = trust::ca_file(env.platform.ca_file.as_deref(), users_ca.as_deref(), &runner.scratch)?;
        let (unit, binary, passing_record) = (stack.is_unit.then(Unit::default), tool::binary(env)?, OnceCell::new());
        let root = Self {
            env,
            stack,
            source,
            backend,
            unit,
            runner,
            binary,
            ca_file,
            home,
            passing_record,
            secrets,
            vars,
            var_files: Default::default(),
        };
        root.hide_backend_secrets();
        Ok(root)
    }

    /// The backend's credentials, and the secret variables that the environment gives.
    fn hide_backend_secrets(&self) {
        let variables = self.source.secret_variables().map(|name| format!("TF_VAR_{name}"));
        let names = variables.chain(self.backend.secret_variables().iter().map(ToString::to_string));
        let hidden: Vec<String> = names.filter_map(|name| self.given(&name)).collect();
        self.runner
            .reporter
            .redactor
            .borrow_mut()
            .add(hidden.iter().map(String::as_str).chain(self.backend.credentials()));
    }

    pub fn warn(&self, warning: Problem) {
        self.runner.reporter.warn(warning);
    }

    /// Where Terraform runs.
    pub fn dir(&self) -> &Path {
        self.unit.as_ref().and_then(Unit::working).unwrap_or(&self.stack.dir)
    }

    /// A data folder of its own keeps one environment's `init` from choosing another's state.
    fn data_dir(&self) -> PathBuf {
        if self.unit.is_some() { self.dir().join(".terraform") } else { self.home.join("data") }
    }

    /// Whether `destroy` leaves it unless it is named.
    pub fn is_kept(&self) -> bool {
        self.stack.keep || self.unit.as_ref().is_some_and(|unit| unit.prevents_destroy)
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

    fn cmd(&self) -> Cmd {
        let cmd = self.surrounded(Cmd::new(&self.binary)).dir(self.dir()).env("TF_DATA_DIR", self.data_dir());
        cmd.envs(self.unit.iter().flat_map(|unit| &unit.backend_variables))
    }

    /// With the environment that Terraform and Terragrunt both get.
    fn surrounded(&self, cmd: Cmd) -> Cmd {
        cmd.without(stripped_variables())
            .envs([("TF_IN_AUTOMATION", "1"), ("CHECKPOINT_DISABLE", "1"), ("GIT_TERMINAL_PROMPT", "0")])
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
