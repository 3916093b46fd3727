//! A machine that exists: what Proxmox holds about it, and Terraform doesn't see.

use super::{Case, place};
use crate::error::problem;
use crate::event::Verdict;
use crate::machine::proxmox::cluster::{Config, Job, Live, is_bus};
use crate::machine::proxmox::shape::{Device, Shape};
use crate::names;

const UNPROTECT: &str = "if it is meant, switch off Protection under the guest's Options in Proxmox";

pub fn check(case: &mut Case<'_>) {
    let (need, cluster) = (case.need, case.cluster);
    let Some(before) = need.changing() else { return };
    let Some(id) = &before.id else { return };
    let Some(live) = cluster.guests.get(id) else {
        let unseen = problem(format!("{} was not checked: the token sees no guest {id}", need.name()));
        return case.say(super::doubt(need), unseen.hint(format!("grant it VM.Audit on /vms/{id}")));
    };
    let Some(config) = &live.config else {
        place::is_online(case, &live.node);
        return;
    };
    let name = need.plain_key.as_deref().or(before.name.as_deref()).unwrap_or(need.name());
    let mut guest = Standing { case, id, name, before, live, config };
    match need.updated() {
        Some((_, after)) => guest.update(after),
        None => guest.destruction(),
    }
}

struct Standing<'a, 'c> {
    case: &'a mut Case<'c>,
    id: &'a String,
    name: &'a str,
    before: &'a Shape,
    live: &'a Live,
    config: &'a Config,
}

impl Standing<'_, '_> {
    fn refuse(&mut self, why: impl AsRef<str>, hint: impl Into<String>) {
        let refusal = problem(format!("{} can't be changed so: {}", self.name, why.as_ref()));
        self.case.say(Verdict::Failed, refusal.hint(hint));
    }

    fn update(&mut self, after: &Shape) {
        let need = self.case.need;
        let is_strange =
            |slot: &&String| is_bus(slot) && !self.before.disks.contains_key(*slot) && !after.disks.contains_key(*slot);
        let strange: Vec<&String> = self.config.disks.keys().filter(is_strange).collect();
        if need.changes_disks && !strange.is_empty() {
            self.refuse(
                format!("a change of its disks would detach {}, which Terraform doesn't know", names::list(strange)),
                "add that to its disks with the slot, size and storage that it has; or make this change in Proxmox, and then set the same here",
            );
        }
        let mut bare = self.config.without_aio.iter().filter(|slot| is_bus(slot) && after.disks.contains_key(*slot));
        if let Some(slot) = bare.next().filter(|_| need.changes_disks && self.live.runs) {
            let reboots = problem(format!("{} also reboots, since the provider sets {slot}'s Async IO", self.name));
            self.case.say(Verdict::Warning, reboots.hint("this happens once, to a disk that Terraform did not make"));
        }
        let removes = self.before.disks.keys().any(|slot| !after.disks.contains_key(slot));
        if self.is_protected_by_hand() && (removes || need.moves_seed()) {
            self.refuse("Proxmox's protection keeps its drives", UNPROTECT);
        }
        let resizes = need.is_container && self.before.disks != after.disks;
        if self.is_protected_by_hand() && resizes {
            self.refuse("Proxmox's protection keeps its volumes as they are", UNPROTECT);
        }
        self.displaced_keys(after);
        if need.migrates() {
            self.bound_to_node(after);
        }

        let mut snapshots = self.live.snapshots.clone();
        snapshots.extend(self.case.needs.snapshotted.contains(self.id).then(|| "the one that --snapshot takes".into()));
        let why = match () {
            () if snapshots.is_empty() => return,
            () if !need.moved_disks().is_empty() => "Proxmox moves no disk that has snapshots",
            () if need.migrates() && self.snapshots_stay_on_node() => {
                "Proxmox can't migrate it with snapshots on local storage"
            }
            () => return,
        };
        self.refuse(
            format!("{why}: {}", names::list(snapshots)),
            "if you can do without them, `baobab snapshot delete` removes them; leave out --snapshot for this change",
        );
    }

    /// The provider makes a new, empty volume even where the slot holds one.
    fn displaced_keys(&mut self, after: &Shape) {
        for (slot, what) in [("efidisk0", "an EFI disk"), ("tpmstate0", "a TPM")] {
            let is_new = after.disks.contains_key(slot) && !self.before.disks.contains_key(slot);
            if is_new && self.config.disks.contains_key(slot) {
                self.refuse(
                    format!("it has {what} that Terraform doesn't know, and an empty one would take its place"),
                    format!("if its keys are not needed, first detach {slot} in Proxmox"),
                );
            }
        }
    }

