//! Mistakes in a picture, all found before anything changes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::generate::OldZone;
use super::picture::{Picture, has_sources};
use crate::config::{Environment, Stage};
use crate::dns::{self, Member, Zones};
use crate::error::{Result, fail_on, problem};
use crate::event::Problem;
use crate::fleet;
use crate::inventory::Written;
use crate::session::Session;
use crate::{names, platform};

impl Picture {
    pub fn check(&self, session: &Session<'_>) -> Result<()> {
        fail_on(self.problems(session))
    }

    /// Notes and warnings are reported on the way.
    pub fn problems(&self, session: &Session<'_>) -> Vec<Problem> {
        let env = &session.env;
        let mut problems = self.census.problems.clone();
        problems.extend(self.shared_addresses(session));
        problems.extend(self.clashes_with_hand_kept(env));
        problems.extend(env.lab.others(env).iter().flat_map(|other| self.claims_of(env, other)));
        problems.extend(self.zones.problems.iter().cloned());
        problems.extend(
            self.zones
                .servers
                .iter()
                .filter(|server| !server.addresses.is_empty())
                .filter_map(|server| self.endpoint(server).err()),
        );
        problems.extend(self.playbook_problems(session));
        problems.extend(self.leak(session));
        // Hosts that are still unknown may yet fill a gap, and a file that can't be read only seems to leave one.
        if !self.census.partial && self.survey.problems(env).is_empty() {
            problems.extend(self.zones.gaps.iter().cloned());
            problems.extend(self.unmatched(session));
        }
        problems
    }

    pub fn playbook_problems(&self, session: &Session<'_>) -> Vec<Problem> {
        let env = &session.env;
        let named = env.playbooks.iter().flat_map(|(stage, paths)| paths.iter().map(|path| (stage.name(), path)));
        let missing = named.filter(|(_, path)| !path.is_file()).map(|(stage, path)| {
            problem(format!("the playbook {} doesn't exist", env.lab.show(path)))
                .hint(format!("make it, or name another in playbooks.{stage}"))
        });
        let may_stay_shut = session.secrets.quiet && !session.secrets.has_password(env);
        let unread = self.survey.problems(env).into_iter().filter(|(_, is_vault)| !(*is_vault && may_stay_shut));
        missing.chain(unread.map(|(problem, _)| problem)).collect()
    }

