//! How the repository's own Makefiles, task files, scripts and CI jobs call the tools. Nothing is run.
//!
//! Their languages differ, but a call is a line of shell in each. A variable is filled in where the file gives it a
//! plain value, and is otherwise [`ANY`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::naming::{Name, Whose};
use super::repository::{Repository, folder_of, is_yaml, stem, text};
use crate::files;

pub const ANY: &str = "*";
/// Values that double in each line would otherwise fill the memory.
const MAX_VALUE: usize = 1000;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:(?:export|local|readonly)\s+)?([A-Za-z_]\w*)\s*(?:[:?]?=|:\s)\s*(.*)$"));
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$?\{\{([^{}]*)\}\}|\$\(([^()]*)\)|\$\{([^{}]*)\}|\$(\w+|[@*])"));
static NAMES_ENVIRONMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(\w+_)?(env|environment|site|stage|workspace)(_name)?$"));
static PROGRAM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[\s"'@/(])(ansible-playbook|ansible-galaxy|terraform|tofu|terragrunt)\s(.*)"#));
static CHANGE_OF_FOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s"'@(])(?:cd|pushd)\s+["']?([^\s"']+)"#));
static PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[-@\s]*(?:echo|printf|log\w*|info|warn|die|name|desc|description|summary)\b"));

#[derive(Debug)]
pub struct Call {
    /// As `file:line`.
    pub place: String,
    pub program: String,
    pub words: Vec<String>,
    /// Where it changes to first, as written.
    pub dir: Option<String>,
    script_dir: PathBuf,
}

pub fn calls(repo: &Repository) -> Vec<Call> {
    let scripts = repo.files.iter().filter(|path| repo.aside(path).is_none() && is_script(repo, path));
    scripts.flat_map(|path| read(&text(path), &repo.show(path), folder_of(path), is_shell(path))).collect()
}

fn is_shell(path: &Path) -> bool {
    let has_shebang = || text(path).lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"));
    path.extension().map_or_else(has_shebang, |end| end == "sh" || end == "bash")
}

fn is_script(repo: &Repository, path: &Path) -> bool {
    const NAMES: [&str; 6] = ["makefile", "gnumakefile", "justfile", "taskfile", "jenkinsfile", "mise"];
    let name = files::name_of(path).to_lowercase();
    NAMES.contains(&stem(Path::new(name.trim_start_matches('.'))))
        || [".mk", ".just"].iter().any(|end| name.ends_with(end))
        || (is_yaml(path) && repo.show(path).starts_with('.'))
        || is_shell(path)
}

/// Lines with their numbers, each joined with those that continue it.
fn whole_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut continues): (Vec<(usize, String)>, bool) = (Vec::new(), false);
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        // A folded YAML text continues with no backslash.
        let is_flag = line.starts_with('-') && !line.starts_with("- ") && !line.starts_with("---");
        match lines.last_mut() {
            Some((_, last)) if continues || is_flag => *last += &format!(" {}", line.trim_end_matches('\\')),
            _ => lines.push((number, line.trim_end_matches('\\').into())),
        }
        continues = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.starts_with('#'));
    lines
}

fn expand(line: &str, variables: &BTreeMap<String, String>) -> String {
    let value = |found: &Captures<'_>| {
        let inner = found.iter().skip(1).flatten().next().map_or("", |inner| inner.as_str()).trim();
        let (name, default) = inner.split_once(":-").unwrap_or((inner, ANY));
        let name = name.trim_start_matches("env.").trim_start_matches('.');
        match variables.get(name) {
            _ if NAMES_ENVIRONMENT.is_match(name) => ANY.to_string(),
            Some(value) => value.clone(),
            None => default.to_string(),
        }
    };
    // The innermost go first.
    (0..3).fold(line.into(), |line: String, _| REFERENCE.replace_all(&line, value).into_owned())
}

