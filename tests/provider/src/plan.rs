//! From a configuration and the prior state to the planned state, and what forces a replacement.

use serde_json::{Map, Value, json};
use tf_provider::AttributePath;

use crate::schema::{Attribute, Block, ForceNewWhen};
use crate::value::{is_unknown, items, text, unknown};

/// Fills in defaults and computed values. `prior` is null for something new.
pub fn planned(block: &Block, config: &Value, prior: &Value) -> Value {
    let mut state = Map::new();
    for (name, attribute) in &block.attributes {
        let (written, before) = (&config[name], &prior[name]);
        let value = match &attribute.default {
            _ if attribute.diff_suppressed && is_reordered(written, before) => before.clone(),
            _ if !written.is_null() => written.clone(),
            Some(default) => default.clone(),
            None if attribute.computed && prior.is_null() => unknown(),
            None if attribute.computed => before.clone(),
            None => Value::Null,
        };
        state.insert(name.clone(), value);
    }
    for (name, nested) in &block.block_types {
        let value = if is_unknown(&config[name]) {
            unknown()
        } else {
            (items(&config[name]).iter().enumerate())
                .map(|(index, item)| {
                    let before = match name.as_str() {
                        "disk" => disk(prior, text(&item["interface"])),
                        _ => prior[name].get(index),
                    };
                    planned(&nested.block, item, before.unwrap_or(&Value::Null))
                })
                .collect()
        };
        state.insert(name.clone(), value);
    }
    state.into()
}

pub fn disk<'a>(vm: &'a Value, interface: &str) -> Option<&'a Value> {
    items(&vm["disk"]).iter().find(|disk| disk["interface"] == interface)
}

fn is_reordered(written: &Value, before: &Value) -> bool {
    let covers = |a: &Value, b: &Value| items(a).iter().all(|item| items(b).contains(item));
    written.is_array() && before.is_array() && covers(written, before) && covers(before, written)
}

/// Gives whatever is still unknown an empty value.
pub fn settle(block: &Block, state: &mut Value) {
    for (name, attribute) in &block.attributes {
        if is_unknown(&state[name]) {
            state[name] = attribute.is_list().then(|| json!([])).into();
        }
    }
    for (name, nested) in &block.block_types {
        for item in state[name].as_array_mut().into_iter().flatten() {
            settle(&nested.block, item);
        }
    }
}

pub fn replace_paths(block: &Block, prior: &Value, planned: &Value) -> Vec<AttributePath> {
    let mut paths = Vec::new();
    for (name, attribute) in &block.attributes {
        if forces_new(name, attribute, prior, planned) {
            paths.push(AttributePath::new(name.clone()));
        }
    }
    for (name, nested) in &block.block_types {
        let count = |state: &Value| items(&state[name]).len();
        if nested.force_new && count(prior) != count(planned) {
            paths.push(AttributePath::new(name.clone()));
        }
        for index in 0..count(prior).max(count(planned)) {
            for inner in replace_paths(&nested.block, &prior[name][index], &planned[name][index]) {
                let mut path = AttributePath::new(name.clone()).index(index as i64);
                path.add_steps(inner);
                paths.push(path);
            }
        }
    }
    paths
}

fn forces_new(name: &str, attribute: &Attribute, prior: &Value, planned: &Value) -> bool {
    let (before, after) = (&prior[name], &planned[name]);
    // The real provider's SDK tells no unset value from an empty one.
    let is_unset = |value: &Value| value.is_null() || value == "";
    let left_to_provider = attribute.computed && prior.is_null() && is_unknown(after);
    let changed = before != after && !(is_unset(before) && is_unset(after)) && !left_to_provider;
    attribute.force_new
        && changed
        && match attribute.force_new_when {
            None => true,
            Some(ForceNewWhen::MigrateIsFalse) => planned["migrate"] != true,
            Some(ForceNewWhen::NewValueDiffersFromId) => {
                after != -1 && after.as_i64() != text(&prior["id"]).parse().ok()
            }
            Some(ForceNewWhen::BlockPresentBeforeAndAfter) => !prior.is_null() && !planned.is_null(),
        }
}
