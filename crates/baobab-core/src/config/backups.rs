//! The `backup` settings.

use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::environment::Resolver;
use super::settings::{self, PlatformKind};
use crate::error::problem;

pub struct Backups {
    pub storage: Option<String>,
    pub before_loss: bool,
    pub max_age: Option<SignedDuration>,
}

impl Backups {
    pub(super) fn resolve(r: &mut Resolver<'_>, written: settings::Backup, platform: PlatformKind) -> Self {
        let storage = written.storage.map(|storage| r.fill(storage.0.trim())).filter(|storage| !storage.is_empty());
        if let Some(storage) = &storage {
            if !is_storage(storage) {
                let wrong = problem(format!("{storage:?} can't be a storage's name"));
                r.wrong(&["backup", "storage"], wrong.hint("use letters, digits, -, _ and ., starting with a letter"));
            }
            if platform == PlatformKind::None {
                let wrong = problem("backups need a platform").hint("set platform.kind to proxmox or sandbox");
                r.wrong(&["backup", "storage"], wrong);
            }
        }
        let max_age = written.max_age.and_then(|text| {
            let age = age(&text.0);
            if age.is_none() {
                let wrong = problem(format!("{:?} is no length of time", text.0)).hint("write it as 36h, 8d or 2w");
                r.wrong(&["backup", "max_age"], wrong);
            }
            age
        });
        Self { storage, before_loss: written.before_loss.is_none_or(|flag| flag.0), max_age }
    }
}

fn is_storage(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn age(text: &str) -> Option<SignedDuration> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().filter(SignedDuration::is_positive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_a_unit_and_lies_above_zero() {
        let hours = |text| age(text).map(|age| age.as_hours());
        assert_eq!(["36h", " 36H ", "1d 12h", "36 hours", "2w"].map(hours), [36, 36, 36, 36, 336].map(Some));
        assert_eq!(["36", "0h", "-1d", "1 month", "soon", ""].map(hours), [None; 6]);
    }
}
