locals {
  # One host a line. `host` is the last part of its address. A line of staging's works here too.
  vms = {
    dns1 = { host = 11, groups = ["dns"] }
    dns2 = { host = 12, groups = ["dns"] }
    app1 = { host = 21, groups = ["web"], aliases = ["www"] }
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
