//! What users do to whole environments, and how they mend it. A move that doesn't fit the lab gives `None`.

use super::environment::{Environment, Origin, Settings, folders};
use super::rule::Consent;
use super::world::World;

const MOST_ENVIRONMENTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    // In the order of mending: each can have baobab refuse the cure of those after it.
    Typo,
    Copied,
    Renamed,
    SettingsRemoved,
    StackDropped,
    StateLost,
}

fn troubles_of(env: &Environment) -> Vec<Trouble> {
    let all = [
        (Trouble::Typo, env.settings.has_typo),
        (Trouble::Copied, env.origin == Origin::Copied),
        (Trouble::Renamed, matches!(env.origin, Origin::Renamed(_))),
        (Trouble::SettingsRemoved, env.settings.removed),
        (Trouble::StackDropped, env.settings.stack_dropped),
        (Trouble::StateLost, env.has_lost_state()),
    ];
    all.into_iter().filter(|(_, holds)| *holds).map(|(trouble, _)| trouble).collect()
}

impl World {
    /// Each with the index of its environment.
    pub fn troubles(&self) -> Vec<(Trouble, usize)> {
        let mut all = Vec::new();
        for (index, env) in self.envs.iter().enumerate() {
            all.extend(troubles_of(env).into_iter().map(|trouble| (trouble, index)));
        }
        all
    }

    pub fn copy_environment(&mut self) -> Option<()> {
        if self.envs.len() == MOST_ENVIRONMENTS {
            return None;
        }
        let old = self.env().name.clone();
        let new = format!("copy{}", self.next_number());
        let mut copy = Environment { name: new.clone(), origin: Origin::Copied, ..self.env().clone() };
        for root in &mut copy.roots {
            (root.pool, root.lost_state) = (self.next_number(), None);
        }
        let (count, how) = match self.dice.below(3) {
            0 => {
                copy.settings = Settings { removed: true, ..Settings::default() };
                (1, "without its settings")
            }
            1 => {
                copy.settings.points_at = Some(old.clone());
                (2, "with settings that name the old folders")
            }
            _ => (2, "with its settings"),
        };
        for (from, to) in folders(&old).iter().zip(folders(&new)).take(count) {
            self.lab.sh(&format!("[ ! -e {from} ] || cp -r {from} {to}")).ok();
        }
        self.focus = self.envs.len();
        self.envs.push(copy);
        self.did(format!("is a copy of {old}, {how}"));
        // The typo hides that the two have one state.
        if self.env().settings.points_at.is_some() && self.dice.one_in(2) {
            self.make_typo();
        }
        Some(())
    }

    pub fn rename_environment(&mut self) -> Option<()> {
        let env = self.env();
        if env.origin != Origin::Own || env.has_lost_state() || env.roots[0].machines(&self.lab, &env.name).is_empty() {
            return None;
        }
        let (old, new) = (env.name.clone(), format!("moved{}", self.next_number()));
        self.move_folders(new, Origin::Renamed(old.clone()));
        self.did(format!("is the new name of {old}"))
    }

    pub fn remove_settings(&mut self) -> Option<()> {
        if self.env().settings.removed {
            return None;
        }
        self.env_mut().settings.removed = true;
        self.did("remove the settings")
    }

    pub fn toggle_protection(&mut self) -> Option<()> {
        if !self.disks.is_protected(self.env()) || self.env().settings.removed {
            return None;
        }
        let settings = &mut self.env_mut().settings;
        settings.protected = !settings.protected;
        let what = format!("set protected to {}", settings.protected);
        self.did(what)
    }

    pub fn unprotect(&mut self) -> Option<()> {
        let env = self.env();
        if env.says_protected() || !self.disks.is_protected(env) {
            return None;
        }
        let name = env.name.clone();
        self.run(&format!("state unprotect {name} --confirm={name}"), &Consent::Nothing, None);
        self.disks.unprotect(&name);
        Some(())
    }

    pub fn drop_stack(&mut self) -> Option<()> {
        if self.env().listed_roots().len() < 2 {
            return None;
        }
        self.env_mut().settings.stack_dropped = true;
        self.did("drop the stack data from the settings")
    }

    /// In the settings of another environment: the one whose folders this one names, if it does.
    pub fn make_typo(&mut self) -> Option<()> {
        let shared = self.envs.iter().position(|env| Some(&env.name) == self.env().settings.points_at.as_ref());
        let index = shared.unwrap_or_else(|| self.dice.below(self.envs.len()));
        let other = &mut self.envs[index];
        if index == self.focus || other.settings.removed || other.settings.has_typo {
            return None;
        }
        other.settings.has_typo = true;
        let what = format!("{}: make a typo in the settings", other.name);
        self.tell(what);
        Some(())
    }

