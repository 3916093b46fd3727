//! Which program is run, which of the two it is, and whether it is new enough.

use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::files;

/// The first releases with `ephemeral` variables. `required_version` can't tell the two apart.
const FLOORS: [(&str, (u32, u32)); 2] = [("Terraform", (1, 10)), ("OpenTofu", (1, 11))];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    Terraform,
    /// It reads every kind of file, so it also stands for a program that is not known.
    #[default]
    OpenTofu,
}

pub fn binary(env: &Environment) -> Result<PathBuf> {
    let wanted = env.terraform.as_deref().map_or(vec!["terraform", "tofu"], |binary| vec![binary]);
    wanted.iter().find_map(|name| env.lab.tool(name)).ok_or_else(|| {
        let hint = "install Terraform or OpenTofu, or name the program in terraform.binary";
        problem(format!("can't find {}", wanted.join(" or "))).hint(hint).into()
    })
}

impl Dialect {
    pub fn of(env: &Environment) -> Self {
        binary(env).map(|binary| Self::of_program(&binary)).unwrap_or_default()
    }

    fn of_program(binary: &Path) -> Self {
        let leads_to_tofu = binary.canonicalize().is_ok_and(|real| files::name_of(&real).contains("tofu"));
        if files::name_of(binary).contains("terraform") && !leads_to_tofu { Self::Terraform } else { Self::OpenTofu }
    }
}

/// Judges the first line of `-version`.
pub fn judge_version(line: &str) -> (Verdict, Problem) {
    let judge = |(name, floor): (&str, (u32, u32))| {
        let mut numbers = line.strip_prefix(name)?.strip_prefix(" v")?.split('.').map(|number| number.parse().ok());
        if (numbers.next()??, numbers.next()??) >= floor {
            return Some((Verdict::Ok, problem(line)));
        }
        let hint = format!("install {name} {}.{} or later", floor.0, floor.1);
        Some((Verdict::Failed, problem(format!("{line} is too old")).hint(hint)))
    };
    let unknown = || (Verdict::Skipped, problem("the version of terraform.binary could not be told").at(line));
    FLOORS.into_iter().find_map(judge).unwrap_or_else(unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_has_its_own_floor() {
        let table = [
            ("Terraform v1.9.8", Verdict::Failed),
            ("Terraform v1.10.0", Verdict::Ok),
            ("Terraform v2.0.0-rc1", Verdict::Ok),
            ("OpenTofu v1.10.7", Verdict::Failed),
            ("OpenTofu v1.11.0", Verdict::Ok),
            ("terragrunt version v0.99.1", Verdict::Skipped),
            ("Terraform vnext", Verdict::Skipped),
        ];
        for (line, verdict) in table {
            assert_eq!(judge_version(line).0, verdict, "{line}");
        }
    }

    #[test]
    fn a_link_named_terraform_may_be_opentofu() {
        let folder = tempfile::tempdir().unwrap();
        let [tofu, link] = ["tofu", "terraform"].map(|name| folder.path().join(name));
        std::fs::write(&tofu, "").unwrap();
        std::os::unix::fs::symlink(&tofu, &link).unwrap();
        assert_eq!(Dialect::of_program(&link), Dialect::OpenTofu);
        assert_eq!(Dialect::of_program(&folder.path().join("terraform-1.10")), Dialect::Terraform);
    }
}
