//! Files that look like settings and would be passed over. Each is refused, since it may say `protected`.

use std::path::{Path, PathBuf};

use super::Lab;
use crate::error::problem;
use crate::event::Problem;
use crate::files;

/// The entries of a folder that have one of these names, in whatever case.
fn named(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let is_named = |path: &PathBuf| names.iter().any(|name| name.eq_ignore_ascii_case(files::name_of(path)));
    files::entries(folder).into_iter().filter(is_named).collect()
}

/// What in a folder may be meant as `baobab.yml`.
pub fn like_general(folder: &Path) -> Vec<PathBuf> {
    named(folder, &["baobab.yml", "baobab.yaml"])
}

/// What in an environment's folder may be meant as its `environment.yml`.
pub fn like_own(folder: &Path) -> Vec<PathBuf> {
    named(folder, &["environment.yml", "environment.yaml"])
}

pub fn of_environment(lab: &Lab, env: &str) -> Vec<Problem> {
    let (general, own) = (lab.root.join("baobab.yml"), lab.root.join("environments").join(env).join("environment.yml"));
    let folders = named(&lab.root, &["environments"]).into_iter().flat_map(|parent| named(&parent, &[env]));
    // Two environments may differ in case alone, each with its own settings.
    let is_anothers = |folder: &PathBuf| own.exists() && files::name_of(folder) != env;
    let folders = folders.filter(|folder| !is_anothers(folder));
    let in_folders = folders.flat_map(|folder| [like_own(&folder), like_general(&folder)].concat());
    let generals = like_general(&lab.root).into_iter().map(|path| (path, &general));
    let candidates = generals.chain(in_folders.chain(misplaced(lab, env)).map(|path| (path, &own)));
    candidates.filter_map(|(path, proper)| judge(lab, &path, proper)).collect()
}

/// Other tools use these names and places too, so such a file counts only if it speaks of protection.
fn misplaced(lab: &Lab, env: &str) -> Vec<PathBuf> {
    let (own, root) = (lab.root.join("environments").join(env), lab.root.join("terraform/environments").join(env));
    let places = [
        (own, &["environments", "env", "settings", "config"][..]),
        (root, &["environment", "baobab"]),
        (lab.root.join("environments"), &[env]),
        (lab.root.clone(), &[".baobab"]),
    ];
    let paths = places.iter().flat_map(|(folder, stems)| {
        stems.iter().flat_map(|stem| named(folder, &[&format!("{stem}.yml"), &format!("{stem}.yaml")]))
    });
    let protects = |path: &PathBuf| {
        files::read_text(path)
            .ok()
            .flatten()
            .is_some_and(|text| text.lines().any(|line| line.starts_with("protected:")))
    };
    paths.filter(protects).collect()
}

fn judge(lab: &Lab, path: &Path, proper: &Path) -> Option<Problem> {
    let (shown, wanted) = (lab.show(path), lab.show(proper));
    let Ok(real) = path.canonicalize() else {
        return Some(problem(format!("{shown} is a link that leads nowhere")).hint("mend the link, or remove it"));
    };
    let hint = match proper.canonicalize() {
        Ok(read) if read == real => return None,
        Ok(_) => format!("move what it says to {wanted}, then remove it"),
        Err(_) => format!("rename it to {wanted}"),
    };
    Some(problem(format!("{shown} would not be read as settings")).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusals(paths: &[&str]) -> String {
        let folder = tempfile::tempdir().unwrap();
        fs_err::create_dir_all(folder.path().join("terraform/environments/prod")).unwrap();
        paths.iter().for_each(|path| files::write(&folder.path().join(path), "protected: true").unwrap());
        let loaded = Lab::find(folder.path()).unwrap().environment("prod");
        loaded.map_or_else(|error| error.to_string(), |env| format!("protected: {}", env.protected))
    }

    #[test]
    fn a_settings_file_under_a_name_that_is_not_read_is_refused() {
        let strays = [
            "baobab.yaml",
            "Baobab.yml",
            "environments/prod/environment.yaml",
            "environments/prod/Environment.YML",
            "environments/prod/baobab.yml",
            "environments/Prod/environment.yml",
            "Environments/prod/environment.yml",
            "environments/prod/env.yml",
            "environments/prod.yml",
            "terraform/environments/prod/environment.yml",
        ];
        for stray in strays {
            assert_eq!(refusals(&[stray]), format!("{stray} would not be read as settings"));
        }
        let own = "environments/prod/environment.yml";
        assert!(refusals(&[own, strays[2]]).starts_with(strays[2]));
        assert_eq!(refusals(&[own, "baobab.yml", "environment.yml"]), "protected: true");
    }
}