    fn bound_to_node(&mut self, after: &Shape) {
        let cluster = self.case.cluster;
        let is_local = |iso: &&String| {
            let store = iso.split_once(':').and_then(|(storage, _)| cluster.store(&self.live.node, storage));
            store.is_some_and(|store| !store.shared)
        };
        if let Some(iso) = self.config.isos.iter().find(is_local) {
            self.refuse(
                format!("Proxmox can't migrate it with {iso} in its CD drive"),
                "first set that drive to no media, under the guest's Hardware in Proxmox",
            );
        }
        // The provider powers off to take a device away first.
        let stays_on = self.live.runs && self.before.devices.is_subset(&after.devices);
        let is_bound = |device: &&Device| cluster.mappings.get(device).is_none_or(|mapping| !mapping.migrates_live);
        if let Some(Device { kind, name }) = self.config.devices.iter().find(is_bound).filter(|_| stays_on) {
            self.refuse(
                format!("Proxmox can't migrate it while it runs with the {kind} device {name}"),
                "shut it down first; `up` then moves it, and starts it there",
            );
        }
    }

    /// A running guest takes along only replicated snapshots, and a stopped one those that LVM doesn't hold.
    fn snapshots_stay_on_node(&self) -> bool {
        let cluster = self.case.cluster;
        let storages = self.config.disks.values().flat_map(|disk| &disk.storage);
        let mut local = storages.filter_map(|name| cluster.store(&self.live.node, name)).filter(|store| !store.shared);
        local.any(
            |store| if self.live.runs { !cluster.replicated.contains(self.id) } else { store.kind.starts_with("lvm") },
        )
    }

    /// What the plan shows has been refused already.
    fn is_protected_by_hand(&self) -> bool {
        self.config.is_protected && !self.before.is_protected
    }

    fn destruction(&mut self) {
        if self.is_protected_by_hand() {
            self.refuse("Proxmox's protection is on for it", UNPROTECT);
        }
        let unknown = self
            .config
            .disks
            .iter()
            .filter(|(slot, disk)| disk.storage.is_some() && !self.before.disks.contains_key(*slot));
        let unknown: Vec<&String> = unknown.map(|(slot, _)| slot).collect();
        if !unknown.is_empty() {
            let lost = problem(format!(
                "{} also goes with disks that Terraform doesn't know: {}",
                self.name,
                names::list(unknown)
            ));
            self.case.say(Verdict::Warning, lost.hint("to keep one, first reassign it to another guest in Proxmox"));
        }
        self.ha_and_replication();
        self.backup_jobs();
    }

    fn ha_and_replication(&mut self) {
        let uses = [(self.live.in_ha, "HA"), (self.case.cluster.replicated.contains(self.id), "replication")];
        for (_, what) in uses.into_iter().filter(|(uses, _)| *uses) {
            if !self.before.purges {
                let hint = format!("take it out of {what} in Proxmox first, and add its successor afterwards");
                self.refuse(format!("it is in {what}, so Proxmox would stop it and then refuse to remove it"), hint);
            } else if self.case.need.made().is_some() {
                let leaves = problem(format!("{} drops out of {what}", self.name));
                self.case.say(Verdict::Warning, leaves.hint("add it again in Proxmox afterwards"));
            }
        }
    }

    fn backup_jobs(&mut self) {
        let (id, name, purges) = (self.id, self.name, self.before.purges);
        let successor = self.case.need.made();
        let keeps_id = successor.is_some_and(|made| made.id.as_ref() == Some(id));
        let leaves_pool = self.live.pool.is_some() && successor.is_some_and(|made| made.pool != self.live.pool);
        let Some(jobs) = &self.case.cluster.jobs else {
            if successor.is_some() && (purges || !keeps_id || leaves_pool) {
                let unchecked = problem("a replacement may drop out of its backup jobs, which the token may not read");
                self.case.say(Verdict::Skipped, unchecked.hint("grant it Sys.Audit on /"));
            }
            return;
        };
        for Job { name: job, ids, pool } in jobs {
            // One that Terraform keeps is judged as the plan leaves it.
            let planned = self.case.needs.jobs.iter().find(|planned| planned.name == *job);
            let ids = planned.map_or(ids, |planned| &planned.ids);
            let named = problem(format!("the backup job {job} names {name} by its id, {id}"));
            let note = match successor {
                Some(_) if leaves_pool && *pool == self.live.pool => {
                    problem(format!("{name} drops out of the backup job {job}, as it leaves that job's pool"))
                        .hint("put it in the pool again afterwards, or have the job name its id")
                }
                _ if !ids.contains(id) => continue,
                _ if purges && (keeps_id || planned.is_some()) => {
                    let hint = match self.case.need.plain_key {
                        Some(_) => {
                            format!("run `qm set {id} --scsihw lsi`, take scsihw_unset out, and apply that first")
                        }
                        None => "set purge_on_destroy = false on the resource, and apply that first".into(),
                    };
                    self.refuse(format!("its replacement would drop it from the backup job {job}"), hint);
                    continue;
                }
                Some(_) if keeps_id => continue,
                Some(_) => named.hint("its successor has another: change the job in Proxmox, or it gets no backups"),
                None if purges => continue,
                None => named.hint("take the id out of the job in Proxmox, which otherwise reports an error for it"),
            };
            self.case.say(Verdict::Warning, note);
        }
    }
}
