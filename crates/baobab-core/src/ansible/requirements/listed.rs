//! The requirements files, read only as far as it takes to know when to install again.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::installs::digest_of_tree;
use crate::config::Environment;
use crate::error::{Result, gather, problem};
use crate::{files, yaml};

const LIMITS: yaml::Limits = yaml::Limits { depth: 32, expanded: 4 << 20, tags: false };
const MAX_BYTES: u64 = 256 << 10;
const ARCHIVES: [&str; 5] = [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"];

pub struct Listed {
    /// Those that list anything. ansible-galaxy takes an empty file for an error.
    pub files: Vec<PathBuf>,
    /// Of the files, and of the local files and folders that they name.
    pub digest: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Role,
    Collection,
}

impl Listed {
    pub fn read(env: &Environment) -> Result<Self> {
        let mut listed = Vec::new();
        for (file, digests) in env.requirements.iter().zip(gather(env.requirements.iter().map(|file| one(env, file)))?)
        {
            if !digests.is_empty() {
                listed.push((file.clone(), digests));
            }
        }
        let (files, digests): (_, Vec<_>) = listed.into_iter().unzip();
        Ok(Self { files, digest: files::digest_of(&digests) })
    }
}

/// The digests of what a file rests on; none if it lists nothing.
fn one(env: &Environment, file: &Path) -> Result<Vec<String>> {
    if !file.is_file() {
        let missing = problem(format!("the requirements file {} doesn't exist", env.lab.show(file)));
        let missing = missing.at(env.layers.place(&["ansible", "requirements"]));
        return Err(missing.hint("name a file, by its path from the lab's root").into());
    }
    let (text, entries) = parse(env, file)?;
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let mut digests = vec![files::digest(text)];
    for (kind, entry) in entries {
        let Some(written) = entry["include"].as_str().filter(|_| kind == Kind::Role) else {
            digests.extend(local_source(env, file, kind, &entry)?);
            continue;
        };
        // Ansible follows no include of an included file.
        let included = existing(env, file, written)?;
        let (text, entries) = parse(env, &included)?;
        digests.push(files::digest(text));
        for (kind, entry) in entries {
            digests.extend(local_source(env, &included, kind, &entry)?);
        }
    }
    Ok(digests)
}

fn parse(env: &Environment, file: &Path) -> Result<(String, Vec<(Kind, Value)>)> {
    let shown = env.lab.show(file);
    let wrong = |why: &str, line: Option<usize>| {
        let place = line.map_or(shown.clone(), |line| format!("{shown}:{line}"));
        problem(format!("{shown} is no requirements file: {why}")).at(place)
    };
    if fs_err::metadata(file)?.len() > MAX_BYTES {
        return Err(wrong("it is larger than the limit of 256 KiB", None).hint("check ansible.requirements").into());
    }
    let text = files::read_text(file)?.unwrap_or_default();
    let parsed = match yaml::runaway_brackets(&text) {
        Some(line) => Err(wrong("it is nested too deep", Some(line))),
        None => yaml::parse(&text, LIMITS).map_err(|fault| wrong(&fault.message, fault.line)),
    };
    let parsed = parsed.map_err(|wrong| wrong.hint("check the indentation and the quotes there"))?;
    let form = "write a list of roles, or a list under each of roles: and collections:";
    let entries = entries(parsed).map_err(|why| wrong(&why, None).hint(form))?;
    Ok((text, entries))
}

fn entries(parsed: Value) -> std::result::Result<Vec<(Kind, Value)>, String> {
    let lists = match parsed {
        Value::Object(lists) => lists.into_iter().collect(),
        roles => vec![("roles".to_string(), roles)],
    };
    let mut entries = Vec::new();
    for (key, list) in lists {
        let kind = match key.as_str() {
            "roles" => Kind::Role,
            "collections" => Kind::Collection,
            _ => return Err(format!("it has the key {key}")),
        };
        match list {
            Value::Null => {}
            Value::Array(items) if items.iter().all(|item| item.is_string() || item.is_object()) => {
                entries.extend(items.into_iter().map(|item| (kind, item)));
            }
            Value::Array(_) => return Err(format!("an entry of its {key} is empty, or is no name and no map")),
            _ => return Err(format!("its {key} are not a list")),
        }
    }
    Ok(entries)
}

/// The digest of the archive or folder on this machine that an entry names, if it names one. A git repository
/// counts as a remote source, wherever it is.
fn local_source(env: &Environment, file: &Path, kind: Kind, entry: &Value) -> Result<Option<String>> {
    let source = match (entry.as_str(), kind) {
        // `source,version,name`
        (Some(line), Kind::Role) => line.split(',').next(),
        (Some(name), Kind::Collection) => Some(name),
        (None, Kind::Role) => ["src", "name", "role"].iter().find_map(|key| entry[key].as_str()),
        (None, Kind::Collection) => ["source", "name"].iter().find_map(|key| entry[key].as_str()),
    };
    let Some(source) = source.filter(|_| entry["scm"].is_null() && entry["type"] != "git") else { return Ok(None) };
    let source = match source.strip_prefix("file://") {
        Some(path) => percent_encoding::percent_decode_str(path).decode_utf8_lossy(),
        None if source.contains("://") || source.starts_with("git+") || source.starts_with("git@") => return Ok(None),
        None => source.into(),
    };
    let is_path = ARCHIVES.iter().any(|end| source.ends_with(end))
        || ["file", "dir", "subdirs"].iter().any(|local| entry["type"] == *local);
    let path = if is_path { existing(env, file, &source)? } else { env.ansible_dir.join(&*source) };
    // A role's name may well be that of a folder, which Ansible doesn't look at.
    let is_used = path.is_file() || (kind == Kind::Collection && (is_path || source.contains('/')) && path.is_dir());
    is_used.then(|| digest_of_tree(&path)).transpose()
}

/// ansible-galaxy would take a path that leads nowhere for a name, and ask the network about it.
fn existing(env: &Environment, file: &Path, written: &str) -> Result<PathBuf> {
    let path = env.ansible_dir.join(written);
    if path.exists() {
        return Ok(path);
    }
    let rule = format!("a path starts from ansible.dir, which is {}", env.lab.show(&env.ansible_dir));
    let hint = match [file.with_file_name("").join(written), env.lab.path(written)].iter().find(|meant| meant.exists())
    {
        Some(meant) => format!("{rule}, so write {}", files::relative(&files::tidy(meant), &env.ansible_dir)),
        None => rule,
    };
    Err(problem(format!("{} names {written}, which doesn't exist", env.lab.show(file))).hint(hint).into())
}
