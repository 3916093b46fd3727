//! The syntax of a unit's files, checked without working the unit out, since that runs its functions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::log;
use crate::config::{Stack, units};
use crate::error::{Result, gather};
use crate::files;
use crate::terraform::source::parse_file;
use crate::terraform::tool::Dialect;
use crate::terraform::{Root, Source};

/// The folder of a unit's Terraform files, as far as its own file spells that out.
fn module_of(unit: &Stack) -> PathBuf {
    let config = units::config_in(&unit.dir).and_then(|file| parse_file(&file)).unwrap_or_default();
    files::tidy(&unit.dir.join(config["terraform"]["source"].as_str().unwrap_or_default()))
}

impl Root<'_> {
    /// Of the `.hcl` files in the unit's folder and above it, and of a local module. What several units share is
    /// checked with the first.
    pub(in crate::terraform) async fn check_unit_syntax(&self) -> Result<()> {
        let all = self.env.stacks.iter().filter(|stack| stack.is_unit);
        let earlier: Vec<&Stack> = all.take_while(|stack| stack.name != self.stack.name).collect();
        let is_own = |folder: &&Path| {
            folder.starts_with(&self.env.lab.root) && !earlier.iter().any(|other| other.dir.starts_with(folder))
        };
        let mut results = Vec::new();
        for file in self.stack.dir.ancestors().filter(is_own).flat_map(files::entries) {
            let name = files::name_of(&file);
            if name.ends_with(".hcl") && !name.starts_with('.') && file.is_file() && parse_file(&file).is_none() {
                results.push(self.have_terragrunt_parse(&file).await);
            }
        }
        let module = module_of(self.stack);
        if earlier.iter().all(|other| module_of(other) != module) {
            let source = Source::with_generated(&module, Dialect::of_program(&self.binary), BTreeMap::new());
            results.push(self.have_terraform_parse(&source.unread).await);
        }
        gather(results).map(drop)
    }

    /// It is given a copy, since it also formats.
    async fn have_terragrunt_parse(&self, file: &Path) -> Result<()> {
        let (folder, shown) = (self.runner.folder("hcl")?, self.env.lab.show(file));
        let copy = folder.path().join(files::name_of(file));
        fs_err::copy(file, &copy)?;
        let cmd = self.terragrunt()?.dir(folder.path()).args(["hcl", "fmt"]);
        let mut said = self.runner.capture(&cmd).await?;
        said.stderr = log::whole(&said.stderr).replace(&*copy.to_string_lossy(), &shown);
        said.or_fail(&format!("parsing {shown}")).map(drop)
    }
}
