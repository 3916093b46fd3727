//! The whole product, through the binary, with the real tools.

mod harness;

mod ansible;
mod changed;
mod consent;
mod crash;
mod dns;
mod environments;
mod existing;
mod forge;
mod guarded;
mod hooks;
mod init;
mod opentofu;
mod platform;
mod proxmox;
mod released;
mod sandbox;
mod saved_plan;
mod secrets;
mod sequences;
mod settings;
mod ssh;
mod stacks;
mod staging;
mod state;
mod up;
mod validate;
mod views;
mod workflows;
