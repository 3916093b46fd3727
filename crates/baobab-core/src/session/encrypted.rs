//! The lab's files that sops has encrypted: each decrypted when a tool first needs it, at most once a run, and from
//! then on redacted.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Session;
use crate::ansible::config::{self, Config};
use crate::ansible::inputs::{self, Tree};
use crate::ansible::{StandIns, Survey};
use crate::config::{Environment, ExtraVars, Stack};
use crate::error::{Result, gather, problem};
use crate::event::Problem;
use crate::process::memory::MemoryFile;
use crate::sops::{self, Decrypted, Syntax};
use crate::{files, names, redact, terraform};

/// They would lead Terraform to another state than the one that is judged, or change what a command means.
const NOT_FROM_DOTENV: [&str; 3] = ["TF_WORKSPACE", "TF_DATA_DIR", "TF_CLI_ARGS"];
const COLLECTION: &str = "community.sops";

#[derive(Default)]
pub struct Encrypted {
    /// None for one that an offline session left shut.
    files: RefCell<BTreeMap<PathBuf, Option<Rc<Decrypted>>>>,
    /// Those of them that Ansible decrypts itself, whether or not baobab could.
    ansibles: RefCell<BTreeSet<PathBuf>>,
    has_searched: OnceCell<()>,
}

fn extra_vars_files(env: &Environment) -> impl Iterator<Item = PathBuf> {
    env.extra_vars.iter().filter_map(|each| if let ExtraVars::File(file) = each { Some(file.clone()) } else { None })
}

