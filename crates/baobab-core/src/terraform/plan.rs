//! `plan` into a file, and `show` of that file.

use std::path::{Path, PathBuf};

use super::{Changes, Inputs, Root, answer, assertions, volumes};
use crate::error::Result;
use crate::files;

#[derive(Debug, Clone, Default)]
pub struct Mode {
    pub destroy: bool,
    /// Addresses to make anew.
    pub replace: Vec<String>,
    /// Addresses to keep to, if any.
    pub targets: Vec<String>,
    /// The user's own `-var` and `-var-file` arguments.
    pub variables: Vec<String>,
    /// Takes no lock and asks nothing of the world.
    pub offline: bool,
    /// Takes no lock, since it will never be applied.
    pub unlocked: bool,
}

impl Mode {
    fn args(&self) -> Vec<String> {
        let flags = [
            ("-destroy", self.destroy),
            ("-lock=false", self.offline || self.unlocked),
            ("-refresh=false", self.offline),
        ];
        let flags = flags.into_iter().filter(|(_, wanted)| *wanted).map(|(flag, _)| flag.to_string());
        let replaced = self.replace.iter().map(|address| format!("-replace={address}"));
        flags.chain(replaced).chain(self.targets.iter().map(|address| format!("-target={address}"))).collect()
    }
}

impl Root<'_> {
    /// The plan file is a secret, and lasts only as long as the run's scratch folder.
    pub fn plan_file(&self) -> PathBuf {
        let in_memory = self.var_files.plan.as_ref().map(|file| file.path().into());
        in_memory.unwrap_or_else(|| self.runner.scratch.join(format!("{}.tfplan", self.stack.name)))
    }

    pub fn write_plan(&self, bytes: &[u8]) -> Result<()> {
        self.var_files
            .plan
            .as_ref()
            .map_or_else(|| files::write_private(&self.plan_file(), bytes), |file| file.write(bytes))
    }

    pub fn plan_digest(&self) -> Result<String> {
        Ok(files::digest(fs_err::read(self.plan_file())?))
    }

    pub async fn plan(&self, mode: &Mode, inputs: &Inputs) -> Result<Changes> {
        let (folder, file, name) = (self.runner.folder("plan")?, self.plan_file(), self.step_name("plan"));
        self.write_plan(b"")?;
        let cmd = self.cmd().args(["plan", "-input=false", "-no-color"]).args(self.state_flag()).args(mode.args());
        let cmd = cmd.arg(format!("-out={}", file.display())).args(self.variable_args(inputs, folder.path())?);
        let cmd = cmd.args(&mode.variables).envs(self.default_variables(false));
        let mut planned = self.run(&cmd, &name).await;
        // The data folder can go bad in ways that no file of the root shows, as when a cache is emptied.
        if planned.as_ref().is_err_and(|error| {
            ["terraform init", "tofu init", "Required plugins"].iter().any(|text| error.mentions(text))
        }) {
            self.init().await?;
            planned = self.run(&cmd, &name).await;
        }
        planned.map_err(|error| self.diagnose(error))?;
        self.show(&file).await
    }

    pub async fn show(&self, file: &Path) -> Result<Changes> {
        let cmd = self.cmd().args(["show", "-json", "-no-color"]).args(self.early_variable_args());
        let shown = self.runner.capture(&cmd.arg(file).envs(self.default_variables(true))).await?;
        let json = answer::of(shown, "reading the plan", &self.binary)?;
        let mut changes = Changes::parse(&json, self.source.hidden_provisioners)?;
        volumes::give_to_hosts(&mut changes.resources);
        assertions::failed_in(&json)?.into_iter().for_each(|warning| self.warn(warning));
        Ok(changes)
    }

    /// Terraform's own word on files that baobab's parser could not read.
    pub async fn check_syntax(&self) -> Result<()> {
        match self.unit {
            Some(_) => self.check_unit_syntax().await,
            None => self.have_terraform_parse(&self.source.unread).await,
        }
    }

    pub(super) async fn have_terraform_parse(&self, unread: &[PathBuf]) -> Result<()> {
        for file in unread {
            let checked = self.runner.capture(&self.cmd().args(["fmt", "-no-color", "-write=false"]).arg(file)).await?;
            checked.or_fail(&format!("parsing {}", self.env.lab.show(file)))?;
        }
        Ok(())
    }
}
