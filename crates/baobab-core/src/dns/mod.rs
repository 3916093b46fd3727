//! Forward and reverse zones from the hosts and the extra records. All pure but [`query`].

mod check;
pub mod file;
pub mod query;
mod record;
#[cfg(test)]
mod tests;
mod zones;

pub use record::{Data, Record, check_ttl, zone_name};
pub use zones::{Dns, Member, Zone, Zones, reverse_zones};

/// Whether `name` is `zone` or lies below it.
fn within(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// A name, and each that it lies below.
fn upward(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.split_once('.')?.1))
}

/// A name as written in the settings, in full. A final dot says that it is already.
pub fn qualify(written: &str, zone: &str) -> String {
    let name = written.trim().to_lowercase();
    match name.strip_suffix('.') {
        Some(absolute) => absolute.into(),
        None if name == "@" || name.is_empty() => zone.into(),
        None if within(&name, zone) => name,
        None => format!("{name}.{zone}"),
    }
}
