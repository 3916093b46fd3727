# The shipped module once for each change, so that one plan and one apply hold them all.

variable "rows" {
  type = any
}

module "row" {
  source   = "../modules/proxmox_vm"
  for_each = var.rows

  vms             = each.value.vms
  vm_id_base      = each.value.vm_id_base
  templates       = { debian-13 = try(each.value.template_id, 9013) }
  resolvers       = try(each.value.resolvers, [])
  search_domain   = try(each.value.domain, "lab.example")
  ssh_user        = try(each.value.ssh_user, "ansible")
  ssh_public_keys = [try(each.value.ssh_key, "ssh-ed25519 AAAA first")]

  template = "debian-13"
  tags     = ["baobab"]
  node     = "pve1"
  storage  = "local-lvm"
  bridge   = "vmbr0"
  network  = "10.20.0.0/24"
  gateway  = "10.20.0.1"
}

terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

# The endpoint and the token come from the environment.
provider "proxmox" {}
