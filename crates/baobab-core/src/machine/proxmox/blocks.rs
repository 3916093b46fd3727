//! Reading the provider's blocks in one side of a plan.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::fleet::is_unknown;

/// The provider writes an empty text or 0 for what is not set.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() && !is_unknown(value) => Some(text.clone()),
        Value::Number(number) if number.as_i64().is_some_and(|number| number > 0) => Some(number.to_string()),
        _ => None,
    }
}

pub fn of<'a>(machine: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    machine[name].as_array().into_iter().flatten()
}

/// A VM's, by slot.
pub fn disks(vm: &Value) -> BTreeMap<&str, &Value> {
    of(vm, "disk").filter_map(|disk| Some((disk["interface"].as_str()?, disk))).collect()
}

/// A VM's or a container's.
pub fn cards(machine: &Value) -> impl Iterator<Item = &Value> {
    of(machine, "network_device").chain(of(machine, "network_interface"))
}

/// Of the first card.
pub fn mac_address(machine: &Value) -> &Value {
    cards(machine).next().map_or(&Value::Null, |card| &card["mac_address"])
}

/// Whether a text is given, even if it is only known after the apply.
pub fn is_given(value: &Value) -> bool {
    is_unknown(value) || text(value).is_some()
}

/// Whether a JSON pointer is among `paths`, or leads to one.
pub fn changed(paths: &[String], pointer: &str) -> bool {
    let mut rests = paths.iter().filter_map(|path| path.strip_prefix(pointer));
    rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
}
