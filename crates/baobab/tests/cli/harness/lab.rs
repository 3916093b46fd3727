//! The lab's folder and its surroundings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::namespace::Namespace;
use super::{Call, Run, repository};

const BAOBAB: &str = env!("CARGO_BIN_EXE_baobab");

/// Paths are relative to the root. `../NAME` is outside the lab, and still goes with it.
pub struct Lab {
    pub root: PathBuf,
    pub home: PathBuf,
    pub(super) env: BTreeMap<String, OsString>,
    pub(super) namespace: Namespace,
    last_words: Vec<String>,
    _folder: tempfile::TempDir,
}

impl Lab {
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("baobab-test.").tempdir().unwrap();
        let [root, home] = ["lab", "home"].map(|name| folder.path().canonicalize().unwrap().join(name));
        [&root, &home].into_iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
        let (built, tools) = (Path::new(BAOBAB).parent().unwrap(), repository().join(".tools/bin"));
        let path =
            format!("{}:{}:{}:/usr/sbin:/sbin", built.display(), tools.display(), std::env::var("PATH").unwrap());
        let user =
            nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().map_or("nobody".into(), |user| user.name);
        let env = [
            ("PATH", &*path),
            ("HOME", home.to_str().unwrap()),
            ("USER", &user),
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm"),
            ("CHECKPOINT_DISABLE", "1"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let lab = Self { namespace: Namespace::new(&path), root, home, env, last_words: Vec::new(), _folder: folder };
        lab.write(
            "../home/.gitconfig",
            "[user]\nname = test\nemail = test@lab.example\n[init]\ndefaultBranch = main\n",
        );
        lab
    }

    /// This repository's own lab, without what git ignores.
    pub fn repository() -> Self {
        let lab = Self::empty();
        for part in [".gitignore", "baobab.yml", "environments", "playbooks", "terraform"] {
            lab.copy_in(&repository().join(part), part);
        }
        lab
    }

    /// Copies a file or a folder, without what a `.gitignore` at or above it names.
    pub fn copy_in(&self, from: &Path, to: &str) {
        let mut walk = ignore::WalkBuilder::new(from);
        let walk = walk.hidden(false).require_git(false).git_global(false).build().map(Result::unwrap);
        let files: Vec<PathBuf> = walk.map(|entry| entry.into_path()).filter(|path| path.is_file()).collect();
        for file in files {
            let target: PathBuf = self.path(to).join(file.strip_prefix(from).unwrap()).components().collect();
            std::fs::create_dir_all(target.parent().unwrap()).unwrap();
            std::fs::copy(file, target).unwrap();
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        match std::fs::read_to_string(self.path(path)) {
            Ok(text) => text,
            Err(error) => panic!("can't read {path}: {error}"),
        }
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), contents).unwrap();
        self
    }

    pub fn append(&self, path: &str, text: &str) -> &Self {
        self.write(path, std::fs::read_to_string(self.path(path)).unwrap_or_default() + text)
    }

    /// Replaces the first `old`, which must be there.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(old), "{path} lacks {old:?}:\n{text}");
        self.write(path, text.replacen(old, new, 1))
    }

    /// Puts these lines in the place of a shipped root's hosts.
    pub fn set_hosts(&self, path: &str, lines: &str) -> &Self {
        let text = self.read(path);
        let (before, rest) = text.split_once("vms = {\n").unwrap();
        self.write(path, format!("{before}vms = {{\n    {lines}\n  }}\n{}", rest.split_once("\n  }\n").unwrap().1))
    }

    /// Writes an executable `sh` script.
    pub fn script(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(self.path(path), std::fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    #[track_caller]
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.path(path);
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }.unwrap();
        self
    }

    /// Commits everything, making the repository first if need be.
    pub fn commit(&self) -> &Self {
        self.sh("git init -q && git add -A && git commit -qm change").ok();
        self
    }

    /// Sets a variable for everything that is run from now on.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().into());
    }

    /// Makes an address this namespace's own, for a server to listen on.
    pub fn add_address(&self, address: &str) {
        self.namespace.add_address(address);
    }

    /// A shell command to run when the lab is dropped, also after a panic.
    pub fn finally(&mut self, script: &str) {
        self.last_words.push(script.into());
    }

    /// Any program, split into words as a shell would but with no expansion.
    pub fn program(&self, line: &str) -> Call<'_> {
        Call::new(self, shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}")))
    }

    /// A script that may mount, in a namespace of its own.
    pub fn with_own_mounts(&self, script: &str) -> Call<'_> {
        let user = if nix::unistd::geteuid().is_root() { "" } else { "--user --map-current-user --keep-caps" };
        self.program(&format!("unshare {user} --mount sh -c")).arg(script)
    }

    /// baobab with these arguments, not yet started.
    pub fn call(&self, args: &str) -> Call<'_> {
        self.program(&format!("baobab {args}"))
    }

    #[track_caller]
    pub fn baobab(&self, args: &str) -> Run {
        self.call(args).run()
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Run {
        self.baobab(&format!("--json {args}"))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Run {
        self.program("sh -c").arg(script).run()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for script in &self.last_words {
            self.sh(script);
        }
    }
}
