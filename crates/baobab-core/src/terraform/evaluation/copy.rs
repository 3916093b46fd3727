//! The files of a root and its local modules, with nothing left that needs a provider or a state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use hcl::edit::Span;
use hcl::edit::structure::{Block, Body};

use super::machines;
use super::references::{self, Scope};
use crate::config::Lab;
use crate::error::problem;
use crate::event::Problem;
use crate::files;
use crate::machine::proxmox::MACHINES;
use crate::terraform::source::files_in;
use crate::terraform::tool::Dialect;

/// Its paths are the originals' without their first slash, so that modules' sources and `path.module` stay true.
pub struct Copied {
    pub root: PathBuf,
    pub files: BTreeMap<PathBuf, String>,
}

struct Parsed {
    path: PathBuf,
    text: String,
    body: Body,
}

/// `unknown` are those of the root's variables whose values can't be had.
pub fn of(lab: &Lab, root: &Path, dialect: Dialect, unknown: &BTreeSet<&str>) -> Result<Copied, Problem> {
    let inner = |path: &Path| path.components().skip(1).collect::<PathBuf>();
    let mut copied = Copied { root: inner(root), files: BTreeMap::new() };
    // Each folder as it is named, and as the kernel finds it.
    let (mut left, mut seen) = (vec![(root.to_path_buf(), root.to_path_buf())], BTreeSet::new());
    while let Some((named, real)) = left.pop() {
        if named.components().any(|part| part == Component::ParentDir) || !real.is_dir() {
            return Err(problem(format!("there is no module in {}", lab.show(&real))));
        }
        if !seen.insert(named.clone()) {
            continue;
        }
        let parsed =
            files_in(&real, dialect).into_iter().map(|path| parse(lab, path)).collect::<Result<Vec<_>, _>>()?;
        let blocks = || parsed.iter().flat_map(|file| file.body.blocks());
        let mut gone: BTreeSet<String> = blocks().filter(|block| is_unknowable(block)).map(address).collect();
        gone.extend(unknown.iter().filter(|_| named == root).map(|name| format!("var.{name}")));
        let sources = blocks().filter_map(local_source);
        left.extend(sources.map(|source| (files::tidy(&named.join(source)), files::reached(&real.join(source)))));

        let scope = Scope { gone, root };
        for file in &parsed {
            let uncopied = || problem(format!("{} can't be worked out without its providers", lab.show(&file.path)));
            let text = rewrite(file, &scope).ok_or_else(uncopied)?;
            copied.files.insert(inner(&named).join(files::name_of(&file.path)), text);
        }
    }
    Ok(copied)
}

fn parse(lab: &Lab, path: PathBuf) -> Result<Parsed, Problem> {
    let unread = || problem(format!("baobab can't read {} as plain HCL", lab.show(&path)));
    let text = files::read_text(&path).ok().flatten().filter(|_| !files::name_of(&path).ends_with(".json"));
    let text = text.ok_or_else(unread)?;
    let body = text.parse().map_err(|_| unread())?;
    Ok(Parsed { path, text, body })
}

/// As expressions refer to it.
fn address(block: &Block) -> String {
    let kind = match block.ident.as_str() {
        "resource" => None,
        "variable" => Some("var"),
        other => Some(other),
    };
    kind.into_iter().chain(block.labels.iter().map(|label| label.as_str())).collect::<Vec<_>>().join(".")
}

fn local_source(block: &Block) -> Option<&str> {
    let source = block.body.get_attribute("source").filter(|_| block.has_ident("module"))?.value.as_str()?;
    (source.starts_with("./") || source.starts_with("../")).then_some(source)
}

fn is_unknowable(block: &Block) -> bool {
    match block.ident.as_str() {
        "resource" | "data" | "ephemeral" => true,
        "module" => block.body.has_attribute("source") && local_source(block).is_none(),
        _ => false,
    }
}

fn rewrite(file: &Parsed, scope: &Scope<'_>) -> Option<String> {
    let text = references::replaced(&file.text, &file.body, scope)?;
    let is_override =
        file.path.file_stem()?.to_str().is_some_and(|stem| stem == "override" || stem.ends_with("_override"));
    let mut kept = String::new();
    for block in text.parse::<Body>().ok()?.blocks() {
        let is_machine = block.labels.first().is_some_and(|kind| MACHINES.contains(&kind.as_str()));
        kept += &match block.ident.as_str() {
            // Terraform would put it in the place of all of the machine's arguments, and not of those that it names.
            "resource" if is_machine && is_override => return None,
            "resource" if is_machine => machines::stand_in(block, &text)?,
            _ if scope.gone.contains(&address(block)) => continue,
            "locals" => without(block, &text, &[])?,
            "variable" => without(block, &text, &["ephemeral"])?,
            "output" => without(block, &text, &["depends_on", "ephemeral"])?,
            "module" => without(block, &text, &["depends_on", "providers"])?,
            _ => continue,
        };
        kept += "\n";
    }
    Some(kept)
}

/// A block's text, less some of its attributes.
fn without(block: &Block, text: &str, keys: &[&str]) -> Option<String> {
    let (whole, mut kept) = (block.span()?, String::new());
    let mut done = whole.start;
    for attribute in block.body.attributes().filter(|attribute| keys.contains(&attribute.key.as_str())) {
        kept += &text[done..attribute.span()?.start];
        done = attribute.span()?.end;
    }
    Some(kept + &text[done..whole.end])
}