    pub fn lose_state(&mut self) -> Option<()> {
        let (index, pool) = (self.dice.below(self.env().roots.len()), self.next_number());
        let env = &mut self.envs[self.focus];
        let root = &mut env.roots[index];
        let file = root.state_file(&env.name);
        if env.origin != Origin::Own || !self.lab.exists(&file) {
            return None;
        }
        (root.lost_state, root.pool) = (Some(self.lab.read(&file)), pool);
        self.lab.sh(&format!("rm {file}*")).ok();
        self.disks.abandon(&env.name, root.stack);
        let what = format!("lose the state of {}", root.stack);
        self.did(what)
    }

    pub fn lose_store(&mut self) -> Option<()> {
        if !self.lab.exists(".baobab") {
            return None;
        }
        self.lab.remove(".baobab");
        self.tell("lose .baobab/".into());
        Some(())
    }

    pub fn mend(&mut self) -> Option<()> {
        let (trouble, index) = self.troubles().into_iter().min()?;
        self.focus = index;
        match trouble {
            Trouble::Typo => {
                self.env_mut().settings.has_typo = false;
                self.did("mend the typo")
            }
            Trouble::Copied if self.dice.one_in(2) => self.remove_copy(),
            Trouble::Copied => self.remove_copied_states(),
            Trouble::Renamed => self.claim_or_rename_back(),
            Trouble::SettingsRemoved => {
                self.env_mut().settings.removed = false;
                self.did("restore the settings")
            }
            Trouble::StackDropped if self.dice.one_in(3) => self.forget_stack(),
            Trouble::StackDropped => {
                self.env_mut().settings.stack_dropped = false;
                self.did("list the stack data again")
            }
            Trouble::StateLost => self.restore_states_or_start_afresh(),
        }
    }

    fn remove_copy(&mut self) -> Option<()> {
        let copy = self.envs.remove(self.focus);
        self.lab.sh(&format!("rm -rf {}", folders(&copy.name).join(" "))).ok();
        self.focus = 0;
        self.tell(format!("{}: remove it", copy.name));
        Some(())
    }

    fn remove_copied_states(&mut self) -> Option<()> {
        let pools: Vec<usize> = (0..self.env().roots.len()).map(|_| self.next_number()).collect();
        let env = &mut self.envs[self.focus];
        for (root, pool) in env.roots.iter_mut().zip(pools) {
            self.lab.sh(&format!("rm -f {}*", root.state_file(&env.name))).ok();
            // The copy may have made machines of its own, which are orphans now.
            self.disks.abandon(&env.name, root.stack);
            root.pool = pool;
        }
        self.lab.sh(&format!("rm -rf environments/{}/inventory", env.name)).ok();
        (env.origin, env.settings.points_at) = (Origin::Own, None);
        self.did("remove the copied states and inventory, and use its own folders")
    }

    fn claim_or_rename_back(&mut self) -> Option<()> {
        let Origin::Renamed(old) = self.env().origin.clone() else { return None };
        let new = self.env().name.clone();
        if !self.dice.one_in(4) {
            for confirm in ["--confirm".into(), format!("--confirm={old}")] {
                if self.run(&format!("state claim {new} {confirm}"), &Consent::Nothing, None).code == 0 {
                    self.disks.hand_over(&old, &new);
                    self.env_mut().origin = Origin::Own;
                    self.run(&format!("inventory {new}"), &Consent::Nothing, None);
                    return Some(());
                }
            }
        }
        self.move_folders(old, Origin::Own);
        self.did(format!("is no longer called {new}"))
    }

    fn forget_stack(&mut self) -> Option<()> {
        let name = self.env().name.clone();
        self.run(&format!("state forget {name} --stack data --confirm={name}"), &Consent::Nothing, None);
        let root = self.env_mut().roots.pop()?;
        self.env_mut().settings.stack_dropped = false;
        self.lab.remove(&root.dir(&name));
        self.disks.abandon(&name, root.stack);
        self.did("remove the root of the stack data")
    }

    fn restore_states_or_start_afresh(&mut self) -> Option<()> {
        let env = &mut self.envs[self.focus];
        let mut lost = env.roots.iter().filter(|root| root.lost_state.is_some());
        if lost.any(|root| self.lab.exists(&root.state_file(&env.name))) || self.dice.one_in(3) {
            return self.start_afresh();
        }
        for root in &mut env.roots {
            if let Some(state) = root.lost_state.take() {
                self.lab.write(&root.state_file(&env.name), state);
            }
        }
        self.did("restore the state")
    }

    fn move_folders(&mut self, name: String, origin: Origin) {
        for (from, to) in folders(&self.env().name).iter().zip(folders(&name)) {
            self.lab.sh(&format!("[ ! -e {from} ] || mv {from} {to}")).ok();
        }
        let env = self.env_mut();
        (env.name, env.origin) = (name, origin);
    }

    fn did(&mut self, what: impl std::fmt::Display) -> Option<()> {
        self.tell(format!("{}: {what}", self.env().name));
        Some(())
    }
}