    fn unmatched(&self, session: &Session<'_>) -> Vec<Problem> {
        let (env, options, survey) = (&session.env, &session.options, &self.survey);
        if !env.generate && !has_sources(&env.inventory) {
            let missing = problem(format!("there is no inventory at {}", env.lab.show(&env.inventory)));
            return vec![missing.hint("set inventory.dir to your inventory's file or folder")];
        }
        let mut problems = Vec::new();
        let site = &env.playbooks[&Stage::Site];
        let groups = || names::list(survey.hosts.values().flat_map(|host| &host.groups).collect::<BTreeSet<_>>());
        if site.iter().any(|path| path.is_file()) && survey.hosts_of(site).is_empty() {
            let patterns = survey.plays(site).map(|play| format!("hosts: {}", play.pattern));
            let idle = problem(format!("{} matches no host", names::list(site.iter().map(|path| env.lab.show(path)))));
            problems.push(idle.with(patterns).hint(format!("the groups are: {}", groups())));
        } else {
            for play in survey.plays(site).filter(|play| play.hosts.is_empty()) {
                session.reporter.note(problem(format!("the play for {} matches no host", play.pattern)));
            }
        }
        if let (Some(limit), true) = (&options.limit, survey.limited.as_ref().is_some_and(BTreeSet::is_empty)) {
            let known = survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().chain([name]));
            let hint = names::suggestion(limit, known.collect::<BTreeSet<_>>());
            problems.push(problem(format!("--limit {limit} matches no host")).hint(hint));
        }
        let can_bootstrap = |host: &&String| {
            self.census
                .fleet
                .get(host.as_str())
                .map_or(!env.generate && survey.hosts.contains_key(*host), |host| host.managed)
        };
        for host in options.bootstrap.iter().filter(|host| !can_bootstrap(host)) {
            problems.push(
                problem(format!("--bootstrap {host} names no managed host"))
                    .hint(names::suggestion(host, self.ours(session))),
            );
        }
        problems
    }

    fn shared_addresses(&self, session: &Session<'_>) -> Vec<Problem> {
        let mut users: BTreeMap<IpAddr, Vec<&Member>> = BTreeMap::new();
        for member in &self.members {
            member.addresses.iter().for_each(|ip| users.entry(*ip).or_default().push(member));
        }
        let mut problems = Vec::new();
        for (ip, members) in users.into_iter().filter(|(_, members)| members.len() > 1) {
            let width = members.iter().map(|member| member.name.len()).max().unwrap_or_default();
            let places = members.iter().take(10).map(|member| format!("{:width$}  {}", member.name, member.place));
            let many = if members.len() == 2 { "two".into() } else { members.len().to_string() };
            let shared = problem(format!("{many} hosts have the address {ip}")).with(places);
            // One machine under two names is common in inventories that people keep.
            match members.iter().any(|member| self.census.fleet.contains_key(member.name.as_str())) {
                true => problems.push(shared.hint("give one of them another address")),
                false if session.env.dns.is_some() => {
                    session.reporter.warn(shared.hint("its reverse name goes to the first"))
                }
                false => {}
            }
        }
        problems
    }

    fn clashes_with_hand_kept(&self, env: &Environment) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, host) in &self.census.fleet {
            let by_hand = self.survey.by_hand.get(&**name);
            let reached_at = host.vars.get("ansible_host").and_then(|address| address.as_str());
            let theirs = ["baobab_ip", "ansible_host"].into_iter().filter_map(|key| by_hand?.get(key));
            let differs = |theirs: &&String| {
                Some(theirs.as_str()) != reached_at
                    && fleet::address(theirs).is_some_and(|ip| !host.addresses().any(|own| own == ip))
            };
            if let (Some(ip), Some(theirs)) = (host.ip, theirs.into_iter().find(differs)) {
                let file = by_hand.and_then(|vars| vars.get("inventory_file")).cloned().unwrap_or_default();
                let places = [format!("{ip}  from Terraform"), format!("{theirs}  {file}")];
                let both = problem(format!("{name} is both generated and kept by hand, with different addresses"));
                problems.push(
                    both.with(places).hint("take the address out of the hand-kept file, or rename one of the two"),
                );
            }
        }
        let in_groups =
            self.survey.hosts.iter().flat_map(|(name, host)| host.groups.iter().map(move |group| (group, name)));
        let shadowed: BTreeSet<&String> =
            in_groups.filter(|(group, member)| group != member).map(|(group, _)| group).collect();
        for name in shadowed.into_iter().filter(|group| self.census.fleet.contains_key(group.as_str())) {
            let both = problem(format!("{name} is the name of a host, and of a group with other hosts"));
            problems.push(
                both.at(env.lab.show(&env.inventory))
                    .hint("rename one, or plays for the group would reach that host alone"),
            );
        }
        problems
    }

    /// What another environment's generated files and settings claim on the same network or cluster.
    fn claims_of(&self, env: &Environment, other: &Environment) -> Vec<Problem> {
        let (one_network, one_cluster) = (other.network == env.network, platform::share_cluster([env, other]));
        let Some(Ok(theirs)) = (one_network || one_cluster).then(|| Written::read(other)) else {
            return Vec::new();
        };
        let apart = "if the two are on separate networks, give each its own network setting";
        let claims = |host: &fleet::Host| {
            let id = host.vm_id().filter(|_| one_cluster).map(|id| format!("VM id {id}"));
            host.addresses().filter(|_| one_network).map(|ip| format!("address {ip}")).chain(id).collect::<Vec<_>>()
        };
        let taken: BTreeMap<String, _> = theirs
            .fleet
            .iter()
            .flat_map(|(name, host)| claims(host).into_iter().map(move |claim| (claim, (name, host))))
            .collect();
        let mut problems = Vec::new();
        for (name, host) in &self.census.fleet {
            for (claim, (their_name, their_host)) in claims(host).iter().filter_map(|claim| taken.get_key_value(claim))
            {
                if host.managed || their_host.managed {
                    let places = [
                        format!("{name}  in {}", env.name),
                        format!("{their_name}  {}", env.lab.show(&other.hosts_file())),
                    ];
                    let claimed = problem(format!("the {claim} belongs to {}", other.name)).with(places);
                    problems.push(claimed.hint(if one_network {
                        format!("choose another; {apart}")
                    } else {
                        "choose another".into()
                    }));
                }
            }
        }
        let networks = other.dns.as_ref().and_then(|dns| dns.networks.as_deref());
        let served = || OldZone::read_all(other, &Zones::default()).unwrap_or_default().into_keys().collect();
        let their_zones: BTreeSet<String> = networks.map_or_else(served, dns::reverse_zones);
        for zone in self.zones.zones.iter().skip(1).filter(|zone| one_network && their_zones.contains(&zone.name)) {
            let claimed = problem(format!("the reverse zone {} belongs to {}", zone.name, other.name))
                .at(env.layers.place(&["dns"]));
            problems.push(claimed.hint(format!("set dns.networks so that only one of them serves it; {apart}")));
        }
        problems
    }

    /// The generated files get committed.
    fn leak(&self, session: &Session<'_>) -> Option<Problem> {
        let env = &session.env;
        let text = (env.generate && !session.reporter.redactor.borrow().is_empty()).then(|| self.hosts_body(env))?;
        let name = session
            .secrets
            .found_in(&text)
            .or_else(|| session.reporter.redactor.borrow().holds_long(&text).then(|| "a secret".into()))?;
        let leak = problem(format!("the generated inventory would hold {name}")).at(env.lab.show(&env.hosts_file()));
        Some(leak.hint("take it out of the output and the settings' vars, and keep it in Ansible Vault"))
    }

    /// Settings' variables that a hand-kept file overrides.
    pub fn shadowed(&self, env: &Environment) -> Vec<Problem> {
        let mut by_variable: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for (name, host) in &self.survey.hosts {
            let is_own = |variable: &&String| {
                self.census.fleet.get(name.as_str()).is_some_and(|host| host.vars.contains_key(*variable))
            };
            host.shadowed
                .iter()
                .filter(|variable| !is_own(variable))
                .for_each(|variable| by_variable.entry(variable).or_default().push(name));
        }
        let warning = |(variable, hosts): (&String, Vec<&String>)| {
            problem(format!("Ansible takes {variable} from elsewhere than the settings"))
                .with([
                    env.layers.place(&["vars", variable]),
                    format!("group_vars or host_vars of {}", names::list(hosts)),
                ])
                .hint("keep it in one place, or Terraform and Ansible may disagree")
        };
        by_variable.into_iter().map(warning).collect()
    }
}
