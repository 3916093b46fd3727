//! Reading what people typed, and writing files whole or not at all.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Result, problem};

/// Ends the name of a file that is still being written, so that what a kill leaves is known for baobab's.
const DRAFT: &str = ".baobab-draft";

/// A UTF-8 file without its BOM and CRs, or `None` if it doesn't exist.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs_err::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(problem(format!("{} is not UTF-8 text", path.display())).hint("save it as UTF-8").into())
        }
        Err(error) => Err(error.into()),
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o666)
}

pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o600)
}

/// The file and its folder are synced, so it outlasts a power cut. A link is written through.
pub fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let Some(folder) = path.parent().filter(|_| !path.exists() || path.is_file()) else {
        return Err(problem(format!("can't write {}: it is not a plain file", path.display())).into());
    };
    fs_err::create_dir_all(folder)?;
    // The dot hides a draft from Ansible, which parses every other file of an inventory folder.
    let (prefix, mode) = (format!(".{}.", name_of(&path)), Permissions::from_mode(mode));
    let write = || {
        remove_abandoned_drafts(folder, &prefix);
        let mut draft = tempfile::Builder::new().prefix(&prefix).suffix(DRAFT).permissions(mode).tempfile_in(folder)?;
        draft.as_file().lock()?;
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    Ok(write()
        .map_err(|error| std::io::Error::new(error.kind(), format!("can't write {}: {error}", path.display())))?)
}

/// A draft that is still at work is locked.
fn remove_abandoned_drafts(folder: &Path, prefix: &str) {
    let is_draft = |path: &PathBuf| name_of(path).starts_with(prefix) && name_of(path).ends_with(DRAFT);
    for draft in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_draft) {
        if File::open(&draft).is_ok_and(|file| file.try_lock().is_ok()) {
            std::fs::remove_file(draft).ok();
        }
    }
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(fs_err::remove_dir_all(path)?),
        Ok(_) => Ok(fs_err::remove_file(path)?),
        Err(_) => Ok(()),
    }
}

/// A name beside `path` that nothing has yet. Ansible passes over names that end in `.bak`.
pub fn backup_path(path: &Path) -> PathBuf {
    let numbered = |number: u32| if number == 1 { ".bak".into() } else { format!(".{number}.bak") };
    let candidates = (1..).map(|number| PathBuf::from(format!("{}{}", path.display(), numbered(number))));
    candidates.into_iter().find(|candidate| !candidate.exists()).expect("some number is free")
}

/// A folder's entries in order; none if it doesn't exist.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Resolves `.` and `..` without asking the file system, as the path may not exist yet.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

/// The same, as the kernel would: `..` after a link leads to the parent of the link's target.
pub fn reached(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |so_far, component| {
        let is_left = component == Component::ParentDir && so_far.is_symlink();
        let from = if is_left { so_far.canonicalize().unwrap_or(so_far) } else { so_far };
        tidy(&from.join(component))
    })
}

pub fn relative(path: &Path, base: &Path) -> String {
    match pathdiff::diff_paths(path, base) {
        Some(relative) if relative.as_os_str().is_empty() => ".".into(),
        relative => relative.as_deref().unwrap_or(path).display().to_string(),
    }
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

pub fn digest_of(value: &impl serde::Serialize) -> String {
    digest(serde_json::to_vec(value).expect("plain data"))
}

/// Stands in for the content of what is too large to read on every run.
pub fn stamp(path: &Path) -> String {
    let found = path.metadata().map(|found| (found.len(), found.modified().ok()));
    format!("{} {:?}", path.display(), found.ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_clears_what_a_killed_one_left_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let [killed, at_work, users] = [".hosts.yml.a.baobab-draft", ".hosts.yml.b.baobab-draft", ".hosts.yml.backup"]
            .map(|name| folder.path().join(name));
        let [_, held, _] = [&killed, &at_work, &users].map(|path| File::create(path).unwrap());
        held.lock().unwrap();
        let file = folder.path().join("hosts.yml");
        write_private(&file, "all:").unwrap();
        assert_eq!(fs_err::read_to_string(&file).unwrap(), "all:");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(entries(folder.path()), [at_work, users, file]);
    }
}
