//! Embeds this repository's lab, for `baobab init` to write, and the recorded releases, for `baobab upgrade`.

use std::error::Error;
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

#[path = "src/scaffold/private.rs"]
mod private;

const LAB: [&str; 8] = [
    ".gitignore",
    "baobab.schema.json",
    "baobab.yml",
    "environments",
    "playbooks",
    "scripts/requirements.txt",
    "scripts/setup",
    "terraform",
];
/// No run writes here, so these can be watched for new files. Elsewhere only the embedded files are.
const QUIET: [&str; 2] = ["playbooks", "terraform/modules"];

fn main() -> Result<(), Box<dyn Error>> {
    let repository = PathBuf::from(std::env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let is_wanted = |path: &std::path::Path| LAB.iter().any(|top| path.starts_with(top));
    let root = repository.clone();
    // Only the repository's own .gitignore counts, so that every machine builds the same program.
    let walk = ignore::WalkBuilder::new(&repository)
        .standard_filters(false)
        .git_ignore(true)
        .require_git(false)
        .sort_by_file_path(Ord::cmp)
        .filter_entry(move |entry| {
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            is_wanted(path) || LAB.iter().any(|top| std::path::Path::new(top).starts_with(path))
        })
        .build();

    let mut table = String::from("&[\n");
    for entry in walk {
        let path = entry?.into_path();
        let relative = path.strip_prefix(&repository)?;
        if path.is_file() && private::reason(relative, &std::fs::read(&path)?).is_none() {
            let executable = path.metadata()?.permissions().mode() & 0o100 != 0;
            writeln!(
                table,
                "Embedded {{ path: {relative:?}, executable: {executable}, text: include_str!({path:?}) }},"
            )?;
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    for top in LAB {
        std::fs::metadata(repository.join(top)).map_err(|error| format!("the lab's {top}: {error}"))?;
    }
    for folder in QUIET {
        println!("cargo::rerun-if-changed={}", repository.join(folder).display());
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("lab.rs"), table + "]")?;

    let releases = repository.join("crates/baobab-core/releases");
    println!("cargo::rerun-if-changed={}", releases.display());
    let patches = (1..).map(|number| releases.join(format!("{number}.patch"))).take_while(|patch| patch.is_file());
    let patches: Vec<String> = patches.map(|patch| format!("include_str!({patch:?})")).collect();
    Ok(std::fs::write(out.join("releases.rs"), format!("&[{}]", patches.join(", ")))?)
}
