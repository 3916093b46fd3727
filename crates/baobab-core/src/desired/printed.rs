//! An inventory that is the text of a Terraform output, kept as a generated file so that `deploy` needs no state.

use std::path::PathBuf;

use crate::config::Environment;
use crate::error::{Result, problem};
use crate::event::{Action, Change, Problem};
use crate::inventory::generated::{Existing, with_header};
use crate::session::Session;
use crate::{files, git, store};

/// The second line of the file, which a copied environment's folder would still have.
const OWNER: &str = "# For the environment ";

/// What the output holds.
#[derive(Debug, Clone, Default)]
pub struct Printed {
    /// None where it was not looked at, or is known only after apply.
    pub text: Option<String>,
    pub sensitive: bool,
}

/// The output's name and the file that it goes to, if the settings have one.
fn target(env: &Environment) -> Option<(&str, PathBuf)> {
    Some((&env.inventory_output.as_ref()?.name, env.written_file()?))
}

impl Printed {
    pub fn empty() -> Self {
        Self { text: Some(String::new()), sensitive: false }
    }

    /// The file's whole text.
    pub fn file_text(&self, env: &Environment) -> Option<String> {
        let text = self.text.as_ref()?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Some(with_header('#', &format!("{OWNER}{}\n{}\n", env.name, text.trim_end_matches('\n'))))
    }

    /// What stands in the file's place, if that is to be written over.
    fn outdated(&self, env: &Environment) -> Result<Option<Existing>> {
        let (Some((_, file)), Some(text)) = (target(env), self.file_text(env)) else { return Ok(None) };
        let old = Existing::read(&file)?;
        let is_needless = self.text.as_deref() == Some("") && old.body().is_none();
        let is_current = old.body().is_some() && files::read_text(&file)? == Some(text);
        Ok(Some(old).filter(|_| !is_needless && !is_current))
    }

    pub fn change(&self, env: &Environment) -> Option<Change> {
        let (output, file) = target(env)?;
        let (action, what) = match self.outdated(env).ok()?? {
            Existing::Absent => (Action::Create, ""),
            old if old.needs_backup() => (Action::Replace, "; baobab did not write all of it, so a backup is kept"),
            _ => (Action::Update, ""),
        };
        Some(Change::new(action, env.lab.show(&file), format!("from the output {output}{what}")))
    }

    pub async fn problems(&self, session: &Session<'_>) -> Result<Vec<Problem>> {
        let env = &session.env;
        let Some((output, file)) = target(env) else { return Ok(Vec::new()) };
        let (shown, old) = (env.lab.show(&file), Existing::read(&file)?);
        let mut problems = Vec::new();
        if self.sensitive && git::would_track(&session.runner, &env.lab.root, &file).await {
            let exposed = problem(format!("the output {output} is sensitive, and git would track {shown}"));
            problems.push(exposed.hint(format!("add /{shown} to .gitignore")));
        }
        let owner = old.body().and_then(|body| body.lines().next()?.strip_prefix(OWNER));
        if let Some(other) = owner.filter(|owner| *owner != &*env.name && self.text.is_none()) {
            let copied = problem(format!("{shown} was written for {other}, not for {}", env.name));
            problems.push(copied.hint(format!("remove it, and run `baobab inventory {}`", env.name)));
        }
        Ok(problems)
    }

    pub fn write(&self, session: &Session<'_>) -> Result<()> {
        let env = &session.env;
        let (Some(old), Some((_, file)), Some(text)) = (self.outdated(env)?, target(env), self.file_text(env)) else {
            return Ok(());
        };
        if old.needs_backup() {
            // Git may ignore the file for its secrets, and wouldn't ignore a backup beside it.
            let backup = files::backup_path(&store::env_dir(&env.lab, &env.name).join(files::name_of(&file)));
            files::write_private(&backup, fs_err::read(&file)?)?;
            let kept = problem(format!("{} is kept as {}", env.lab.show(&file), env.lab.show(&backup)));
            session
                .reporter
                .warn(kept.at("baobab did not write all of it").hint("move what you need to a file of your own"));
        }
        if self.sensitive {
            files::write_private(&file, text)?
        } else {
            files::write(&file, text)?
        }
        session.reporter.changed(format!("wrote {}", env.lab.show(&file)));
        Ok(())
    }
}