impl Session<'_> {
    async fn decrypt(
        &self,
        file: &Path,
        format: sops::Format,
        more: Option<(String, String)>,
    ) -> Result<Rc<Decrypted>> {
        if let Some(Some(known)) = self.encrypted.files.borrow().get(file) {
            return Ok(known.clone());
        }
        let mut variables = self.secrets.for_hooks(&self.env, &self.runner).await?;
        variables.extend(more);
        let decrypted = Rc::new(sops::decrypt(&self.env.lab, &self.runner, file, format, &variables).await?);
        let (redactor, shown) = (&mut self.reporter.redactor.borrow_mut(), self.env.lab.show(file));
        for (name, secret) in &decrypted.secrets {
            redactor.add_named(&format!("{name} of {shown}"), secret);
        }
        // It may be an expression, which Terraform refuses, quoting the line as it was typed.
        if decrypted.syntax == Syntax::Hcl && decrypted.secrets.iter().any(|(_, secret)| secret.contains("${")) {
            redactor.mask_only(redact::typos::values(&decrypted.text));
        }
        self.encrypted.files.borrow_mut().insert(file.into(), Some(decrypted.clone()));
        Ok(decrypted)
    }

    /// Those of `files` that are encrypted. One after the other, since sops may ask for a passphrase.
    async fn open(&self, files: impl IntoIterator<Item = PathBuf>) -> Result<BTreeMap<PathBuf, Option<Rc<Decrypted>>>> {
        let mut results = Vec::new();
        for file in files {
            let Some(format) = sops::format_of(&file) else { continue };
            if self.secrets.offline {
                self.encrypted.files.borrow_mut().insert(file.clone(), None);
                results.push(Ok((file, None)));
            } else {
                results.push(self.decrypt(&file, format, None).await.and_then(|decrypted| match &decrypted.fault {
                    Some(fault) => Err(fault.clone().into()),
                    None => Ok((file, Some(decrypted))),
                }));
            }
        }
        Ok(gather(results)?.into_iter().collect())
    }

    /// A stack's encrypted variable files, and the environment that the dotenv files among them give.
    pub(super) async fn decrypted_for(&self, stack: &Stack) -> Result<(terraform::Opened, BTreeMap<String, String>)> {
        let files = terraform::variable_files(stack);
        let (opened, mut variables) = (self.open(files.clone()).await?, BTreeMap::new());
        for file in &files {
            let decrypted = opened.get(file).and_then(Option::as_ref).filter(|found| found.syntax == Syntax::Dotenv);
            for (name, value) in decrypted.iter().flat_map(|decrypted| &decrypted.values) {
                if NOT_FROM_DOTENV.iter().any(|barred| name.starts_with(barred)) {
                    let barred = problem(format!("{} sets {name}, which baobab can't allow", self.env.lab.show(file)));
                    return Err(barred
                        .hint("take it out: it hides which state is meant, or what a command does")
                        .into());
                }
                variables.insert(name.clone(), value.as_str().unwrap_or_default().into());
            }
        }
        Ok((opened, variables))
    }

    /// What a stack's encrypted files have for a variable of Terraform's environment, such as the platform's token.
    pub(super) async fn decrypted_variable(&self, names: &[&str]) -> Result<Option<String>> {
        for stack in &self.env.stacks {
            let (opened, variables) = self.decrypted_for(stack).await?;
            let files = terraform::variable_files(stack);
            let in_files = |name: &str| {
                let mut strongest_first = files.iter().rev().filter_map(|file| opened.get(file)?.as_ref());
                strongest_first
                    .find_map(|file| file.values.get(name.strip_prefix("TF_VAR_")?)?.as_str().map(String::from))
            };
            if let Some(value) = names.iter().find_map(|name| in_files(name).or_else(|| variables.get(*name).cloned()))
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// What Ansible gets in the place of each encrypted file of extra variables.
    pub(super) async fn extra_vars(&self) -> Result<StandIns> {
        let stand_in = |(file, decrypted): (PathBuf, Option<Rc<Decrypted>>)| match decrypted {
            None => Ok((file, None)),
            Some(decrypted) if matches!(decrypted.syntax, Syntax::Json | Syntax::Yaml) => {
                Ok((file, Some(MemoryFile::for_children(&self.runner, decrypted.text.as_bytes())?)))
            }
            Some(decrypted) => {
                let (shown, syntax) = (self.env.lab.show(&file), decrypted.syntax.name());
                let wrong = problem(format!("{shown} holds {syntax}, and Ansible takes only YAML or JSON"));
                let place = self.env.layers.place(&["ansible", "extra_vars"]);
                Err(wrong.at(place).hint("if it is for Terraform, list it in a stack's var_files").into())
            }
        };
        let mut opened = self.secrets.or_miss(self.open(extra_vars_files(&self.env)).await)?;
        for file in extra_vars_files(&self.env).filter(|file| sops::format_of(file).is_some()) {
            opened.entry(file).or_default();
        }
        opened.into_iter().map(stand_in).collect()
    }

    /// Decrypts every file that the settings give to a tool, and gives their names.
    pub async fn decrypt_all(&self) -> Result<Vec<String>> {
        let files: BTreeSet<PathBuf> =
            self.env.stacks.iter().flat_map(terraform::variable_files).chain(extra_vars_files(&self.env)).collect();
        Ok(self.open(files).await?.keys().map(|file| self.env.lab.show(file)).collect())
    }

    /// What an offline session came across and left shut.
    pub fn left_encrypted(&self) -> Option<Problem> {
        let files = self.encrypted.files.borrow();
        let shut: Vec<_> =
            files.iter().filter(|(_, open)| open.is_none()).map(|(file, _)| self.env.lab.show(file)).collect();
        let hint = format!("`baobab doctor {}` does that", self.env.name);
        (!shut.is_empty()).then(|| problem(format!("sops was not run to decrypt {}", names::list(shut))).hint(hint))
    }

    /// The vars plugin of community.sops gives its values to the survey already.
    pub(super) async fn hide_vars_plugins_files(&self) -> Result<()> {
        let env = &self.env;
        if !Config::find(env).text(config::VARS_PLUGINS).is_some_and(|plugins| plugins.contains(COLLECTION)) {
            return Ok(());
        }
        let playbooks = env.playbooks.values().flatten().filter_map(|playbook| playbook.parent());
        let beside = playbooks.flat_map(|dir| ["group_vars", "host_vars"].map(|name| dir.join(name)));
        self.hide_ansibles(Tree::scan(beside.chain(inputs::given_files(env)).collect::<BTreeSet<_>>()).paths()).await
    }

    /// The collection's lookup and actions may open any encrypted file that is beside the playbooks, or that one of the
    /// files that use the collection names.
    pub(super) async fn hide_collections_files(&self, survey: &Survey) -> Result<()> {
        if self.encrypted.has_searched.set(()).is_err() || self.env.lab.tool("sops").is_none() {
            return Ok(());
        }
        let tree = inputs::all_files(&self.env, survey);
        let is_small = |file: &&PathBuf| file.metadata().is_ok_and(|about| about.len() < 1 << 20);
        let texts = tree.paths().filter(is_small).filter_map(|file| std::fs::read_to_string(file).ok());
        let uses: String = texts.filter(|text| text.contains(COLLECTION)).collect();
        if uses.is_empty() {
            return Ok(());
        }
        let lab = Tree::scan_but([self.env.lab.root.clone()], &[], true);
        let named = lab.paths().filter(|file| uses.contains(files::name_of(file)));
        self.hide_ansibles(tree.paths().chain(named)).await
    }

    /// Ansible decrypts these itself, so baobab does it only to mask their values, and goes on where it can't.
    async fn hide_ansibles(&self, files: impl Iterator<Item = &PathBuf>) -> Result<()> {
        let key = Config::find(&self.env).path(config::SOPS_AGE_KEY_FILE);
        let key = key.map(|file| ("SOPS_AGE_KEY_FILE".to_string(), file.display().to_string()));
        let mut shut = Vec::new();
        for file in
            files.filter(|file| !self.secrets.offline && self.encrypted.ansibles.borrow_mut().insert(file.into()))
        {
            let Some(format) = sops::format_of(file) else { continue };
            if let Err(error) = self.decrypt(file, format, key.clone()).await {
                error.unless_interrupted()?;
                shut.push(self.env.lab.show(file));
            }
        }
        if !shut.is_empty() {
            let unmasked = problem(format!("baobab can't decrypt {}", names::list(shut)));
            let hint = "if a playbook uses them, see that plain `sops --decrypt` works here";
            self.reporter.warn(unmasked.at("should a task print their values, those are not masked").hint(hint));
        }
        Ok(())
    }
}
