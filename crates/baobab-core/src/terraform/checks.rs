//! What in a root could lead Terraform to another state than the one that baobab judges.

use std::path::PathBuf;

use super::backend::{Backend, LOCATING};
use super::source::is_computed;
use super::tool::Dialect;
use super::{Root, Source};
use crate::error::{Result, problem};
use crate::files;

impl Root<'_> {
    /// Refuses whatever would have Terraform work on another state than the one that the settings name.
    /// `beside` are the backends of the other stacks that have this root.
    pub fn check_backend(&self, beside: &[&Backend]) -> Result<()> {
        let (lab, dir) = (&self.env.lab, self.dir());
        let refuse = |message: String, hint: &str| Err(problem(message).at(self.place()).hint(hint).refusal());
        if self.source.backend.is_none() && self.stack.backend.keys().any(|key| key != "path") {
            let ignored =
                problem(format!("{} has no backend block, so its backend settings would be ignored", self.place()));
            return Err(ignored.hint(r#"add terraform { backend "KIND" {} } to it"#).into());
        }
        self.check_place_is_known()?;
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
            let hint = format!("baobab uses no workspaces; {}", self.way_to_workspace());
            return refuse(format!("this root uses the workspace {}", name.trim()), &hint);
        }

        let is_ours = |recorded: &Backend| {
            let mut known = beside.iter().copied().chain([&self.backend]);
            known.any(|backend| !backend.contradicts(recorded))
                || self.last_backend().ok().flatten().is_some_and(|last| !last.contradicts(recorded))
        };
        let is_told = self.unit.as_ref().is_none_or(|unit| unit.working().is_some());
        if let Some(recorded) = Backend::recorded_in(lab, dir).filter(|recorded| is_told && !is_ours(recorded)) {
            let hint = match self.unit {
                Some(_) => format!(
                    "put its backend back; if the change is meant, move the state with \
                     `terragrunt init -migrate-state`, or if that is done, remove {}",
                    lab.show(&self.data_dir())
                ),
                None => "copy its -backend-config values to the stack's backend setting; \
                         if it is outdated, remove that .terraform/"
                    .into(),
            };
            return refuse(
                format!(
                    "this root was initialised for {}, but baobab would use {}",
                    recorded.place(),
                    self.backend.place()
                ),
                &hint,
            );
        }
        Ok(())
    }

    /// Each backend has its own way to name a workspace's state.
    fn way_to_workspace(&self) -> String {
        let written = |key: &str, default: &'static str| {
            self.backend.config.get(key).and_then(|value| value.as_str()).unwrap_or(default)
        };
        let (key, value) = match self.backend.kind.as_str() {
            "local" => ("path", "terraform.tfstate.d/{env}/terraform.tfstate".into()),
            "s3" => ("key", format!("{}/{{env}}/{}", written("workspace_key_prefix", "env:"), written("key", "KEY"))),
            "azurerm" => ("key", format!("{}env:{{env}}", written("key", "KEY"))),
            "consul" => ("path", format!("{}-env:{{env}}", written("path", "PATH"))),
            _ => return "move that state to a default workspace of its own, with `state pull` and `state push`".into(),
        };
        format!("point the stack's backend at that state, as in backend: {{ {key}: \"{value}\" }}")
    }

    /// The keys of the backend block that OpenTofu works out from variables or locals.
    pub(super) fn computed_backend_keys(&self) -> impl Iterator<Item = &str> {
        let written = self.source.backend.iter().flat_map(|(_, config)| config);
        let computed = written.filter(|(key, value)| is_computed(value) && !self.stack.backend.contains_key(*key));
        computed.map(|(key, _)| key.as_str())
    }

    fn check_place_is_known(&self) -> Result<()> {
        let refuse = |message: &str, hint: &str| Err(problem(message).at(self.place()).hint(hint).refusal());
        if self.backend.kind == "cloud" {
            return refuse(
                "baobab can't use a cloud block, which selects a workspace",
                r#"name that workspace in a backend "remote" block, and set its execution mode to local"#,
            );
        }
        // A remote state is read through the root, which works out its place. A local one is read as a file.
        if let Some(key) =
            self.computed_backend_keys().find(|key| self.backend.kind == "local" && LOCATING.contains(key))
        {
            let stack = &self.stack.name;
            return refuse(
                &format!("the backend's {key} is computed, so baobab can't tell which state is meant"),
                &format!("set stacks.{stack}.backend.{key} to its value; {{env}} there stands for the environment"),
            );
        }
        if self.backend.by_flag && self.encrypts() {
            return refuse(
                "an encrypted state can't be read through a root with no backend block",
                r#"add terraform { backend "local" {} } to it"#,
            );
        }
        let is_by_default = self.env.terraform.is_none() && !self.source.ignored.is_empty();
        if is_by_default && Source::interface_of(&self.stack.dir, Dialect::OpenTofu).backend != self.source.backend {
            return refuse(
                "a .tofu file names another backend than Terraform, which ignores it, would use",
                "set terraform.binary to the one that has run this root: tofu or terraform",
            );
        }
        Ok(())
    }
}
