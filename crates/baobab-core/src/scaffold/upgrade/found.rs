//! What stands in the lab where an upgrade would read or write.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::parts::{Part, ROOTS};
use super::{beside, text};
use crate::config::Lab;
use crate::error::Result;
use crate::files;

#[derive(Debug, Clone, Default)]
pub struct Found {
    /// As it is saved.
    pub raw: String,
    /// Without a BOM and CRs.
    pub text: String,
    pub mode: u32,
    /// Why it can't be merged.
    pub fault: Option<&'static str>,
}

impl Found {
    pub fn of(raw: &str, mode: u32) -> Self {
        Self { raw: raw.into(), text: text::plain(raw), mode, fault: None }
    }

    pub fn digest(&self) -> String {
        files::digest(&self.text)
    }
}

/// By their paths in the lab.
pub type Files = BTreeMap<String, Found>;

#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub files: Files,
    /// The folders that may be roots.
    pub roots: BTreeSet<String>,
    /// For each path that a link diverts, whether or not a file is there: where in the lab it leads. None is outside.
    pub links: BTreeMap<String, Option<String>>,
}

impl Standing {
    pub fn read(lab: &Lab, shipped: &[Part]) -> Result<Self> {
        let mut standing = Self { roots: roots(lab), ..Self::default() };
        let mut paths = BTreeSet::new();
        for part in shipped {
            let places = if part.is_root { Vec::from_iter(&standing.roots) } else { vec![&part.place] };
            for place in places {
                let own = part.files.keys().map(|path| format!("{place}{}", &path[part.place.len()..]));
                paths.extend(own.flat_map(|path| [beside(&path), path]));
                let entries = files::entries(&lab.root.join(place)).into_iter().map(|path| lab.show(&path));
                paths.extend(entries.filter(|path| path.ends_with(".tf") && !path.contains("/.")));
            }
        }
        for path in paths {
            let (written, real) = (lab.root.join(&path), real_path(&lab.root.join(&path)));
            if real != written {
                standing.links.insert(path.clone(), real.starts_with(&lab.root).then(|| lab.show(&real)));
            }
            standing.files.extend(read(&written)?.map(|found| (path, found)));
        }
        Ok(standing)
    }
}

fn roots(lab: &Lab) -> BTreeSet<String> {
    let environments = lab.names().into_iter().filter_map(|name| lab.environment(&name).ok());
    let of_stacks = environments.flat_map(|env| env.stacks).map(|stack| stack.dir);
    let folders = files::entries(&lab.root.join(ROOTS)).into_iter().chain(of_stacks);
    let is_within = |folder: &PathBuf| folder.is_dir() && folder.starts_with(&lab.root) && *folder != lab.root;
    folders.filter(is_within).map(|folder| lab.show(&folder)).collect()
}

/// Where a write would go, also to a file that is not there yet.
fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    }
}

fn read(path: &Path) -> Result<Option<Found>> {
    // What stands in the way may be a link to nothing, or a file in the place of a folder.
    let nearest = path.ancestors().find(|above| above.symlink_metadata().is_ok());
    if nearest.is_some_and(|nearest| nearest != path && nearest.is_dir()) {
        return Ok(None);
    }
    if !path.is_file() {
        return Ok(Some(Found {
            fault: Some("something that is no plain file stands in its way"),
            ..Found::default()
        }));
    }
    let (bytes, mode) = (fs_err::read(path)?, fs_err::metadata(path)?.permissions().mode() & 0o777);
    let fault = std::str::from_utf8(&bytes).is_err().then_some("it is not UTF-8 text");
    Ok(Some(Found { fault, ..Found::of(&String::from_utf8_lossy(&bytes), mode) }))
}
