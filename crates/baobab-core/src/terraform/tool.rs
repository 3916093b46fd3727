//! Which program is run, which of the two it is, and whether it is new enough.

use std::path::{Path, PathBuf};

use crate::config::{Environment, units};
use crate::error::{Result, problem};
use crate::event::{Problem, Verdict};
use crate::files;

/// The first releases with `ephemeral` variables. `required_version` can't tell the two apart.
/// Terragrunt runs every unit in its cache from 1.0 on.
const FLOORS: [(&str, (u32, u32)); 3] = [("Terraform", (1, 10)), ("OpenTofu", (1, 11)), ("terragrunt", (1, 0))];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    Terraform,
    /// It reads every kind of file, so it also stands for a program that is not known.
    #[default]
    OpenTofu,
}

fn has_terragrunt(env: &Environment) -> bool {
    env.terraform.as_deref().is_some_and(units::is_terragrunt)
}

/// Terraform or OpenTofu.
pub(super) fn binary(env: &Environment) -> Result<PathBuf> {
    match env.terraform.as_deref() {
        _ if has_terragrunt(env) => beneath_terragrunt(env, ""),
        Some(binary) => find(env, &[binary]),
        None => find(env, &["terraform", "tofu"]),
    }
}

pub(super) fn terragrunt(env: &Environment) -> Result<PathBuf> {
    let wanted = env.terraform.as_deref().unwrap_or("terragrunt");
    let missing =
        || problem(format!("can't find {wanted}")).hint("install Terragrunt, or give its path in terraform.binary");
    Ok(env.lab.tool(wanted).ok_or_else(missing)?)
}

/// The program that Terragrunt would choose. `configured` is the unit's `terraform_binary`, which may be empty.
pub(super) fn beneath_terragrunt(env: &Environment, configured: &str) -> Result<PathBuf> {
    let asked = std::env::var("TG_TF_PATH").unwrap_or_default();
    match [&asked, configured].into_iter().find(|name| !name.is_empty()) {
        Some(name) => Ok(env.lab.tool(name).ok_or_else(|| {
            problem(format!("can't find {name}")).hint("install it, or mend terraform_binary or TG_TF_PATH")
        })?),
        None => {
            which::which("tofu").or_else(|_| which::which("terraform")).or_else(|_| find(env, &["tofu", "terraform"]))
        }
    }
}

/// Each program that the Terraform phase runs.
pub fn programs(env: &Environment) -> Vec<Result<PathBuf>> {
    has_terragrunt(env).then(|| terragrunt(env)).into_iter().chain([binary(env)]).collect()
}

fn find(env: &Environment, wanted: &[&str]) -> Result<PathBuf> {
    wanted.iter().find_map(|name| env.lab.tool(name)).ok_or_else(|| {
        let hint = "install Terraform or OpenTofu, or name the program in terraform.binary";
        problem(format!("can't find {}", wanted.join(" or "))).hint(hint).into()
    })
}

impl Dialect {
    pub fn of(env: &Environment) -> Self {
        binary(env).map(|binary| Self::of_program(&binary)).unwrap_or_default()
    }

    pub(super) fn of_program(binary: &Path) -> Self {
        let leads_to_tofu = binary.canonicalize().is_ok_and(|real| files::name_of(&real).contains("tofu"));
        if files::name_of(binary).contains("terraform") && !leads_to_tofu { Self::Terraform } else { Self::OpenTofu }
    }
}

/// The line that tells a program's version, of all that it printed when asked.
pub fn version_line(said: &str) -> &str {
    let known = said.lines().find(|line| FLOORS.iter().any(|(name, _)| line.starts_with(&format!("{name} v"))));
    known.or_else(|| said.lines().find(|line| line.contains(|c: char| c.is_ascii_digit()))).unwrap_or_default()
}

/// Judges a [`version_line`].
pub fn judge_version(line: &str) -> (Verdict, Problem) {
    let judge = |(name, floor): (&str, (u32, u32))| {
        let mut numbers = line
            .strip_prefix(name)?
            .trim_start_matches(" version")
            .strip_prefix(" v")?
            .split('.')
            .map(|number| number.parse().ok());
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
            ("terragrunt version v0.99.1", Verdict::Failed),
            ("terragrunt version v1.0.6", Verdict::Ok),
            ("terragrunt version latest", Verdict::Skipped),
            ("Terraform vnext", Verdict::Skipped),
        ];
        for (line, verdict) in table {
            assert_eq!(judge_version(line).0, verdict, "{line}");
        }
    }

    #[test]
    fn the_version_is_found_among_a_wrappers_lines() {
        assert_eq!(version_line("[command]/opt/1/terraform --version\nTerraform v1.9.8\n"), "Terraform v1.9.8");
        assert_eq!(version_line("\nOpenSSH_9.2\n"), "OpenSSH_9.2");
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
