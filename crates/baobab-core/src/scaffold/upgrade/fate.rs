//! What an upgrade would do to one file, if nothing held it back. Pure.

use super::found::{Found, Standing};
use super::parts::Versions;
use super::record::{Offer, Record};
use super::{beside, text};
use crate::scaffold::releases::File;

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Stays,
    /// The user deleted it, and this release has changed it.
    StaysDeleted,
    Added(File),
    /// The user had not edited it.
    Updated(File),
    Merged(File),
    Removed,
    /// The user has to merge it with the new version.
    Conflict(String),
    /// The user has to do something else.
    Blocked(String),
}

impl Fate {
    pub fn written(&self) -> Option<&File> {
        if let Self::Added(file) | Self::Updated(file) | Self::Merged(file) = self { Some(file) } else { None }
    }

    pub fn changes(&self) -> bool {
        self.written().is_some() || *self == Self::Removed
    }

    pub fn obstacle(&self) -> Option<&str> {
        match self {
            Self::Conflict(why) | Self::Blocked(why) => Some(why),
            _ => None,
        }
    }
}

/// `base` is the release of the file's part.
pub fn of(path: &str, versions: &Versions, base: usize, lab: &Standing, record: Option<&Record>) -> Fate {
    let (found, newest) = (lab.files.get(path), versions.len() - 1);
    let is_as =
        |release: &usize| versions[*release].as_ref().zip(found).is_some_and(|(file, own)| file.text == own.text);
    let written_before_a_cut = record
        .filter(|record| record.writing.get(path).zip(found).is_some_and(|(digest, own)| *digest == own.digest()));
    let base = written_before_a_cut.map(|record| record.release).or((base..=newest).find(is_as)).unwrap_or(base);
    let from = |base: usize| between(path, versions[base].as_ref(), found, versions[newest].as_ref());
    // The old base is tried first, since the user may have settled a conflict by taking their own edit back.
    let offer = record.and_then(|record| record.conflicts.get(path));
    let fate = match (from(base), offer.filter(|offer| is_settled(path, offer, lab))) {
        (Fate::Conflict(_), Some(offer)) => from(offer.release),
        (fate, _) => fate,
    };
    match lab.links.get(path) {
        Some(None) if fate.changes() || fate.obstacle().is_some() => {
            Fate::Blocked("a link leads out of the lab".into())
        }
        _ => fate,
    }
}

/// That the new version is gone is not enough: `git clean` or a fresh clone would do that too.
fn is_settled(path: &str, offer: &Offer, lab: &Standing) -> bool {
    let own = lab.files.get(path).map(Found::digest);
    !lab.files.contains_key(&beside(path)) && (own.is_none() || own != offer.yours)
}

fn between(path: &str, base: Option<&File>, found: Option<&Found>, new: Option<&File>) -> Fate {
    let Some(own) = found else {
        return match (base, new) {
            (None, Some(new)) => Fate::Added(new.clone()),
            // Its blocks may live on in another file, and the module's other files may need the change.
            (Some(base), Some(new))
                if path.ends_with(".tf") && !text::differ_only_in_comments(&base.text, &new.text) =>
            {
                Fate::Conflict("you deleted it, and this release changes it".into())
            }
            (Some(base), Some(new)) if base != new => Fate::StaysDeleted,
            _ => Fate::Stays,
        };
    };
    match (base, new, own.fault) {
        _ if base == new => Fate::Stays,
        (.., Some(fault)) => Fate::Blocked(fault.into()),
        (Some(base), None, _) if base.text == own.text => Fate::Removed,
        (_, None, _) => {
            Fate::Blocked("you edited it, and this release drops it; delete it, or give it another name".into())
        }
        (None, Some(_), _) => Fate::Conflict(
            "a file of yours has the name of a new one; if they have nothing in common, rename yours".into(),
        ),
        (Some(base), Some(new), _) => {
            let was_executable = own.mode & 0o100 != 0;
            let executable = if base.executable == new.executable { was_executable } else { new.executable };
            match text::merge(path, &base.text, &own.text, &new.text) {
                Err(why) => Fate::Conflict(why.into()),
                Ok(text) if text == own.text && executable == was_executable => Fate::Stays,
                Ok(text) if text == new.text => Fate::Updated(File { text, executable }),
                Ok(text) => Fate::Merged(File { text, executable }),
            }
        }
    }
}
