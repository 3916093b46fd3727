locals {
  # One host a line. `number` is the last part of its address.
  vms = {
    dns1 = { number = 11, groups = ["dns"] }
    dns2 = { number = 12, groups = ["dns"] }
    app1 = { number = 21, groups = ["web"], aliases = ["www"] }
  }
}

module "hosts" {
  source = "../../modules/sandbox_host"

  vms             = local.vms
  ssh_user        = var.ssh_user
  ssh_public_key  = var.ssh_public_key
  name            = var.sandbox_name
  subnet          = var.sandbox_subnet
  loopback_subnet = var.sandbox_loopback_subnet
}
