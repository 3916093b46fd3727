//! An environment as its user knows it: its roots, its settings, and how it came by its state.

use super::root::{Machine, Root};
use crate::harness::Lab;

#[derive(Clone, PartialEq)]
pub enum Origin {
    Own,
    /// Its states came with `cp -r`.
    Copied,
    /// It had this name, and has not been claimed under the new one.
    Renamed(String),
}

#[derive(Clone, Default)]
pub struct Settings {
    pub removed: bool,
    pub protected: bool,
    /// Only the first stack is listed.
    pub stack_dropped: bool,
    pub has_typo: bool,
    /// The stacks' folders are spelled out, and are still those of this other environment.
    pub points_at: Option<String>,
}

#[derive(Clone)]
pub struct Environment {
    pub name: String,
    pub roots: Vec<Root>,
    pub settings: Settings,
    pub origin: Origin,
}

/// The two folders that have an environment's name.
pub fn folders(env: &str) -> [String; 2] {
    [format!("terraform/environments/{env}"), format!("environments/{env}")]
}

impl Environment {
    pub fn says_protected(&self) -> bool {
        self.settings.protected && !self.settings.removed
    }

    /// The roots that baobab is told of.
    pub fn listed_roots(&self) -> &[Root] {
        if self.settings.removed || self.settings.stack_dropped { &self.roots[..1] } else { &self.roots }
    }

    pub fn has_lost_state(&self) -> bool {
        self.roots.iter().any(|root| root.lost_state.is_some())
    }

    pub fn machines(&self, lab: &Lab) -> Vec<Machine> {
        self.roots.iter().flat_map(|root| root.machines(lab, &self.name)).collect()
    }

    pub fn write(&self, lab: &Lab) {
        self.roots.iter().for_each(|root| root.write(lab, &self.name));
        let file = format!("environments/{}/environment.yml", self.name);
        if !self.settings.removed {
            lab.write(&file, self.settings_text());
        } else if lab.exists(&file) {
            lab.remove(&file);
        }
    }

    fn settings_text(&self) -> String {
        let mut text = String::from("stacks:\n");
        for root in self.listed_roots() {
            let dir = root.dir(self.settings.points_at.as_deref().unwrap_or("{env}"));
            text += &format!("  {}: {{ dir: {dir:?} }}\n", root.stack);
        }
        if self.settings.protected {
            text += "protected: true\n";
        }
        if self.settings.has_typo {
            text += "netwrok: home\n";
        }
        text
    }
}
