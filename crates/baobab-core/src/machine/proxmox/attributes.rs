//! Which of a resource's attributes bear on the guest.

use serde_json::Value;

/// Whether an attribute only steers the provider, and never reaches the guest. It may be a name, or a path with dots
/// or slashes. Those within `agent` don't count, since the provider restarts a VM for any change of that block.
pub fn is_terraforms_own(attribute: &str) -> bool {
    const OWN: [&str; 7] = [
        "delete_unreferenced_disks_on_destroy",
        "migrate",
        "purge_on_destroy",
        "reboot",
        "reboot_after_update",
        "stop_on_destroy",
        "wait_for_ip",
    ];
    let name = attribute.trim_start_matches('/').split(['/', '.']).next().unwrap_or_default();
    name.starts_with("timeout_") || OWN.contains(&name)
}

/// Whether a top-level attribute is set on the guest, as against reported by it or kept to Terraform.
pub fn is_a_setting(name: &str) -> bool {
    const REPORTED: [&str; 6] =
        ["ipv4", "ipv6", "ipv4_addresses", "ipv6_addresses", "mac_addresses", "network_interface_names"];
    !REPORTED.contains(&name) && !is_terraforms_own(name)
}

/// Whether the provider sees a difference at a JSON pointer. It reads null as the type's empty value.
pub fn is_seen_by_provider(path: &str, before: &Value, after: &Value) -> bool {
    let is_empty = |side: &Value| match side.pointer(path) {
        None | Some(Value::Null | Value::Bool(false)) => true,
        Some(Value::Number(number)) => number.as_f64() == Some(0.0),
        Some(Value::String(text)) => text.is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        Some(Value::Object(entries)) => entries.is_empty(),
        Some(Value::Bool(true)) => false,
    };
    !(is_empty(before) && is_empty(after))
}

/// Whether an update gives a VM another SCSI controller, which no plan shows. The provider reads Proxmox's default as
/// null, and where that is ignored, sends its own default in its place.
pub fn gets_another_controller(after: &Value) -> bool {
    after.get("scsi_hardware").is_some_and(Value::is_null)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_is_terraforms_own_by_its_outermost_name() {
        let own = ["timeout_clone", "/purge_on_destroy", "wait_for_ip.0.ipv4", "/wait_for_ip/0/ipv4"];
        let the_guests = ["/agent/0/timeout", "agent.wait_for_ip", "started", "on_boot", ""];
        assert_eq!((own.map(is_terraforms_own), the_guests.map(is_terraforms_own)), ([true; 4], [false; 5]));
    }
}
