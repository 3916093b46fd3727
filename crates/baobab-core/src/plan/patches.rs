//! The step of `patch`.

use super::TakeSnapshot;
use crate::event::Package;

#[derive(Debug, Clone, Default)]
pub struct Patches {
    /// One at a time, in this order.
    pub hosts: Vec<Patch>,
}

#[derive(Debug, Clone, Default)]
pub struct Patch {
    pub host: String,
    /// All that it may get.
    pub packages: Vec<Package>,
    pub may_reboot: bool,
    /// Taken at its turn, so that a rollback loses as little as it can.
    pub snapshot: Option<TakeSnapshot>,
}

impl Patch {
    /// Those of `found` that were not consented to. A cut upgrade may have changed where one starts from.
    pub fn beyond<'p>(&self, found: &'p [Package]) -> Vec<&'p str> {
        let is_shown =
            |one: &&Package| self.packages.iter().any(|shown| (&shown.name, &shown.to) == (&one.name, &one.to));
        found.iter().filter(|one| !is_shown(one)).map(|one| one.name.as_str()).collect()
    }
}
