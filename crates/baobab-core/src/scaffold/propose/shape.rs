//! Tells from an output's expression whether it lists hosts, and under which keys.

use std::collections::{BTreeMap, BTreeSet};

use hcl::Expression;
use serde_json::{Map, Value};

use super::module::Scoped;
use crate::fleet;

/// Locals and modules may refer to each other in a circle.
const MAX_STEPS: usize = 12;
const ADDRESS_KEYS: [&str; 12] = [
    "ip",
    "ip_address",
    "ansible_host",
    "ipv4",
    "ipv4_address",
    "address",
    "ip_addr",
    "ips",
    "ip_addresses",
    "ipv4_addresses",
    "addresses",
    "cidr",
];
/// A map with one of these keys describes one thing, and its keys are no hosts' names.
const ATTRIBUTES: [&str; 6] = ["gateway", "gw", "netmask", "subnet", "nameserver", "ipv6"];
const NAME_KEYS: [&str; 3] = ["hostname", "vm_name", "name"];
const GROUP_KEYS: [&str; 5] = ["groups", "ansible_groups", "tags", "roles", "role"];

/// One entry of a map or a list.
#[derive(Default)]
struct Entry {
    /// Its keys, with the expressions under them.
    keys: BTreeMap<String, Scoped>,
    is_address: bool,
    /// It is itself a map of many things.
    is_collection: bool,
    in_list: bool,
    /// What the entries are made from: their keys, or what a loop runs over.
    origin: BTreeSet<String>,
}

/// The `hosts` keys that the output needs beside its name, or None if it is no list of hosts.
pub fn of(output: &Scoped) -> Option<Map<String, Value>> {
    let entry = entry_of(output, MAX_STEPS);
    if entry.is_collection {
        return None;
    }
    if entry.keys.is_empty() {
        return (entry.is_address && !entry.in_list).then(Map::new);
    }
    let pick = |known: &[&str]| known.iter().find(|key| entry.keys.contains_key(**key)).map(ToString::to_string);
    let nested = || {
        entry.keys.iter().find_map(|(outer, value)| {
            let inner = fields(value, None, MAX_STEPS).keys;
            ADDRESS_KEYS.iter().find(|key| inner.contains_key(**key)).map(|key| format!("{outer}.{key}"))
        })
    };
    let (ip, name) = (pick(&ADDRESS_KEYS).or_else(nested)?, pick(&NAME_KEYS));
    if entry.in_list && name.is_none() {
        return None;
    }
    let keys = [("ip", Some(ip).filter(|ip| ip != "ip")), ("name", name), ("groups", pick(&GROUP_KEYS))];
    let keys = keys.into_iter().filter_map(|(setting, key)| Some((setting.to_string(), key?.into())));
    Some(keys.filter(|(_, key): &(String, Value)| key != "groups").collect())
}

/// Whether the output's entries are objects, which say more than addresses do.
pub fn has_objects(output: &Scoped) -> bool {
    !entry_of(output, MAX_STEPS).keys.is_empty()
}

pub fn origin(output: &Scoped) -> BTreeSet<String> {
    entry_of(output, MAX_STEPS).origin
}

fn key_text(key: &hcl::ObjectKey) -> String {
    key.to_string().trim_matches('"').to_string()
}

fn join(entries: impl IntoIterator<Item = Entry>) -> Entry {
    entries.into_iter().fold(Entry::default(), |mut all, one| {
        all.keys.extend(one.keys);
        all.origin.extend(one.origin);
        all.is_address |= one.is_address;
        all.is_collection |= one.is_collection;
        all.in_list |= one.in_list;
        all
    })
}

/// What an expression is made of without a change of shape.
fn parts((expression, module): &Scoped) -> Vec<Scoped> {
    const KEEP_SHAPE: [&str; 7] = ["merge", "tomap", "tolist", "concat", "sensitive", "nonsensitive", "try"];
    let inner = match expression {
        Expression::Parenthesis(inner) => vec![(**inner).clone()],
        Expression::Conditional(choice) => vec![choice.true_expr.clone(), choice.false_expr.clone()],
        Expression::FuncCall(call) if KEEP_SHAPE.contains(&call.name.name.as_str()) => call.args.clone(),
        _ => return module.follow(expression).into_iter().collect(),
    };
    inner.into_iter().map(|part| (part, module.clone())).collect()
}

