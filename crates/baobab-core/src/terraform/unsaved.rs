//! A state that Terraform could not save, and left in the root as `errored.tfstate`.
//!
//! It is the only record of what that apply made, and may have no lineage yet. A root has one such file however many
//! stacks share it, so they write to their servers one at a time, and each notes first that the file would be its own.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Root, State};
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::{files, store};

const NAME: &str = "errored.tfstate";

/// The stack that last began to write from a root, and has not been seen to succeed.
#[derive(Serialize, Deserialize, PartialEq)]
struct Writer {
    env: String,
    stack: String,
}

/// All that is in clear of an encrypted state too.
#[derive(Default, Deserialize)]
struct Numbered {
    serial: u64,
}

/// Held while Terraform may write to a server.
pub(super) struct Turn<'r> {
    root: &'r Root<'r>,
    _lock: File,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.root.unsaved_state().is_none() {
            files::remove(&self.root.about_root("json")).ok();
        }
    }
}

impl Root<'_> {
    fn about_root(&self, ending: &str) -> PathBuf {
        let (lab, dir) = (&self.env.lab, &self.stack.dir);
        let name = files::digest(lab.show(&dir.canonicalize().unwrap_or_else(|_| dir.clone())));
        store::root(lab).join("roots").join(format!("{name}.{ending}"))
    }

    fn as_writer(&self) -> Writer {
        Writer { env: self.env.name.to_string(), stack: self.stack.name.clone() }
    }

    fn last_writer(&self) -> Option<Writer> {
        store::load(&self.about_root("json")).ok().flatten()
    }

    fn spare_of(&self, writer: &Writer) -> PathBuf {
        store::env_dir(&self.env.lab, &writer.env).join("stacks").join(&writer.stack).join(NAME)
    }

    /// Refuses while there is an unsaved state, which another failed write would replace.
    pub(super) async fn turn_to_write(&self) -> Result<Option<Turn<'_>>> {
        let lock = if self.backend.kind == "local" { None } else { Some(self.lock_root().await?) };
        if let Some(unsaved) = self.unsaved_state() {
            return Err(unsaved.refusal());
        }
        let Some(lock) = lock else { return Ok(None) };
        store::save(&self.about_root("json"), &self.as_writer())?;
        Ok(Some(Turn { root: self, _lock: lock }))
    }

    async fn lock_root(&self) -> Result<File> {
        fs_err::create_dir_all(store::root(&self.env.lab).join("roots"))?;
        let lock = store::lock::open(&self.about_root("lock"))?;
        let is_held = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            let waits = format!("{} waits for another stack of the root {}", self.stack.name, self.place());
            self.runner.reporter.note(problem(waits));
            while is_held() {
                self.runner.pause(Duration::from_millis(50)).await?;
            }
        }
        Ok(lock)
    }

    fn unsaved_file(&self) -> Option<PathBuf> {
        let [file, cached] = [&self.stack.dir, self.dir()].map(|dir| dir.join(NAME));
        // People empty Terragrunt's cache without a thought. And Terragrunt puts a copy of the unit's files there.
        let is_known = || {
            let spare = self.last_writer().and_then(|writer| std::fs::read(self.spare_of(&writer)).ok());
            spare.is_some() && spare == std::fs::read(&cached).ok()
        };
        if !file.exists() && is_known() {
            files::remove(&cached).ok();
        }
        let is_left = file != cached && !file.exists() && fs_err::rename(&cached, &file).is_err();
        Some(if is_left { cached } else { file }).filter(|file| file.exists())
    }

    /// What to do about the file, if it is there. Terraform leaves it readable by all.
    pub fn unsaved_state(&self) -> Option<Problem> {
        let file = self.unsaved_file()?;
        std::fs::set_permissions(&file, Permissions::from_mode(0o600)).ok();
        let writer = self.last_writer();
        if let (Some(writer), Ok(bytes)) = (&writer, std::fs::read(&file)) {
            files::write_private(&self.spare_of(writer), bytes).ok();
        }
        let unsaved = problem("Terraform could not save its state; the only current copy is this file")
            .at(self.env.lab.show(&file));
        Some(match writer.filter(|writer| *writer != self.as_writer()) {
            Some(Writer { env, stack }) => unsaved
                .at(format!("it is the state of the stack {stack} of {env}, which has the same root"))
                .hint(self.way_back(NAME, |args| format!("baobab tf {env} --stack {stack} -- {args}"))),
            None => unsaved.hint(self.way_back(NAME, |args| self.by_hand(args))),
        })
    }

    fn way_back(&self, file: &str, by_hand: impl Fn(&str) -> String) -> String {
        let push = by_hand(&format!("state push {}", shlex::try_quote(file).unwrap_or_default()));
        let mut hint = match self.encrypts() {
            false => format!("mend the backend, run `{push}`, then remove the file"),
            true => "mend the backend, decrypt and push the file as docs/state.md says, then remove it".into(),
        };
        if self.backend.kind != "local" {
            let unlock = by_hand("force-unlock ID");
            hint += &format!(". If the push finds the failed run's lock, `{unlock}` frees it");
        }
        hint
    }

    /// Refuses to push another stack's unsaved state, which has no lineage by which the guards could tell.
    pub(super) fn check_is_not_anothers(&self, pushed: &[PathBuf]) -> Result<()> {
        let is_anothers = self.last_writer().is_some_and(|writer| writer != self.as_writer());
        match self.unsaved_state() {
            Some(unsaved) if is_anothers && pushed.iter().any(|file| file.ends_with(NAME)) => Err(unsaved.refusal()),
            _ => Ok(()),
        }
    }

    fn never_pushed(&self, spare: &std::path::Path) -> Problem {
        let way_back = self.way_back(&spare.to_string_lossy(), |args| self.by_hand(args));
        problem("a state that Terraform could not save has not been pushed, so what it holds would be made again")
            .at(self.env.lab.show(spare))
            .hint(format!("{way_back}. If all that it holds is gone, only remove the file"))
    }

    /// Refuses while the file is there, and if it was removed before it was pushed. `state` is the stack's.
    pub fn check_unsaved_was_pushed(&self, state: &State) -> Result<()> {
        if let Some(unsaved) = self.unsaved_state() {
            return Err(unsaved.refusal());
        }
        let spare = self.spare_of(&self.as_writer());
        let Some(text) = files::read_text(&spare)? else { return Ok(()) };
        let serial = serde_json::from_str::<Numbered>(&text).unwrap_or_default().serial;
        let is_held = |lost: &super::state::Object| state.objects.iter().any(|kept| kept.identity == lost.identity);
        // A first state that was never saved has the serial 0.
        if state.id.serial < serial.max(1) && !State::parse(text).is_ok_and(|lost| lost.objects.iter().all(is_held)) {
            return Err(self.never_pushed(&spare).refusal());
        }
        if self.last_writer() == Some(self.as_writer()) {
            files::remove(&self.about_root("json"))?;
        }
        let copies = spare.with_file_name("state-copies");
        fs_err::create_dir_all(&copies)?;
        Ok(fs_err::rename(&spare, copies.join(format!("errored-{serial:06}.tfstate")))?)
    }
}
