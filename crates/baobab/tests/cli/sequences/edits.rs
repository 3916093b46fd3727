//! What users do to the hosts in their Terraform files. A move that doesn't fit the lab gives `None`.

use super::root::{Host, Shape};
use super::world::World;

/// Few, so that a name comes back for another machine, and the environments share some.
pub const NAMES: [&str; 7] = ["db", "git", "mail", "nas", "proxy", "web", "wiki"];

impl World {
    pub fn add_host(&mut self) -> Option<()> {
        let root = self.dice.below(self.env().roots.len());
        self.add_host_to(root)
    }

    pub fn add_host_to(&mut self, root: usize) -> Option<()> {
        let name = self.free_name()?;
        let ip = format!("10.99.0.{}", self.next_number());
        let host = Host { key: self.key_for(root, &name), name: name.clone(), ip, generation: 0 };
        let place = self.dice.below(self.env().roots[root].hosts.len() + 1);
        self.env_mut().roots[root].insert(place, host);
        self.edited(root, format!("add {name} at place {place}"))
    }

    pub fn remove_host(&mut self) -> Option<()> {
        let (root, place) = self.some_host()?;
        let host = self.env_mut().roots[root].hosts.remove(place);
        self.edited(root, format!("remove {}", host.name))
    }

    pub fn bump_generation(&mut self) -> Option<()> {
        let (root, place) = self.some_host()?;
        self.bump_generation_of(root, place)
    }

    pub fn bump_generation_of(&mut self, root: usize, place: usize) -> Option<()> {
        let host = &mut self.env_mut().roots[root].hosts[place];
        host.generation += 1;
        let what = format!("raise the generation of {}", host.name);
        self.edited(root, what)
    }

    pub fn rename_host(&mut self) -> Option<()> {
        let (root, place) = self.some_host()?;
        let name = self.free_name()?;
        let old = self.env().roots[root].hosts[place].clone();
        let keeps_key = self.env().roots[root].shape == Shape::Keyed && self.dice.one_in(2);
        let key = if keeps_key { old.key.clone() } else { self.key_for(root, &name) };
        let what = format!("rename {} to {name}", old.name);
        self.rewrite(root, place, Host { key, name, ..old }, what)
    }

    pub fn rekey_host(&mut self) -> Option<()> {
        let (root, place) = self.some_host().filter(|(root, _)| self.env().roots[*root].shape == Shape::Keyed)?;
        let old = self.env().roots[root].hosts[place].clone();
        let (key, what) = (self.key_for(root, &old.name), format!("re-key {}", old.name));
        self.rewrite(root, place, Host { key, ..old }, what)
    }

    pub fn move_host(&mut self) -> Option<()> {
        self.move_host_between_stacks().map(drop)
    }

    /// Gives the root in which the host now comes first.
    pub fn move_host_between_stacks(&mut self) -> Option<usize> {
        let (from, place) = self.some_host().filter(|_| self.env().roots.len() == 2)?;
        let (host, to) = (self.env_mut().roots[from].hosts.remove(place), 1 - from);
        let (key, what) = (self.key_for(to, &host.name), format!("take {} from the other stack", host.name));
        self.env_mut().roots[to].insert(0, Host { key, ..host });
        self.edited(to, what);
        Some(to)
    }

    /// Puts `new` in a host's place, with or without a `moved` block.
    fn rewrite(&mut self, index: usize, place: usize, new: Host, mut what: String) -> Option<()> {
        let wants_block = self.dice.one_in(2);
        let root = &mut self.env_mut().roots[index];
        let (from, to) = (root.hosts[place].key.clone(), new.key.clone());
        if from == to {
            root.hosts[place] = new;
            return self.edited(index, what + ", under the same key");
        }
        root.hosts.remove(place);
        root.insert(place, new);
        // A pooled disk would keep its old name, and the next host of that name would overwrite it.
        if wants_block && matches!(root.shape, Shape::Plain | Shape::Keyed) {
            root.moved.push((from, to));
            what += ", with a moved block";
        }
        self.edited(index, what)
    }

    /// A root, and a place among its hosts.
    fn some_host(&mut self) -> Option<(usize, usize)> {
        let roots = &self.envs[self.focus].roots;
        let root = self.dice.index(roots)?;
        Some((root, self.dice.index(&roots[root].hosts)?))
    }

    fn free_name(&mut self) -> Option<String> {
        let taken: Vec<&str> = self.env().roots.iter().flat_map(|root| &root.hosts).map(|host| &*host.name).collect();
        let free: Vec<&str> = NAMES.into_iter().filter(|name| !taken.contains(name)).collect();
        self.dice.pick(&free).map(String::from)
    }

    fn key_for(&mut self, root: usize, name: &str) -> String {
        match self.env().roots[root].shape {
            Shape::Keyed => format!("k{}", self.next_number()),
            _ => name.into(),
        }
    }

    fn edited(&mut self, root: usize, what: String) -> Option<()> {
        self.tell(format!("{}/{}: {what}", self.env().name, self.env().roots[root].stack));
        Some(())
    }
}
