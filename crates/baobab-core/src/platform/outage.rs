//! The hosts that a dead node takes with it.

use super::Platform;
use crate::fleet::Fleet;
use crate::machine::proxmox::outage::{Outage, Stranded};
use crate::plan::Guest;

impl Guest {
    /// After some minutes Proxmox lists a dead node's guests with no name, and its templates as guests.
    pub fn is_faceless(&self, outage: &Outage) -> bool {
        self.name.is_empty() && outage.down.contains(&self.node)
    }
}

impl Platform<'_> {
    /// It goes by the node, since at first Proxmox still lists such guests as running.
    pub fn stranded(&self, fleet: &Fleet, guests: &[Guest], outage: Outage) -> Stranded {
        let some_are_faceless = guests.iter().any(|guest| guest.is_faceless(&outage));
        let mut stranded = Stranded { outage, ..Stranded::default() };
        for (name, host) in fleet {
            match self.guests_of(name, host, guests)[..] {
                [guest] if stranded.outage.down.contains(&guest.node) => {
                    stranded.hosts.insert(name.to_string(), guest.node.clone());
                }
                [] if some_are_faceless && host.vm_id().is_none() && host.is_own_guest() => {
                    stranded.unsure.insert(name.to_string());
                }
                _ => {}
            }
        }
        stranded
    }
}