/// In a shell script a `cd` lasts, and elsewhere it ends with its line.
fn read(text: &str, shown: &str, script_dir: &Path, cd_lasts: bool) -> Vec<Call> {
    let (mut variables, mut dir, mut calls) = (BTreeMap::new(), None, Vec::new());
    for (number, line) in whole_lines(text) {
        let line = expand(&line, &variables);
        if let Some((_, [name, value])) = ASSIGNMENT.captures(&line).map(|found| found.extract()) {
            let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
            variables.insert(name.into(), if value.len() > MAX_VALUE { ANY.into() } else { value.into() });
        }
        dir = dir.filter(|_| cd_lasts);
        for command in line.split(['&', '|', ';']).filter(|command| !PROSE.is_match(command)) {
            if let Some(found) = CHANGE_OF_FOLDER.captures(command) {
                dir = Some(found[1].to_string());
            }
            let Some((_, [program, rest])) = PROGRAM.captures(command).map(|found| found.extract()) else { continue };
            let unquoted = || shlex::split(rest.trim_end().trim_end_matches(',').strip_suffix(['"', '\''])?);
            let Some(words) = shlex::split(rest).or_else(unquoted) else { continue };
            let place = format!("{shown}:{number}");
            let mut call = Call { place, program: program.into(), words, dir: None, script_dir: script_dir.into() };
            call.dir = call.values(&["-chdir"]).first().map(ToString::to_string).or(dir.clone());
            calls.push(call);
        }
    }
    calls
}

impl Call {
    /// Whether it is Terraform's, with one of these subcommands.
    pub fn is_terraform(&self, subcommands: &[&str]) -> bool {
        let subcommand = self.words.iter().find(|word| !word.starts_with('-'));
        !self.program.starts_with("ansible") && subcommand.is_some_and(|word| subcommands.contains(&word.as_str()))
    }

    /// A call that only checks or lists may well be given a stand-in for the inventory.
    pub fn runs_a_playbook(&self) -> bool {
        let only_looks = |word: &String| word == "--syntax-check" || word.starts_with("--list-");
        self.program == "ansible-playbook" && !self.words.iter().any(only_looks)
    }

    /// Neither its script's name nor its words name another environment.
    pub fn may_be_for(&self, env: &Name) -> bool {
        let text = format!("{} {} {}", self.place, self.dir.as_deref().unwrap_or_default(), self.words.join(" "));
        !matches!(env.named_in(&text), Whose::Other(_))
    }

    /// What follows each use of these flags, after a space or an `=`.
    pub fn values(&self, flags: &[&str]) -> Vec<&str> {
        let value = |(at, word): (usize, &'_ String)| match word.split_once('=') {
            _ if flags.contains(&word.as_str()) => self.words.get(at + 1).map(String::as_str),
            Some((flag, _)) if flags.contains(&flag) => Some(&self.words[at][flag.len() + 1..]),
            _ => None,
        };
        self.words.iter().enumerate().filter_map(value).collect()
    }

    /// The file that its output is sent to.
    pub fn saved_to(&self) -> Option<&str> {
        let joined = self.words.iter().find_map(|word| word.strip_prefix('>').filter(|file| !file.is_empty()));
        self.values(&[">"]).pop().or(joined)
    }

    /// The folder that it changes to, if that can be told.
    pub fn folder(&self, repo: &Repository, env: &Name) -> Option<PathBuf> {
        let dir = filled(self.dir.as_deref()?, env)?;
        let there = [&self.script_dir, &repo.root].map(|base| files::tidy(&base.join(&dir)));
        there.into_iter().find(|path| path.is_dir()).or_else(|| repo.ending_in(&without_parents(&dir)))
    }

    pub fn is_in(&self, folder: &Path) -> bool {
        self.script_dir == folder
    }

