//! One of Proxmox's settings taken apart, and an entry's keys put together.

use std::collections::BTreeMap;

use hcl::Value as Hcl;
use serde_json::Value;

use crate::machine::proxmox::shape::gibibytes;

/// A setting such as `tank:vm-7-disk-0,size=8G,ssd=1`.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The part that has no name.
    pub bare: String,
    named: BTreeMap<String, String>,
}

impl Options {
    pub fn read(value: &Value) -> Self {
        let mut options = Self::default();
        for part in value.as_str().map_or_else(|| value.to_string(), String::from).split(',') {
            match part.split_once('=') {
                Some((name, value)) => drop(options.named.insert(name.into(), value.into())),
                None => options.bare = part.into(),
            }
        }
        options
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.named.get(name).map(String::as_str)
    }

    /// The part that may go without its name.
    pub fn main(&self, name: &str) -> &str {
        self.get(name).unwrap_or(&self.bare)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    /// Proxmox takes several words for yes, and writes this one.
    pub fn flag(&self, name: &str) -> Option<bool> {
        Some(self.get(name)? == "1")
    }

    pub fn gib(&self) -> Option<f64> {
        gibibytes(self.get("size")?)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.keys().map(String::as_str)
    }
}

/// The storage of a volume. A path on the node has none.
pub fn storage_of(volume: &str) -> Option<&str> {
    Some(volume.split_once(':')?.0).filter(|_| !volume.starts_with('/'))
}

/// In the order in which they were set.
#[derive(Debug, Clone, Default)]
pub struct Keys(pub hcl::Map<String, Hcl>);

impl Keys {
    pub fn set(&mut self, key: &str, value: impl Into<Hcl>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn some(&mut self, key: &str, value: Option<impl Into<Hcl>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// Leaves out the module's default.
    pub fn unless<T: Into<Hcl> + PartialEq>(&mut self, key: &str, value: T, default: T) {
        if value != default {
            self.set(key, value);
        }
    }

    pub fn filled(&mut self, key: &str, keys: Self) {
        if !keys.0.is_empty() {
            self.set(key, keys);
        }
    }

    pub fn list(&mut self, key: &str, items: Vec<Hcl>) {
        if !items.is_empty() {
            self.set(key, items);
        }
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }
}

impl From<Keys> for Hcl {
    fn from(keys: Keys) -> Self {
        Self::Object(keys.0)
    }
}
