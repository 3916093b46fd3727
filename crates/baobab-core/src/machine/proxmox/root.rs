//! What Proxmox keeps for the root@pam login. No token may set it, not even root's own.

use serde_json::Value;

use super::blocks::{self, text};
use super::{CONTAINER, VM};
use crate::event::Action;

#[derive(Debug, Clone)]
pub struct Reserved {
    /// As in "only root may …".
    pub what: String,
    pub instead: &'static str,
}

const BY_HAND: &str = "leave it out, and set it in Proxmox as root once the guest is there, with the attribute in \
     ignore_changes; a guest that has it can't be made again";
const MAP_IT: &str = "make a mapping under Datacenter → Resource Mappings, and name that; as root, take the device itself \
     from a VM that has it";
const SWITCH_IT: &str = "switch it in Proxmox, under the guest's Options → Features, and then set the same here";

/// The attributes that are root's whatever their value.
const PLAIN: [&str; 4] = ["/hook_script_file_id", "/kvm_arguments", "/cpu/0/affinity", "/memory/0/hugepages"];

struct Request<'a> {
    /// Null for a machine that is made.
    before: &'a Value,
    after: &'a Value,
    paths: &'a [String],
    found: Vec<Reserved>,
}

/// `paths` differ between `before` and `after`.
pub fn reserved(kind: &str, action: Action, before: &Value, after: &Value, paths: &[String]) -> Vec<Reserved> {
    let before = match action {
        Action::Create | Action::Replace => &Value::Null,
        Action::Update => before,
        _ => return Vec::new(),
    };
    let mut request = Request { before, after, paths, found: Vec::new() };
    for pointer in PLAIN {
        let is_set = [before, after].iter().any(|side| side.pointer(pointer).and_then(text).is_some());
        if is_set && request.sends(pointer) {
            request.add(format!("set {}", pointer[1..].replace("/0/", ".")), BY_HAND);
        }
    }
    match kind {
        VM => request.raw_devices(),
        CONTAINER => {
            request.features();
            request.the_nodes_paths();
        }
        _ => {}
    }
    request.found
}

impl Request<'_> {
    fn sends(&self, pointer: &str) -> bool {
        self.before.is_null() || blocks::changed(self.paths, pointer)
    }

    fn add(&mut self, what: impl Into<String>, instead: &'static str) {
        self.found.push(Reserved { what: what.into(), instead });
    }

    /// The provider sends all devices of a kind, and Proxmox also looks at those that they replace.
    fn raw_devices(&mut self) {
        for (block, key) in [("hostpci", "id"), ("hostpci", "rom_file"), ("usb", "host")] {
            let mut devices = blocks::of(self.before, block).chain(blocks::of(self.after, block));
            let is_raw = devices.any(|device| text(&device[key]).is_some_and(|value| value != "spice"));
            if is_raw && self.sends(&format!("/{block}")) {
                self.add(
                    format!("set {block} with a device's own {key}"),
                    if key == "rom_file" { BY_HAND } else { MAP_IT },
                );
            }
        }
    }

    fn features(&mut self) {
        let features = &self.after["features"][0];
        if !self.before.is_null() {
            if self.sends("/features") {
                self.add("change nesting or another feature later, as the provider then sends them all", SWITCH_IT);
            }
            return;
        }
        for flag in ["keyctl", "fuse", "mknod"].into_iter().filter(|flag| features[flag] == true) {
            self.add(format!("switch on {flag}"), BY_HAND);
        }
        if !features["mount"][0].is_null() {
            self.add("allow types of mount", BY_HAND);
        }
        if features["nesting"] == true && self.after["unprivileged"] == false {
            self.add("switch on nesting in a privileged container", "leave out nesting, or make it unprivileged");
        }
    }

    fn the_nodes_paths(&mut self) {
        let is_path = |mount: &Value| text(&mount["volume"]).is_some_and(|volume| volume.starts_with('/'));
        if self.sends("/mount_point") && blocks::of(self.after, "mount_point").any(is_path) {
            let instead = if self.before.is_null() {
                BY_HAND
            } else {
                "change it in Proxmox as root, and then set the same here"
            };
            self.add("set mount points among which is a bind or device mount", instead);
        }
        if self.sends("/device_passthrough") && !self.after["device_passthrough"][0].is_null() {
            self.add("set device_passthrough", BY_HAND);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn only_what_the_provider_would_send_is_reserved() {
        let (made, raw) = (Value::Null, json!({ "hostpci": [{ "id": "0000:01:00" }] }));
        let bound = json!({ "mount_point": [{ "volume": "tank" }, { "volume": "/mnt/photos" }] });
        let table = [
            (CONTAINER, &made, json!({ "unprivileged": true, "features": [{ "nesting": true, "keyctl": false, "mount": [] }] }), "", ""),
            (CONTAINER, &made, json!({ "features": [{ "keyctl": true, "fuse": true, "mount": ["nfs"] }] }), "", "switch on keyctl; switch on fuse; allow types of mount"),
            (CONTAINER, &made, json!({ "unprivileged": false, "features": [{ "nesting": true }] }), "", "switch on nesting in a privileged container"),
            (CONTAINER, &made, json!({ "device_passthrough": [{ "path": "/dev/net/tun" }] }), "", "set device_passthrough"),
            (CONTAINER, &made, json!({ "hook_script_file_id": "local:snippets/a.sh" }), "", "set hook_script_file_id"),
            (CONTAINER, &made, bound.clone(), "", "set mount points among which is a bind or device mount"),
            (CONTAINER, &bound, bound.clone(), "/mount_point/0/backup", "set mount points among which is a bind or device mount"),
            (CONTAINER, &bound, bound.clone(), "/memory/0/dedicated", ""),
            (VM, &made, raw.clone(), "", "set hostpci with a device's own id"),
            (VM, &made, json!({ "hostpci": [{ "id": "", "mapping": "igpu" }], "usb": [{ "host": "spice" }] }), "", ""),
            (VM, &made, json!({ "usb": [{ "host": "1-2" }], "cpu": [{ "affinity": "0-3" }] }), "", "set cpu.affinity; set usb with a device's own host"),
            (VM, &raw, json!({ "hostpci": [{ "mapping": "igpu" }] }), "/hostpci/0/id", "set hostpci with a device's own id"),
            (VM, &raw, raw.clone(), "/cpu/0/cores", ""),
        ];
        for (kind, before, after, path, expected) in table {
            let action = if before.is_null() { Action::Create } else { Action::Update };
            let found = reserved(kind, action, before, &after, &[path.into()]);
            assert_eq!(found.iter().map(|one| &*one.what).collect::<Vec<_>>().join("; "), expected, "{after}");
        }
    }
}
