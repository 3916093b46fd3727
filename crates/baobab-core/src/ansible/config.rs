//! The `ansible.cfg` that Ansible will read, for the few settings that must be known before it starts.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;

use crate::config::{Environment, Stage};
use crate::error::problem;
use crate::event::Problem;
use crate::files;

/// A setting's section, its key, and the variable that beats it.
#[derive(Clone, Copy)]
pub struct Setting(&'static str, &'static str, pub &'static str);

pub const ASK_PASS: Setting = Setting("defaults", "ask_pass", "ANSIBLE_ASK_PASS");
pub const ASK_BECOME_PASS: Setting = Setting("privilege_escalation", "become_ask_pass", "ANSIBLE_BECOME_ASK_PASS");
pub const ASK_VAULT_PASS: Setting = Setting("defaults", "ask_vault_pass", "ANSIBLE_ASK_VAULT_PASS");
pub const PASS_FILE: Setting = Setting("defaults", "connection_password_file", "ANSIBLE_CONNECTION_PASSWORD_FILE");
pub const BECOME_PASS_FILE: Setting = Setting("defaults", "become_password_file", "ANSIBLE_BECOME_PASSWORD_FILE");
pub const VAULT_PASS_FILE: Setting = Setting("defaults", "vault_password_file", "ANSIBLE_VAULT_PASSWORD_FILE");
pub const VAULT_IDS: Setting = Setting("defaults", "vault_identity_list", "ANSIBLE_VAULT_IDENTITY_LIST");
pub const VARS_PLUGINS: Setting = Setting("defaults", "vars_plugins_enabled", "ANSIBLE_VARS_ENABLED");
pub const SOPS_AGE_KEY_FILE: Setting = Setting("community.sops", "age_keyfile", "ANSIBLE_SOPS_AGE_KEYFILE");
pub const STDOUT_CALLBACK: Setting = Setting("defaults", "stdout_callback", "ANSIBLE_STDOUT_CALLBACK");
pub const UNPARSED_FAILS: Setting =
    Setting("inventory", "any_unparsed_is_failed", "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED");

pub struct Config {
    /// Where Ansible runs.
    dir: PathBuf,
    file: Option<PathBuf>,
    values: Ini,
}

fn is_world_writable(dir: &Path) -> bool {
    dir.metadata().is_ok_and(|found| found.permissions().mode() & 0o002 != 0)
}

fn is_readable(file: &Path) -> bool {
    std::fs::File::open(file).is_ok()
}

/// A path as Ansible reads one.
pub fn expand(written: &str, base: &Path) -> PathBuf {
    let variable = |name: &str| std::env::var(name).ok();
    let home = || variable("HOME");
    files::tidy(&base.join(&*shellexpand::full_with_context_no_errors(written, home, variable)))
}

fn named_by_variable(env: &Environment) -> Option<PathBuf> {
    let path = expand(&std::env::var("ANSIBLE_CONFIG").ok()?, &env.ansible_dir);
    Some(if path.is_dir() { path.join("ansible.cfg") } else { path })
}

impl Config {
    /// Ansible takes the first file that it can read, and merges none. It reports one that it can't parse.
    pub fn find(env: &Environment) -> Self {
        let dir = env.ansible_dir.clone();
        let here = (!is_world_writable(&dir)).then(|| dir.join("ansible.cfg"));
        let general = ["~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(|file| env.lab.path(file));
        let file = named_by_variable(env).into_iter().chain(here).chain(general).find(|file| is_readable(file));
        let mut values = Ini::new();
        values.set_multiline(true);
        values.set_inline_comment_symbols(Some(&[';']));
        if let Some(text) = file.as_deref().and_then(|file| files::read_text(file).ok().flatten()) {
            values.read(text).ok();
        }
        Self { dir, file, values }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    pub fn text(&self, Setting(section, key, variable): Setting) -> Option<String> {
        let value = std::env::var(variable).ok().or_else(|| self.values.get(section, key))?;
        Some(value.trim().trim_matches(['"', '\'']).to_string()).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, setting: Setting) -> bool {
        self.text(setting).is_some_and(|value| ["y", "yes", "on", "1", "true", "t"].contains(&&*value.to_lowercase()))
    }

    /// One from the file is relative to that file.
    pub fn path(&self, setting: Setting) -> Option<PathBuf> {
        let beside = self.file.as_deref().and_then(Path::parent).filter(|_| std::env::var_os(setting.2).is_none());
        let written = self.text(setting)?.replace("{{CWD}}", &self.dir.to_string_lossy());
        Some(expand(&written, beside.unwrap_or(&self.dir)))
    }

    /// Each `ansible.cfg` of the lab that one might expect to count and that doesn't, with the reason.
    pub fn passed_over(&self, env: &Environment) -> Vec<Problem> {
        let show = |path: &Path| env.lab.show(path);
        let instead = self.file.as_deref().map_or("it reads none".into(), |file| format!("it reads {}", show(file)));
        let passed =
            |file: &Path, why: String| problem(format!("Ansible passes over {}: {why}", show(file))).at(&instead);
        let is_used =
            |file: &Path| self.file.as_ref().is_some_and(|used| used.canonicalize().ok() == file.canonicalize().ok());
        let mut found = Vec::new();
        let named = named_by_variable(env);
        if let Some(named) = named.as_deref().filter(|named| !is_used(named)) {
            let hint = format!("a relative path counts from {}", show(&self.dir));
            found.push(passed(named, "ANSIBLE_CONFIG names it, and it can't be read".into()).hint(hint));
        }
        let here = self.dir.join("ansible.cfg");
        if here.exists() && !is_used(&here) {
            found.push(match () {
                () if named.as_deref().is_some_and(is_used) => {
                    passed(&here, "ANSIBLE_CONFIG names another".into()).hint("unset it, if that is not meant")
                }
                () if is_world_writable(&self.dir) => passed(&here, "its folder is world-writable".into())
                    .hint(format!("run `chmod o-w {}`, or name the file in ANSIBLE_CONFIG", show(&self.dir))),
                () => passed(&here, "it can't be read".into()).hint("check its owner and mode"),
            });
        }
        let has_own = here.exists() || self.file.as_ref().is_some_and(|file| file.starts_with(&env.lab.root));
        let site = env.playbooks[&Stage::Site].first().into_iter().flat_map(|site| site.ancestors().skip(1));
        let mut nearby = site.take_while(|dir| dir.starts_with(&env.lab.root));
        if let Some(dir) = nearby.find(|dir| !has_own && dir.join("ansible.cfg").exists()) {
            let why = format!(
                "it runs in {}",
                if self.dir == env.lab.root { "the lab's root".into() } else { show(&self.dir) }
            );
            found.push(passed(&dir.join("ansible.cfg"), why).hint(format!("set ansible.dir: {}", show(dir))));
        }
        found
    }
}
