//! What is particular to the machines of Proxmox and its provider, `bpg/proxmox` 0.111.

mod attributes;
pub mod backup_storage;
mod blocks;
pub mod cluster;
mod details;
pub mod drives;
mod effects;
pub mod entry;
mod errors;
pub mod fit;
pub mod jobs;
pub mod outage;
pub mod privileges;
pub mod rollback;
pub mod root;
pub mod shape;

pub use attributes::{gets_another_controller, is_a_setting, is_seen_by_provider, is_terraforms_own};
pub use blocks::mac_address;
pub use details::details;
pub use effects::effects;
pub use errors::{DEAD_ENDPOINT, ID_IS_TAKEN, advise, is_transient};

pub const VM: &str = "proxmox_virtual_environment_vm";
pub const CONTAINER: &str = "proxmox_virtual_environment_container";
pub const MACHINES: [&str; 8] = [
    VM,
    CONTAINER,
    "proxmox_virtual_environment_vm2",
    "proxmox_virtual_environment_cloned_vm",
    "proxmox_vm",
    "proxmox_cloned_vm",
    "proxmox_vm_qemu",
    "proxmox_lxc",
];
