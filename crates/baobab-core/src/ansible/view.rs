//! An inventory as it will be, for Ansible to read before anything has been written.

use std::path::{Path, PathBuf};

use crate::config::Environment;
use crate::error::Result;
use crate::files;
use crate::process::Runner;

/// A folder with links to the hand-kept files, and the `hosts.yml` to be.
pub struct View {
    folder: tempfile::TempDir,
    pub source: PathBuf,
    /// The hand-kept sources that may list hosts.
    pub hand_kept: Vec<PathBuf>,
}

/// The folder that Ansible calls `inventory_dir`.
pub fn inventory_dir(env: &Environment) -> &Path {
    env.inventory.parent().filter(|_| env.inventory.is_file()).unwrap_or(&env.inventory)
}

/// Ansible only warns about a source with nothing in it, and so should a survey.
fn is_blank(path: &Path) -> bool {
    let is_idle =
        |line: &str| ["", "---", "...", "{}"].contains(&line.trim()) || line.trim_start().starts_with(['#', ';']);
    path.is_file() && files::read_text(path).is_ok_and(|text| text.unwrap_or_default().lines().all(is_idle))
}

/// Mirrors the names that Ansible passes over in an inventory folder.
fn is_source(path: &Path) -> bool {
    const PASSED_OVER: [&str; 11] =
        ["~", ".bak", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry", ".swp", ".rpm", ".pyc"];
    let name = files::name_of(path);
    !(name.starts_with('.')
        || ["group_vars", "host_vars", "vars_plugins"].contains(&name)
        || PASSED_OVER.iter().any(|end| name.ends_with(end)))
}

impl View {
    /// With no `hosts`, the inventory as it is.
    pub fn new(env: &Environment, runner: &Runner<'_>, hosts: Option<&str>) -> Result<Self> {
        let folder = runner.folder("view")?;
        let entries = files::entries(&env.inventory);
        if hosts.is_none() && !entries.iter().any(|entry| is_source(entry) && is_blank(entry)) {
            return Ok(Self { folder, source: env.inventory.clone(), hand_kept: Vec::new() });
        }
        let source = folder.path().join("inventory");
        fs_err::create_dir(&source)?;
        hosts.map(|hosts| fs_err::write(source.join("hosts.yml"), hosts)).transpose()?;
        let is_replaced = |entry: &Path| hosts.is_some() && entry == env.hosts_file();
        let mut hand_kept = Vec::new();
        for entry in entries.into_iter().filter(|entry| !is_replaced(entry) && !is_blank(entry)) {
            let link = source.join(files::name_of(&entry));
            fs_err::os::unix::fs::symlink(&entry, &link)?;
            hand_kept.extend((hosts.is_some() && is_source(&link)).then_some(link));
        }
        Ok(Self { folder, source, hand_kept })
    }

    /// A place for files that the inventory names.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
