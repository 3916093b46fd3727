//! A test-only stand-in for the `bpg/proxmox` Terraform provider. It opens no connection of its
//! own: its cluster is a folder. See README.md.

mod cluster;
mod guest;
mod plan;
mod provider;
mod resource;
mod schema;
mod validate;
mod value;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tf_provider::serve("proxmox", provider::StandIn::new()?).await
}
