locals {
  # `host` gives the address within var.network, and the VM id above var.vm_id_base.
  # Memory is in MiB and disks are in GiB. docs/guests.md lists every key.
  vms = {
    dns1 = { host = 11, groups = ["dns"] }
    dns2 = { host = 12, groups = ["dns"] }
    app1 = { host = 21, groups = ["web"], aliases = ["www"], cores = 2, memory = 2048, disk = 20 }
  }
}

module "vms" {
  source = "../../modules/proxmox_vm"

  vms           = local.vms
  tags          = ["baobab", "staging"]
  search_domain = "staging.${var.domain}"

  node       = var.node
  storage    = var.storage
  vm_id_base = var.vm_id_base

  bridge    = var.bridge
  vlan      = var.vlan
  network   = var.network
  gateway   = var.gateway
  resolvers = var.resolvers

  templates     = var.templates
  template      = var.template
  template_node = var.template_node

  container_templates = var.container_templates

  # Backs up every guest each night. It needs more privileges: see docs/proxmox.md.
  # backup_job = { storage = "pbs", keep = { daily = 7, weekly = 4 } }

  ssh_user        = var.ssh_user
  ssh_public_keys = [var.ssh_public_key]
}
