//! `env new`: copies the files and folders that bear one environment's name to another's.
//!
//! Only paths and the zone are renamed inside the files. Elsewhere the name may mean something else, as in
//! `/dev/sda` or `var.env == "production"`, so those lines are listed for the user.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::review::{self, has_word, replace_word};
use super::{private, propose};
use crate::config::{Environment, ExtraVars, Lab, PlatformKind};
use crate::error::{Result, problem};
use crate::files;
use crate::names::{self, EnvName};
use crate::reporter::Reporter;
use crate::terraform::{Source, backend};

/// From the old environment's path to the new one's, both relative to the lab's root.
type Moves = BTreeMap<String, String>;

enum Content {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

#[derive(Default)]
struct Copies {
    files: BTreeMap<String, Content>,
    /// Files that the user has to make anew, and why.
    withheld: Vec<String>,
    /// Addresses and ids, by place.
    claims: Vec<String>,
    mentions: Vec<String>,
}

pub fn new_environment(lab: &Lab, name: &str, from: &str, reporter: &Reporter<'_>) -> Result<()> {
    let (name, old) = (EnvName::parse(name)?, lab.environment(from)?);
    if let Some(taken) = lab.names().iter().find(|known| known.eq_ignore_ascii_case(&name)) {
        return Err(problem(format!("there is an environment {taken} already")).hint("choose another name").into());
    }
    let moves = moves(&old, &name)?;
    if let Some(taken) = moves.values().find(|path| lab.root.join(path).symlink_metadata().is_ok()) {
        return Err(problem(format!("{taken} exists already")).hint("move it away, or choose another name").into());
    }
    let copies = gather(&old, &name, &moves)?;
    let new = write(lab, &copies).and_then(|()| lab.environment(&name)).inspect_err(|_| {
        moves.values().for_each(|path| drop(files::remove(&lab.root.join(path))));
    })?;

    for path in moves.values() {
        let count = copies.files.keys().filter(|file| Path::new(file).starts_with(path)).count();
        if count > 0 {
            reporter.changed(format!("wrote {path} ({})", names::count(count, "file")));
        }
    }
    let say = |message: String, lines: &[String], hint: &str| {
        if !lines.is_empty() {
            reporter.warn(problem(message).with(lines).hint(hint));
        }
    };
    say("these files were not copied".into(), &copies.withheld, &format!("make those that {name} needs"));
    say(
        format!("{name} needs addresses and ids other than {from}'s"),
        &copies.claims,
        "change those of its own hosts; a gateway or a resolver may stay",
    );
    say(format!("these lines still name {from}"), &copies.mentions, &format!("write {name} where it is meant"));
    say(format!("{name} would share these with {from}"), &shared(&old, &new), "give it its own in environment.yml");
    reporter.next(format!("baobab validate {name}"));
    Ok(())
}

/// Each of the environment's paths, cut after the first part that bears its name.
fn moves(old: &Environment, name: &str) -> Result<Moves> {
    let [general, own] = old.settings_files();
    let general = files::read_text(&general)?.unwrap_or_default();
    let stacks = old.stacks.iter().flat_map(|stack| stack.var_files.iter().chain([&stack.dir]));
    let extra_vars = old.extra_vars.iter().filter_map(|one| match one {
        ExtraVars::File(file) => Some(file),
        ExtraVars::Text(_) => None,
    });
    let ansible = old.sources.iter().chain(extra_vars).chain(&old.requirements).chain(old.playbooks.values().flatten());
    let paths = stacks.chain([&own, &old.inventory, &old.ansible_dir]).chain(ansible);
    let mut moves = Moves::new();
    for path in paths.chain(&old.vault_file).filter_map(|path| path.strip_prefix(&old.lab.root).ok()) {
        let Some(last) = path.iter().position(|part| has_word(&part.to_string_lossy(), &old.name)) else { continue };
        let top = path.iter().take(last + 1).collect::<PathBuf>().display().to_string();
        // What baobab.yml spells out is every environment's, whatever it is called.
        if own.parent() == Some(&old.lab.root.join(&top)) || review::mentions(&general, &top).is_empty() {
            moves.insert(top.clone(), replace_word(&top, &old.name, name));
        }
    }
    let own_folder = |name: &str| format!("environments/{name}");
    moves.insert(own_folder(&old.name), own_folder(name));
    Ok(moves)
}

fn gather(old: &Environment, name: &str, moves: &Moves) -> Result<Copies> {
    let root = &old.lab.root;
    let sources = old.stacks.iter().map(|stack| Source::of_folder(&stack.dir));
    let sensitive: Vec<String> =
        sources.flat_map(|source| source.secret_variables().cloned().collect::<Vec<_>>()).collect();
    let by_terraform: Vec<_> = old.stacks.iter().flat_map(|stack| propose::files_written_by(&stack.dir)).collect();
    let settings = format!("environments/{name}/environment.yml");
    let unignored = walk(root, moves, true)?;
    // Other files keep their names, since hosts, groups and Terraform's files go by them.
    let var_files = old.stacks.iter().flat_map(|stack| &stack.var_files).map(|file| files::relative(file, root));
    let var_files: Moves = var_files
        .filter(|file| moves.keys().any(|top| Path::new(file).starts_with(top)))
        .map(|file| (file.clone(), replace_word(&file, &old.name, name)))
        .collect();

    let mut copies = Copies::default();
    for path in walk(root, moves, false)? {
        let shown = files::relative(&path, root);
        let Some((top, new_top)) = moves.iter().find(|(top, _)| Path::new(&shown).starts_with(top)) else { continue };
        let target = var_files.get(&shown).cloned().unwrap_or_else(|| format!("{new_top}{}", &shown[top.len()..]));
        if path.is_symlink() {
            let link = fs_err::read_link(&path)?;
            // A link to a file that environments share stays one, unless it leads to what must not be shared.
            match private::reason(&link, &std::fs::read(&path).unwrap_or_default()) {
                None if unignored.contains(&path) => drop(copies.files.insert(target, Content::Link(link))),
                _ => copies.withheld.push(format!("{shown}  a link to a private file")),
            }
            continue;
        }
        let mut bytes = fs_err::read(&path)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let is_terraform = [".tf", ".tofu"].iter().any(|end| shown.ends_with(end));
        let is_prose = [".example", ".md"].iter().any(|end| shown.ends_with(end));
        let why = match private::reason(Path::new(&shown), &bytes) {
            Some(private::SECRET) if !old.ssh.generate || !is_key_of(old, &path) => Some("holds a secret".into()),
            Some(_) => continue,
            None if by_terraform.contains(&path) => continue,
            None if !unignored.contains(&path) => Some("git ignores it".into()),
            None if is_prose => None,
            None => review::secret_line(&text, is_terraform, &sensitive).map(|line| format!("line {line} is a secret")),
        };
        let text = if target == settings { renamed(&text, old, name, [&var_files, moves]) } else { text };
        // Hosts that are kept by hand may be in several environments.
        if files::name_of(&path) != "manual.yml" && (why.is_none() || shown.contains(".tfvars")) {
            let place = if why.is_none() { &target } else { &shown };
            copies.claims.extend(review::claims(&text).iter().map(|(line, what)| format!("{place}:{line}  {what}")));
        }
        if let Some(why) = why {
            copies.withheld.push(format!("{shown}  {why}"));
            continue;
        }
        // In a sandbox's files, that word is the platform's.
        if &*old.name != "sandbox" || old.platform.kind != PlatformKind::Sandbox {
            let mentions = review::mentions(&text, &old.name);
            copies.mentions.extend(mentions.iter().map(|(number, line)| format!("{target}:{number}  {line}")));
        }
        if target == settings {
            bytes = text.into();
        }
        copies.files.insert(target, Content::File { bytes, mode: fs_err::metadata(&path)?.permissions().mode() });
    }
    copies.files.entry(settings).or_insert(Content::File { bytes: b"---\n".into(), mode: 0o666 });
    Ok(copies)
}

fn is_key_of(env: &Environment, path: &Path) -> bool {
    env.ssh.key.as_ref().is_some_and(|key| key == path || *key == path.with_extension(""))
}

/// The files and links at or under the old paths: all of them, or those that git would not ignore.
fn walk(root: &Path, moves: &Moves, obey_gitignore: bool) -> Result<Vec<PathBuf>> {
    let tops: Vec<PathBuf> = moves.keys().map(|top| root.join(top)).collect();
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(obey_gitignore)
        .git_exclude(obey_gitignore)
        .git_global(obey_gitignore)
        .require_git(false)
        .sort_by_file_path(Ord::cmp)
        .filter_entry(move |entry| {
            let is_near = |top: &PathBuf| entry.path().starts_with(top) || top.starts_with(entry.path());
            ![".terraform", ".terragrunt-cache", ".git"].contains(&files::name_of(entry.path()))
                && tops.iter().any(is_near)
        })
        .build();
    let found: Vec<_> = walk.collect::<std::result::Result<_, _>>().map_err(|error| problem(error.to_string()))?;
    Ok(found.into_iter().map(ignore::DirEntry::into_path).filter(|path| path.is_symlink() || path.is_file()).collect())
}

fn renamed(settings: &str, old: &Environment, name: &str, paths: [&Moves; 2]) -> String {
    let zone = old.dns.as_ref().and_then(|dns| {
        let parent = dns.zone.strip_prefix(&format!("{}.", old.name)).filter(|parent| parent.contains('.'))?;
        Some((dns.zone.clone(), format!("{name}.{parent}")))
    });
    paths
        .into_iter()
        .flat_map(Moves::clone)
        .chain(zone)
        .fold(settings.into(), |text, (from, to)| replace_word(&text, &from, &to))
}

fn write(lab: &Lab, copies: &Copies) -> Result<()> {
    for (path, content) in &copies.files {
        let path = lab.root.join(path);
        match content {
            Content::File { bytes, mode } => files::write_with_mode(&path, bytes, mode & 0o777)?,
            Content::Link(target) => {
                path.parent().map(fs_err::create_dir_all).transpose()?;
                fs_err::os::unix::fs::symlink(target, &path)?;
            }
        }
    }
    Ok(())
}

fn shared(old: &Environment, new: &Environment) -> Vec<String> {
    let taken: Vec<String> = backend::all_of(old).iter().map(|(_, backend)| backend.place()).collect();
    let states = backend::all_of(new).into_iter().filter(|(_, backend)| taken.contains(&backend.place()));
    let mut shared: Vec<_> =
        states.map(|(stack, state)| format!("{}'s state  {}", stack.name, state.place())).collect();
    if let Some((zone, _)) = old.dns.as_ref().zip(new.dns.as_ref()).filter(|(old, new)| old.zone == new.zone) {
        shared.push(format!("the zone  {}", zone.zone));
    }
    for source in old.sources.iter().filter(|source| new.sources.contains(source)) {
        shared.push(format!("the inventory  {}", old.lab.show(source)));
    }
    shared
}