fn entry_of(collection: &Scoped, steps: usize) -> Entry {
    let Some(steps) = steps.checked_sub(1) else { return Entry::default() };
    let scoped = |expression: &Expression| (expression.clone(), collection.1.clone());
    let literal = |value: &Expression| fields(&scoped(value), None, steps);
    match &collection.0 {
        Expression::Object(map) => {
            let origin: BTreeSet<String> = map.keys().map(key_text).collect();
            let entries: Vec<Entry> = map.values().map(literal).collect();
            let is_attribute =
                |key: &String| ADDRESS_KEYS.contains(&key.as_str()) || ATTRIBUTES.contains(&key.as_str());
            let given = || entries.iter().zip(map.values()).filter(|(_, value)| **value != Expression::Null);
            let are_addresses = given().all(|(entry, _)| entry.is_address) && !origin.iter().any(is_attribute);
            let all = join(entries);
            Entry { is_address: all.is_address && are_addresses, origin, ..all }
        }
        Expression::Array(items) => Entry { in_list: true, ..join(items.iter().map(literal)) },
        Expression::ForExpr(each) => {
            let source = (each.value_var.as_str(), &scoped(&each.collection_expr));
            let mut origin = entry_of(source.1, steps).origin;
            if origin.is_empty() {
                origin.insert(format!("{}{}", collection.1.address, each.collection_expr));
            }
            // With a condition, it has only some of them.
            if let Some(condition) = &each.cond_expr {
                origin = origin.iter().map(|all| format!("{all} if {condition}")).collect();
            }
            Entry { in_list: each.key_expr.is_none(), origin, ..fields(&scoped(&each.value_expr), Some(source), steps) }
        }
        _ => join(parts(collection).iter().map(|part| entry_of(part, steps))),
    }
}

/// `each` is a `for` expression's variable, and the collection that it runs over.
fn fields(value: &Scoped, each: Option<(&str, &Scoped)>, steps: usize) -> Entry {
    let Some(steps) = steps.checked_sub(1) else { return Entry::default() };
    match (&value.0, each) {
        (Expression::Object(map), _) => {
            let keys = map.iter().map(|(name, inner)| (key_text(name), (inner.clone(), value.1.clone())));
            Entry { keys: keys.collect(), ..Entry::default() }
        }
        (Expression::ForExpr(inner), None) if inner.key_expr.is_some() => {
            Entry { is_collection: true, ..Entry::default() }
        }
        (Expression::String(text), _) => Entry { is_address: fleet::address(text).is_some(), ..Entry::default() },
        (Expression::Variable(name), Some((variable, source))) if name.as_str() == variable => entry_of(source, steps),
        (other, _) => {
            let text = other.to_string();
            let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let is_address = words.any(|word| word == "cidrhost" || ADDRESS_KEYS.contains(&word));
            let inner = parts(value).into_iter().map(|part| fields(&part, each, steps));
            join(inner.chain([Entry { is_address, ..Entry::default() }]))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::module::Module;
    use super::*;
    use serde_json::json;

    fn shape(value: &str) -> Value {
        let folder = tempfile::tempdir().unwrap();
        let locals = r#"locals {
            vms = { a = { ip_address = "10.0.0.1", tags = "x,y" } }
            loop = local.loop
        }
        module "inner" {
            source = "./inner"
            given = local.vms
        }"#;
        std::fs::write(folder.path().join("main.tf"), format!("{locals}\noutput \"o\" {{ value = {value} }}")).unwrap();
        std::fs::create_dir(folder.path().join("inner")).unwrap();
        std::fs::write(folder.path().join("inner/main.tf"), "output \"all\" { value = var.given }").unwrap();
        of(&Module::root(folder.path(), &[]).output("o").unwrap()).into()
    }

    #[test]
    fn keys_are_followed_through_locals_modules_and_loops() {
        let plain = json!({ "ip": "ip_address", "groups": "tags" });
        assert_eq!(shape("module.inner.all"), plain);
        assert_eq!(shape("{ for k, v in local.vms : k => merge(v, { cores = 1 }) }"), plain);
        assert_eq!(
            shape("[for v in x.y : { name = v.name, net = { ip = v.a } }]"),
            json!({"ip": "net.ip", "name": "name"})
        );
        assert_eq!(shape("{ for k, v in x.y : k => v.ipv4_addresses[1][0] }"), json!({}));
    }

    #[test]
    fn outputs_that_list_no_hosts_have_no_shape() {
        let columns = "{ a = { for k, v in x.y : k => v.ip }, b = { for k, v in x.z : k => v.ip } }";
        let (one_guest, one_network) =
            ("{ lan = x.y.ip, id = x.y.id }", r#"{ gateway = "10.0.0.1", dns = "10.0.0.2" }"#);
        let others = [r#""10.0.0.1""#, r#"["10.0.0.1"]"#, "local.loop", "{ for k, v in x.y : k => v.vm_id }"];
        for value in others.into_iter().chain([columns, one_guest, one_network]) {
            assert_eq!(shape(value), Value::Null, "{value}");
        }
    }
}
