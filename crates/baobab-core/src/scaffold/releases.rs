//! The lab as each released `init` wrote it, and as this one does. `build.rs` embeds both.

use std::collections::BTreeMap;

use diffy::patch_set::{FileMode, FileOperation, ParseOptions, PatchSet};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct File {
    pub text: String,
    pub executable: bool,
}

/// A lab's files by their paths.
pub type Release = BTreeMap<String, File>;

struct Embedded {
    path: &'static str,
    executable: bool,
    text: &'static str,
}

const FILES: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/lab.rs"));
const README: Embedded = Embedded { path: "README.md", executable: false, text: include_str!("starter.md") };
/// The rest of `.gitignore`, from this line on, is of no use to a lab.
const DEVELOPMENT: &str = "\n# Building and testing baobab";

/// Each turns a release into the next. `scripts/record-release` writes them.
const PATCHES: &[&str] = include!(concat!(env!("OUT_DIR"), "/releases.rs"));
/// The number of the release that this program writes. The first is 1.
pub const NEWEST: usize = PATCHES.len();

/// What `init` writes.
pub fn shipped() -> Release {
    let file = |file: &Embedded| {
        let text = match file.text.split_once(DEVELOPMENT) {
            Some((labs, _)) if file.path == ".gitignore" => labs,
            _ => file.text,
        };
        (file.path.to_string(), File { text: text.into(), executable: file.executable })
    };
    FILES.iter().chain([&README]).map(file).collect()
}

/// By number. Release 0 is empty, and stands for the time before a file was shipped.
pub fn all() -> Vec<Release> {
    let mut all = recorded(NEWEST - 1);
    all.push(shipped());
    all
}

fn recorded(last: usize) -> Vec<Release> {
    let mut all = vec![Release::new()];
    for (earlier, patch) in PATCHES[..last].iter().enumerate() {
        all.push(patched(all[earlier].clone(), patch).expect("a test applies every release"));
    }
    all
}

fn patched(mut release: Release, patches: &str) -> Option<Release> {
    for patch in PatchSet::parse(patches, ParseOptions::gitdiff()) {
        let patch = patch.ok()?;
        match patch.operation().strip_prefix(1) {
            FileOperation::Delete(path) => drop(release.remove(&*path)?),
            FileOperation::Create(path) | FileOperation::Modify { modified: path, .. } => {
                let file = release.entry(path.into()).or_default();
                file.text = diffy::apply(&file.text, patch.patch().as_text()?).ok()?;
                file.executable = patch.new_mode().map_or(file.executable, |mode| *mode == FileMode::Executable);
            }
            FileOperation::Rename { .. } | FileOperation::Copy { .. } => return None,
        }
    }
    Some(release)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_shipped_lab_is_the_newest_recorded_release() {
        let (recorded, shipped) = (recorded(NEWEST).remove(NEWEST), shipped());
        let paths = recorded.keys().chain(shipped.keys());
        let changed: BTreeSet<_> = paths.filter(|path| recorded.get(*path) != shipped.get(*path)).collect();
        let advice = "run `make release`, or `make release-again` if that release is not out yet";
        assert!(changed.is_empty(), "these files are not as release {NEWEST} has them; {advice}: {changed:#?}");
    }

    /// Labs record a release by its number, so what is out must never change.
    #[test]
    fn the_releases_that_recorded_no_number_stay_as_they_were() {
        let digests: Vec<String> = PATCHES[..2].iter().map(crate::files::digest).collect();
        assert_eq!(digests, ["5f6a61e2891f8e47e092ab6f37ce2acd", "22abe9faf4c7c8840ca6a579f7e40e31"]);
    }

    #[test]
    fn a_patch_makes_changes_and_removes_files_and_sets_their_modes() {
        let file = |text: &str, executable| File { text: text.into(), executable };
        let before = Release::from([("gone".into(), file("a\n", false)), ("run".into(), file("b\n", false))]);
        let patch = "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n\
                     diff --git a/gone b/gone\ndeleted file mode 100644\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n\
                     diff --git a/run b/run\nold mode 100644\nnew mode 100755\n";
        let after = Release::from([("empty".into(), file("", false)), ("run".into(), file("b\n", true))]);
        assert_eq!(patched(before, patch), Some(after));
    }
}
