//! `hosts.guests`: guests that are not called as their hosts are.
//!
//! A host's name consents to the loss of its machine, so a join only fills in what names leave open. It never takes
//! a machine from one host for another, nor a host from the machine that bears its name.

use std::collections::BTreeMap;

use super::Machine;
use crate::names;

#[derive(Debug, Clone)]
pub struct Join {
    pub stack: String,
    pub host: String,
    /// Its name or its address.
    pub guest: String,
}

#[derive(Debug)]
pub struct Misjoin {
    pub join: Join,
    pub why: String,
}

impl Join {
    pub fn names(&self, machine: &Machine) -> bool {
        machine.address == self.guest || machine.own_name() == Some(&self.guest)
    }
}

/// `hosts` holds each machine's host by names, and gets the joins that hold. Each join comes with its host's VM id.
pub(super) fn apply<'a>(
    joins: impl Iterator<Item = (&'a Join, Option<&'a str>)>,
    machines: &[(&str, &Machine)],
    hosts: &mut [Option<&'a str>],
) -> Vec<Misjoin> {
    let mut joins = joins.peekable();
    if joins.peek().is_none() {
        return Vec::new();
    }
    let mut called: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    let mut of_host: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (at, (stack, machine)) in machines.iter().enumerate() {
        for name in machine.own_name().into_iter().chain([machine.address.as_str()]) {
            called.entry((stack, name)).or_default().push(at);
        }
        hosts[at].into_iter().for_each(|host| of_host.entry(host).or_default().push(at));
    }
    let addresses = |found: &[usize]| names::list(found.iter().map(|at| &machines[*at].1.address));

    let found = joins.filter_map(|(join, id)| Some((join, id, called.get(&(&*join.stack, &*join.guest))?)));
    let found: Vec<_> = found.collect();
    let (mut per_machine, mut per_host) = (BTreeMap::<usize, usize>::new(), BTreeMap::<&str, usize>::new());
    for (join, _, named) in &found {
        named.iter().for_each(|at| *per_machine.entry(*at).or_default() += 1);
        *per_host.entry(&join.host).or_default() += 1;
    }

    let (mut holding, mut misjoins) = (Vec::new(), Vec::new());
    for (join, id, named) in found {
        let (at, own) = (named[0], of_host.get(&*join.host).map_or(&[][..], Vec::as_slice));
        let other_id = machines[at].1.vm_id.as_deref().zip(id).filter(|(its, hosts)| its != hosts);
        let why = match (hosts[at], other_id) {
            _ if named.len() > 1 => format!("that is the name of {}", addresses(named)),
            (Some(other), _) if other != join.host => format!("that is the guest of {other}"),
            (None, _) if !own.is_empty() => format!("its name makes it the host of {}", addresses(own)),
            (_, Some((its, hosts))) => format!("that guest has the id {its}, and the host {hosts}"),
            _ if per_machine[&at] > 1 => "another host is joined to it too".into(),
            _ if per_host[&*join.host] > 1 => "another stack joins it too".into(),
            _ => {
                holding.push((join, at, own));
                continue;
            }
        };
        misjoins.push(Misjoin { join: join.clone(), why });
    }
    for (join, at, rivals) in holding {
        rivals.iter().for_each(|rival| hosts[*rival] = None);
        hosts[at] = Some(&join.host);
    }
    misjoins
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Host;
    use crate::machine::Roll;

    /// The machines' hosts, then what is wrong. Of the hosts db, web and wiki, the last has the VM id 7.
    fn named(guests: &[(&str, &str)], joins: &[(&str, &str)]) -> String {
        let mut roll = Roll::default();
        ["db", "web"].into_iter().for_each(|name| roll.add_name(name));
        let vm = json!({ "vm_id": 7 }).as_object().unwrap().clone();
        roll.add_host("wiki", &Host { stack: "main".into(), vm, ..Host::default() });
        let join =
            |(host, guest): &(&str, &str)| Join { stack: "main".into(), host: (*host).into(), guest: (*guest).into() };
        roll.set_joins(joins.iter().map(join).collect());
        let machine = |(address, name): &(&str, &str)| Machine::new(address, &json!({ "name": name, "vm_id": 8 }));
        let mut machines: Vec<Machine> = guests.iter().map(machine).collect();
        let misjoins = roll.name(machines.iter_mut().map(|machine| ("main", machine)).collect());
        let hosts = machines.into_iter().map(|machine| machine.host.unwrap_or_else(|| "-".into()));
        hosts.chain(misjoins.into_iter().map(|misjoin| misjoin.why)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_join_fills_in_what_names_leave_open() {
        assert_eq!(named(&[("x.a", "pg-01"), ("x.b", "web")], &[("db", "pg-01")]), "db, web");
        assert_eq!(named(&[("x.a", "twin"), ("x.b", "twin")], &[("db", "x.b")]), "twin, db");
        assert_eq!(named(&[("x.a", "db"), ("x.b", "db")], &[("db", "x.b")]), "-, db");
        assert_eq!(named(&[("x.a", "pg-01")], &[("db", "gone"), ("nobody", "pg-01")]), "pg-01");
    }

    #[test]
    fn a_join_that_contradicts_a_name_an_id_or_another_join_changes_nothing() {
        assert_eq!(named(&[("x.a", "web")], &[("db", "web")]), "web, that is the guest of web");
        assert_eq!(named(&[("x.a", "db"), ("x.b", "b")], &[("db", "b")]), "db, b, its name makes it the host of x.a");
        assert_eq!(named(&[("x.a", "a"), ("x.b", "a")], &[("db", "a")]), "a, a, that is the name of x.a, x.b");
        assert_eq!(named(&[("x.a", "a")], &[("wiki", "a")]), "a, that guest has the id 8, and the host 7");
        let twice = "another host is joined to it too";
        assert_eq!(named(&[("x.a", "a")], &[("db", "a"), ("web", "x.a")]), format!("a, {twice}, {twice}"));
    }
}
