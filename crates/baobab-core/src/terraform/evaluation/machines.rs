//! A Proxmox machine in the copy: a `terraform_data` whose input is the hardware that the machine's block spells out.
//! It keeps its `for_each`, `count` or `enabled`, and its preconditions. Pure.

use std::collections::BTreeSet;

use hcl::edit::Span;
use hcl::edit::structure::{Attribute, Block, Body};
use serde_json::Value;

/// The arguments of bpg's and Telmate's machines that are worked out. Only these, since others may hold a secret.
const HARDWARE: &str = "agent audio_device balloon bios boot_order cdrom clone cores cpu cpu_type device_passthrough \
    disk disks efi_disk efidisk features hostpci machine memory mount_point mountpoint network network_device \
    network_interface numa on_boot onboot operating_system ostemplate pci pcis protection rng rootfs scsi_hardware \
    serial_device sockets start_on_boot started startup swap tpm_state unprivileged usb usbs vcpus vga virtiofs watchdog";
/// What a machine is known by. bpg's container has its name within `initialization`.
const NAMING: [&str; 5] = ["name", "hostname", "vm_id", "vmid", "initialization"];
/// What is worked out of `initialization`, whose other parts may hold a secret.
const FIRST_BOOT: [&str; 3] = ["hostname", "ip_config", "dns"];
/// The provider knows a VM's template only by its id. A map of guests tends to have its name under this key.
const TEMPLATE: &str = "template";

#[derive(Default)]
pub struct WrittenMachine {
    /// The type of its resource.
    pub kind: String,
    /// What may be its host's name, the likeliest first.
    pub names: Vec<String>,
    pub vm_id: Option<String>,
    /// Its arguments, with a list for each kind of block. What is sensitive is unknown.
    pub hardware: Value,
    /// bpg's block `initialization`.
    pub first_boot: Value,
    pub template: Option<String>,
}

impl WrittenMachine {
    /// From a stand-in's entry in a plan.
    pub(super) fn new(resource: &Value, mut hardware: Value) -> Self {
        let [name, hostname, vm_id, vmid, initialization] =
            NAMING.map(|key| hardware.as_object_mut().and_then(|all| all.remove(key)).unwrap_or_default());
        let template = hardware.as_object_mut().and_then(|all| all.remove(TEMPLATE));
        let (kind, label) = resource["name"].as_str().and_then(|name| name.split_once("--")).unwrap_or_default();
        let names = [&name, &hostname, &initialization[0]["hostname"], &resource["index"]];
        let names = names.into_iter().filter(|name| !crate::fleet::is_unknown(name)).filter_map(Value::as_str);
        let keys = crate::machine::keys_in(resource["module_address"].as_str().unwrap_or_default());
        let numbered = resource["index"].as_u64().map_or_else(|| label.into(), |index| format!("{label}[{index}]"));
        Self {
            kind: kind.into(),
            names: names.map(String::from).chain(keys).chain([numbered]).collect(),
            vm_id: vm_id.as_u64().or(vmid.as_u64()).map(|id| id.to_string()),
            hardware,
            first_boot: initialization[0].clone(),
            template: template.as_ref().and_then(Value::as_str).map(String::from),
        }
    }
}

/// `text` is the file that holds the block.
pub(super) fn stand_in(block: &Block, text: &str) -> Option<String> {
    let label = block.labels.iter().map(|label| label.as_str()).collect::<Vec<_>>().join("--");
    let is_wanted = |key: &str| NAMING.contains(&key) || HARDWARE.split_whitespace().any(|wanted| wanted == key);
    let repeats = ["for_each", "count"].into_iter().filter_map(|key| block.body.get_attribute(key));
    let repeats: String = repeats.map(|attribute| assignment(attribute, text)).collect::<Option<_>>()?;
    let lifecycle = || block.body.get_blocks("lifecycle").map(|lifecycle| &lifecycle.body);
    let rules = lifecycle().flat_map(|body| body.get_blocks("precondition")).map(Span::span);
    let rules = rules.chain(lifecycle().filter_map(|body| body.get_attribute("enabled")).map(Span::span));
    let rules: String = rules.map(|span| Some(format!("{}\n", &text[span?]))).collect::<Option<_>>()?;
    let mut input = object(&block.body, text, &is_wanted)?;
    if block.body.has_attribute("for_each") {
        input = format!("merge({input}, {{ {TEMPLATE} = try(each.value.{TEMPLATE}, null) }})");
    }
    Some(format!("resource \"terraform_data\" \"{label}\" {{\n{repeats}input = {input}\nlifecycle {{\n{rules}}}\n}}"))
}

/// The line break lets a heredoc end.
fn value(attribute: &Attribute, text: &str) -> Option<String> {
    Some(format!("({}\n)", &text[attribute.value.span()?]))
}

fn assignment(attribute: &Attribute, text: &str) -> Option<String> {
    Some(format!("{} = {}\n", attribute.key.as_str(), value(attribute, text)?))
}

fn kind_of(block: &Block) -> &str {
    block.labels.first().filter(|_| block.has_ident("dynamic")).map_or(block.ident.as_str(), |label| label.as_str())
}

/// A body as one expression.
fn object(body: &Body, text: &str, is_wanted: &dyn Fn(&str) -> bool) -> Option<String> {
    let attributes = body.attributes().filter(|attribute| is_wanted(attribute.key.as_str()));
    let mut items: String = attributes.map(|attribute| assignment(attribute, text)).collect::<Option<_>>()?;
    let kinds: BTreeSet<&str> = body.blocks().map(kind_of).filter(|kind| is_wanted(kind)).collect();
    for kind in kinds {
        let blocks = body.blocks().filter(|block| kind_of(block) == kind);
        let lists: Vec<String> = blocks.map(|block| list(block, text)).collect::<Option<_>>()?;
        items += &format!("{kind} = concat({})\n", lists.join(", "));
    }
    Some(format!("{{\n{items}}}"))
}

/// What one block, which may be dynamic, adds to the list of its kind.
fn list(block: &Block, text: &str) -> Option<String> {
    let kind = kind_of(block);
    let is_wanted = |key: &str| kind != "initialization" || FIRST_BOOT.contains(&key);
    if !block.has_ident("dynamic") {
        return Some(format!("[{}]", object(&block.body, text, &is_wanted)?));
    }
    let named = block.body.get_attribute("iterator").and_then(|iterator| iterator.value.as_variable());
    let (iterator, each) =
        (named.map_or(kind, |name| name.as_str()), value(block.body.get_attribute("for_each")?, text)?);
    let content = object(&block.body.get_blocks("content").next()?.body, text, &is_wanted)?;
    Some(format!("[for {iterator} in [for key, value in {each} : {{ key = key, value = value }}] : {content}]"))
}