    /// The path in the repository that a word stands for, which may be yet to be made. `likely` is where such a
    /// call would run.
    pub fn path(&self, repo: &Repository, env: &Name, word: &str, likely: &Path) -> Option<PathBuf> {
        let written = filled(word, env)?;
        let usual = [self.script_dir.clone(), likely.into(), repo.root.clone()];
        let paths = self.folder(repo, env).into_iter().chain(usual).map(|base| files::tidy(&base.join(&written)));
        let paths: Vec<PathBuf> = paths.filter(|path| path.starts_with(&repo.root)).collect();
        let is_plain = env.is_found || !word.trim_start_matches("*/").contains(ANY);
        let to_be_made = || paths.iter().find(|path| is_plain && folder_of(path).is_dir()).cloned();
        let there = paths.iter().find(|path| path.exists()).cloned();
        there.or_else(|| repo.ending_in(&without_parents(&written))).or_else(to_be_made)
    }
}

/// An unknown start is taken for some folder of the repository, and any other unknown for the environment's name.
fn filled(word: &str, env: &Name) -> Option<PathBuf> {
    let rest = word.trim_start_matches("*/");
    (rest != ANY && !rest.is_empty() && !rest.starts_with('~')).then(|| rest.replace(ANY, &env.text).into())
}

fn without_parents(path: &Path) -> PathBuf {
    path.iter().skip_while(|part| *part == ".." || *part == ".").collect()
}

/// The values that every one of these calls has, each with the first one's place, and then the others.
pub fn agreed<'c, T: Clone + PartialEq>(
    calls: &[&'c Call],
    values: impl Fn(&'c Call) -> Vec<T>,
) -> [Vec<(T, &'c str)>; 2] {
    let (mut everywhere, mut somewhere) = (Vec::<(T, &str)>::new(), Vec::new());
    let each: Vec<Vec<T>> = calls.iter().map(|call| values(call)).collect();
    for (call, own) in calls.iter().zip(&each) {
        for value in own.iter().cloned() {
            let is_everywhere = each.iter().all(|other| other.contains(&value));
            let list = if is_everywhere { &mut everywhere } else { &mut somewhere };
            if !list.iter().any(|(known, _)| *known == value) {
                list.push((value, &call.place));
            }
        }
    }
    [everywhere, somewhere]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, cd_lasts: bool) -> String {
        let line = |call: &Call| format!("{}: {}", call.dir.as_deref().unwrap_or("."), call.words.join(" "));
        read(text, "x", Path::new("."), cd_lasts).iter().map(line).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn a_call_is_found_in_each_kind_of_file_with_its_variables_filled_in() {
        let table = [
            (
                "ENV ?= dev\nI := inv/$(ENV)\nup:\n\t@cd a && ansible-playbook -i $(I) \\\n\t  s.yml",
                "a: -i inv/* s.yml",
            ),
            ("i := \"h.ini\"\nup:\n  ansible-playbook -i {{ i }} s.yml", ".: -i h.ini s.yml"),
            ("vars:\n  D: tf\ncmds:\n  - tofu -chdir={{.D}} plan", "tf: -chdir=tf plan"),
            ("run: >\n  terraform apply\n  -var-file=${{ matrix.name }}.tfvars", ".: apply -var-file=*.tfvars"),
            ("run = \"ansible-playbook s.yml -e 'a=1 b=2'\"", ".: s.yml -e a=1 b=2"),
            ("cd a\nterraform plan # not -destroy", ".: plan"),
            ("# terraform plan\necho \"run terraform apply\"\n- name: terraform plan", ""),
        ];
        for (text, expected) in table {
            assert_eq!(found(text, false), expected, "{text}");
        }
        let script = "HERE=\"$(cd \"$(dirname \"$0\")\" && pwd)\"\ncd \"$HERE/a\"\nansible-playbook -i ${I:-h.ini} $1";
        assert_eq!(found(script, true), "*/a: -i h.ini *");
    }

    #[test]
    fn values_that_double_stay_small() {
        let text = format!("A=xx\n{}terraform plan", "A=$A$A\n".repeat(200));
        assert_eq!(found(&text, true), ".: plan");
    }
}
