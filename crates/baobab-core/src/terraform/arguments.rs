//! The user's own arguments for Terraform, read as Terraform would.

use std::path::{Path, PathBuf};

use super::backend::LOCATING;
use super::tool::Dialect;

const LOOKING: [&str; 17] = [
    "",
    "plan",
    "show",
    "output",
    "validate",
    "fmt",
    "graph",
    "console",
    "providers",
    "version",
    "get",
    "modules",
    "state list",
    "state show",
    "state pull",
    "workspace list",
    "workspace show",
];
/// As of 1.15. Its other subcommands refuse `-var-file`, where OpenTofu's all need it for the state's key.
const TERRAFORM_LOADS_ROOT: [&str; 13] = [
    "init",
    "get",
    "show",
    "validate",
    "graph",
    "modules",
    "apply",
    "taint",
    "state mv",
    "state rm",
    "state pull",
    "state push",
    "state replace-provider",
];
const STATE_FLAGS: [&str; 4] = ["state", "state-out", "backup", "backup-out"];

pub struct Arguments {
    pub words: Vec<String>,
    /// How many of them reach to the end of the subcommand.
    pub head: usize,
    pub subcommand: String,
}

impl Arguments {
    pub fn parse(typed: &[String]) -> Self {
        let (mut words, mut names) = (Vec::new(), Vec::new());
        let mut rest = typed.iter();
        // Terraform passes over an empty word before the subcommand, such as an unset, quoted variable.
        for word in rest.by_ref().filter(|word| !word.is_empty()) {
            words.push(word.clone());
            if !word.starts_with('-') || !names.is_empty() {
                names.push(if word == "env" && names.is_empty() { "workspace" } else { word });
                if !matches!(names[..], ["state" | "workspace"]) {
                    break;
                }
            }
        }
        let head = words.len();
        words.extend(rest.cloned());
        Self { words, head, subcommand: names.join(" ") }
    }

    fn is(&self, subcommands: &[&str]) -> bool {
        subcommands.contains(&self.subcommand.as_str())
    }

    /// Each of these flags with its value, which follows an `=` or is the next word.
    fn values<'a>(&'a self, flags: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.words.iter().enumerate().filter_map(|(index, word)| {
            let flag = word.strip_prefix('-')?.trim_start_matches('-');
            let pair = flag.split_once('=').or_else(|| Some((flag, self.words.get(index + 1)?.as_str())));
            pair.filter(|(name, _)| flags.contains(name))
        })
    }

    /// Anything not known to be harmless counts.
    pub fn changes_state(&self) -> bool {
        let moves = |word: &String| {
            ["migrate-state", "force-copy"].iter().any(|flag| word.trim_start_matches('-').starts_with(flag))
        };
        if self.is(&["init"]) { self.words.iter().any(moves) } else { !self.is(&LOOKING) }
    }

    pub fn applies(&self) -> bool {
        self.is(&["apply", "destroy"])
    }

    pub fn imports(&self) -> bool {
        self.is(&["import"])
    }

    /// It is of use on a state that can't be read.
    pub fn mends(&self) -> bool {
        self.is(&["init", "state push", "force-unlock"])
    }

    pub fn wants_init(&self) -> bool {
        !self.is(&["", "init", "fmt", "version"])
    }

    pub fn wants_variables(&self) -> bool {
        self.is(&["plan", "apply", "destroy", "refresh", "import", "console", "test"])
    }

    /// It would work on another root or workspace, or move the state to a place that the settings don't name.
    pub fn leaves_own_state(&self) -> bool {
        let locates = |(_, value): (&str, &str)| value.split_once('=').is_none_or(|(key, _)| LOCATING.contains(&key));
        self.words.iter().any(|word| word.starts_with("-chdir"))
            || self.is(&["workspace new", "workspace select"])
            || (self.changes_state() && self.values(&["backend-config"]).any(locates))
    }

    /// The last word, if it is a file and no flag's value.
    fn last_file(&self, root: &Path) -> Option<PathBuf> {
        let last = self.words[self.head..].last().filter(|last| !last.starts_with('-'))?;
        let flag = self.words[self.words.len() - 2].trim_start_matches('-');
        Some(root.join(last)).filter(|file| file.is_file() && flag != "var-file" && !STATE_FLAGS.contains(&flag))
    }

    pub fn plan_file(&self, root: &Path) -> Option<PathBuf> {
        self.last_file(root).filter(|_| self.is(&["apply"]))
    }

    /// The file that it would push whatever its serial. Without `-force`, Terraform must judge the serial as it is.
    pub fn forced_state(&self, root: &Path) -> Option<PathBuf> {
        let is_forced = self.words.iter().any(|word| ["-force", "--force", "-force=true"].contains(&word.as_str()));
        self.last_file(root).filter(|_| is_forced && self.is(&["state push"]))
    }

    /// It loads the root, and takes `-var-file` for that right after its name.
    pub(super) fn takes_early_variables(&self, dialect: Dialect) -> bool {
        match dialect {
            // What follows it is a subcommand of its own.
            _ if self.is(&["providers"]) => self.words[self.head..].iter().all(|word| word.starts_with('-')),
            Dialect::Terraform => self.is(&TERRAFORM_LOADS_ROOT),
            Dialect::OpenTofu => !self.is(&["", "fmt", "version", "login", "logout", "metadata", "state", "workspace"]),
        }
    }

    /// The files that it names as states.
    pub fn state_files(&self, root: &Path) -> Vec<PathBuf> {
        let pushed = self.last_file(root).filter(|_| self.is(&["state push"]));
        self.values(&STATE_FLAGS).map(|(_, file)| root.join(file)).chain(pushed).collect()
    }

    pub fn variables(&self) -> Vec<String> {
        self.values(&["var", "var-file"]).map(|(flag, value)| format!("-{flag}={value}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Arguments {
        Arguments::parse(&shlex::split(line).unwrap())
    }

    #[test]
    fn only_commands_known_to_look_leave_the_state_alone() {
        let changing = ["apply", "-no-color destroy", "'' destroy", "state '' rm x", "init -migrate-state", "novel"];
        for line in changing {
            assert!(parse(line).changes_state(), "{line}");
        }
        for line in ["plan -destroy", "state list", "'' state list", "init -upgrade", "-version", "output vms", "''"] {
            assert!(!parse(line).changes_state(), "{line}");
        }
    }

    #[test]
    fn variable_files_go_only_where_the_tool_takes_them() {
        let table = [
            ("state pull", true, true),
            ("providers", true, true),
            ("state list", false, true),
            ("output vms", false, true),
            ("force-unlock id", false, true),
            ("providers lock", false, false),
            ("fmt", false, false),
        ];
        for (line, terraform, opentofu) in table {
            let takes = |dialect| parse(line).takes_early_variables(dialect);
            assert_eq!((takes(Dialect::Terraform), takes(Dialect::OpenTofu)), (terraform, opentofu), "{line}");
        }
    }

    #[test]
    fn every_way_to_another_state_is_seen() {
        for line in ["-chdir=x plan", "env new a", "'' workspace select a", "init -force-copy -backend-config path=x"] {
            assert!(parse(line).leaves_own_state(), "{line}");
        }
        assert!(!parse("init -force-copy -backend-config=password=x").leaves_own_state());
        let files = parse("state mv -state=a --state-out b x y").state_files(Path::new("/root"));
        assert_eq!(files, [Path::new("/root/a"), Path::new("/root/b")]);
    }
}
