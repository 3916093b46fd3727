//! What an upgrade does to the whole lab. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::fate::{self, Fate};
use super::found::{Files, Standing};
use super::parts::{self, Part};
use super::record::{Offer, Record};
use super::{beside, coherence, likeness};
use crate::files;
use crate::scaffold::releases::File;

pub struct PartPlan {
    pub part: Part,
    pub base: usize,
    /// Of each file about which there is something to say.
    pub fates: BTreeMap<String, Fate>,
    /// The file or part that keeps all of this one as it is.
    pub waits_for: Option<String>,
}

pub struct Plan {
    pub parts: Vec<PartPlan>,
    pub lab: Standing,
    pub newest: usize,
    borrowed: bool,
    record: Option<Record>,
}

impl PartPlan {
    fn new(part: Part, base: usize, lab: &Standing, record: Option<&Record>) -> Self {
        let fate = |(path, versions): (&String, _)| (path.clone(), fate::of(path, versions, base, lab, record));
        let fates = part.files.iter().map(fate).filter(|(_, fate)| *fate != Fate::Stays).collect();
        Self { part, base, fates, waits_for: None }
    }

    pub fn is_behind(&self) -> bool {
        self.fates.values().any(|fate| fate.changes() || fate.obstacle().is_some())
    }

    fn first_obstacle(&self) -> Option<&String> {
        self.fates.iter().find(|(_, fate)| fate.obstacle().is_some()).map(|(path, _)| path)
    }

    /// Stops the user's files that would no longer fit the others of their Terraform folder.
    fn check_coherence(&mut self, lab: &Standing) {
        let is_read =
            |path: &str| path.ends_with(".tf") && path.rsplit_once('/').is_some_and(|(dir, _)| dir == self.part.place);
        let before: BTreeMap<&str, &str> =
            lab.files.iter().filter(|(path, _)| is_read(path)).map(|(path, found)| (&**path, &*found.text)).collect();
        let mut after = before.clone();
        for (path, fate) in self.fates.iter().filter(|(path, fate)| is_read(path) && fate.changes()) {
            after.remove(&**path);
            after.extend(fate.written().map(|file| (&**path, &*file.text)));
        }
        let newest = self.part.files.iter().filter(|(path, _)| is_read(path));
        let new: BTreeMap<&str, &str> =
            newest.filter_map(|(path, versions)| Some((&**path, &*versions.last()?.as_ref()?.text))).collect();
        let (known, declaring) = (coherence::faults(&before), coherence::declaring(&new));

        let mut stopped = Vec::new();
        for (name, fault) in coherence::faults(&after).into_iter().filter(|(name, _)| !known.contains_key(name)) {
            let mut suspects = declaring.get(&name).into_iter().flatten().chain(&fault.files);
            let path = *suspects.find(|path| after.get(**path) != new.get(**path)).unwrap_or(&fault.files[0]);
            let why = format!("{name} would be {}", fault.what);
            let has_new_version = new.contains_key(path) && !lab.links.contains_key(path);
            stopped.push((path.to_string(), if has_new_version { Fate::Conflict(why) } else { Fate::Blocked(why) }));
        }
        self.fates.extend(stopped);
    }

    fn calls(&self, other: &Part) -> bool {
        self.fates.values().filter_map(Fate::written).any(|file| other.is_called_in(&file.text))
    }
}

/// A part that the lab has no file of is wanted only if it is new, and the lab still has files that may call it.
fn is_wanted(part: &Part, base: usize, lab: &Files) -> bool {
    let top = part.place.split_once('/').map_or("", |(top, _)| top);
    part.present(lab).next().is_some() || (!part.is_in(base) && lab.keys().any(|path| path.starts_with(top)))
}

impl Plan {
    pub fn new(shipped: Vec<Part>, newest: usize, lab: Standing, record: Option<Record>) -> Self {
        let mut parts = parts::of_lab(shipped, &lab.roots, &lab.files);
        let borrowed = likeness::is_borrowing(&parts, &lab.files, record.as_ref());
        parts.retain(|part| !borrowed || likeness::is_telling(part, &lab.files));
        let bases = likeness::bases(&parts, &lab.files, newest, record.as_ref());
        let wanted = parts.into_iter().zip(bases).filter(|(part, base)| is_wanted(part, *base, &lab.files));
        let parts = wanted.map(|(part, base)| PartPlan::new(part, base, &lab, record.as_ref())).collect();
        let mut plan = Self { parts, lab, newest, borrowed, record };
        for part in plan.parts.iter_mut().filter(|part| part.is_behind() && part.first_obstacle().is_none()) {
            part.check_coherence(&plan.lab);
        }
        plan.parts.iter_mut().for_each(|part| part.waits_for = part.first_obstacle().cloned());
        plan.leave_links_to_their_targets();
        plan.hold_back_dependents();
        plan
    }

    /// Where two paths are one file, it is merged once: as the file that it really is, or else as the first link.
    fn leave_links_to_their_targets(&mut self) {
        let paths = self.parts.iter().flat_map(|part| part.part.files.keys());
        let mut taken: BTreeSet<String> = paths.filter(|path| !self.lab.links.contains_key(*path)).cloned().collect();
        for part in &mut self.parts {
            part.fates.retain(|path, fate| match self.lab.links.get(path) {
                Some(Some(real)) => matches!(fate, Fate::Removed | Fate::Blocked(_)) || taken.insert(real.clone()),
                _ => true,
            });
        }
    }

    /// A new root or playbook may need the new module or role, and parts that share a file go together.
    fn hold_back_dependents(&mut self) {
        let shares = |one: &Part, other: &Part| {
            one.files.keys().any(|path| other.files.keys().any(|its| self.real(path) == self.real(its)))
        };
        let mut waits: Vec<Option<String>> = self.parts.iter().map(|part| part.waits_for.clone()).collect();
        let mut held: Vec<usize> = (0..waits.len()).filter(|index| waits[*index].is_some()).collect();
        while let Some(cause) = held.pop().map(|index| &self.parts[index].part) {
            for (index, part) in self.parts.iter().enumerate() {
                if waits[index].is_none() && (part.calls(cause) || shares(&part.part, cause)) {
                    waits[index] = Some(cause.place.clone());
                    held.push(index);
                }
            }
        }
        self.parts.iter_mut().zip(waits).for_each(|(part, waits_for)| part.waits_for = waits_for);
    }

    /// The file in the lab that a write to `path` changes.
    pub fn real<'a>(&'a self, path: &'a str) -> &'a str {
        self.lab.links.get(path).and_then(Option::as_deref).unwrap_or(path)
    }

    pub fn is_behind(&self) -> bool {
        self.parts.iter().any(PartPlan::is_behind)
    }

    /// The roots of a lab of baobab's that are like none that it shipped.
    pub fn foreign_roots(&self) -> Vec<&String> {
        let is_foreign = |root: &&String| !self.borrowed && self.parts.iter().all(|part| part.part.place != **root);
        self.lab.roots.iter().filter(is_foreign).collect()
    }

    pub fn was_cut(&self) -> bool {
        self.record.as_ref().is_some_and(|record| !record.writing.is_empty())
    }

    /// What is written or removed now. Modules and roles come before what calls them.
    pub fn changes(&self) -> impl Iterator<Item = (&String, &Fate)> {
        let mut free: Vec<&PartPlan> = self.parts.iter().filter(|part| part.waits_for.is_none()).collect();
        free.sort_by_key(|part| part.part.is_root || part.part.files.contains_key(&part.part.place));
        free.into_iter().flat_map(|part| &part.fates).filter(|(_, fate)| fate.changes())
    }

    /// Each conflicting file, with its base and its new version.
    pub fn conflicts(&self) -> impl Iterator<Item = (&String, Option<&File>, &File)> {
        self.parts.iter().flat_map(|part| {
            let paths = part.fates.iter().filter(|(_, fate)| matches!(fate, Fate::Conflict(_))).map(|(path, _)| path);
            paths.filter_map(|path| {
                let versions = &part.part.files[path];
                Some((path, versions[part.base].as_ref(), versions[self.newest].as_ref()?))
            })
        })
    }

    fn offer(&self, path: &str) -> Option<&Offer> {
        self.record.as_ref()?.conflicts.get(path)
    }

    /// Whether what lies beside a file is as baobab put it there. The user may be merging in it.
    pub fn is_own_offer(&self, path: &str) -> bool {
        self.offer(path)
            .zip(self.lab.files.get(&beside(path)))
            .is_some_and(|(offer, found)| offer.new == found.digest())
    }

    /// The new versions to put beside conflicting files.
    pub fn offers(&self) -> impl Iterator<Item = (&String, &File)> {
        let is_there = |path: &str, new: &File| {
            let is_at_work =
                self.offer(path).is_some_and(|offer| offer.release == self.newest) && !self.is_own_offer(path);
            self.lab.files.get(&beside(path)).is_some_and(|found| found.text == new.text || is_at_work)
        };
        self.conflicts().filter(move |(path, _, new)| !is_there(path, new)).map(|(path, _, new)| (path, new))
    }

    /// The files whose conflict is over, and that still have the new version beside them.
    pub fn spent_offers(&self) -> impl Iterator<Item = &String> {
        let offered = self.record.iter().flat_map(|record| record.conflicts.keys());
        offered.filter(|path| self.is_own_offer(path) && self.conflicts().all(|(open, ..)| open != *path))
    }

    /// The record for the time of the writing, and that for afterwards.
    pub fn records(&self) -> [Record; 2] {
        let (mut during, mut after) = (Record::default(), Record::default());
        for part in &self.parts {
            // A part that is new and held back must not pass for removed.
            let base = if part.part.is_in(part.base) { part.base } else { 0 };
            during.parts.insert(part.part.place.clone(), base);
            after.parts.insert(part.part.place.clone(), if part.waits_for.is_some() { base } else { self.newest });
            for (path, offer) in part.part.files.keys().filter_map(|path| Some((path, self.offer(path)?))) {
                during.conflicts.insert(path.clone(), offer.clone());
                // A file that is settled must stay so while its part waits for another.
                after.conflicts.extend(part.waits_for.as_ref().map(|_| (path.clone(), offer.clone())));
            }
        }
        for (path, _, new) in self.conflicts() {
            let earlier = self.offer(path).filter(|offer| offer.release == self.newest);
            let yours =
                earlier.map_or_else(|| self.lab.files.get(path).map(|own| own.digest()), |offer| offer.yours.clone());
            after.conflicts.insert(path.clone(), Offer { release: self.newest, yours, new: files::digest(&new.text) });
        }
        let cut = self.record.iter().filter(|record| record.release == self.newest);
        during.writing.extend(cut.flat_map(|record| record.writing.clone()));
        let written = self.changes().map(|(path, fate)| (path.clone(), fate.written().map_or("", |file| &file.text)));
        during.writing.extend(written.map(|(path, text)| (path, files::digest(text))));
        [during, after].map(|record| Record { release: self.newest, borrowed: self.borrowed, ..record })
    }

    /// A lab that has no record and needs nothing gets none.
    pub fn changes_record(&self) -> bool {
        let [_, after] = self.records();
        self.record.as_ref().map_or(self.is_behind(), |record| *record != after)
    }
}
