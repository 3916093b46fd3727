# Debian containers that stand in for VMs. There is no provider to download: sandbox.sh does the work.

terraform {
  required_version = ">= 1.6"
}

locals {
  # Each checkout gets its own names and addresses, clear of Podman's 10.88 and 10.89.
  hash   = sha256(abspath(path.root))
  middle = "${128 + parseint(substr(local.hash, 0, 4), 16) % 96}.${parseint(substr(local.hash, 4, 2), 16)}"

  name            = coalesce(var.name, "baobab-${substr(local.hash, 0, 8)}")
  subnet          = coalesce(var.subnet, "10.${local.middle}.0/24")
  loopback_subnet = coalesce(var.loopback_subnet, "127.${local.middle}.0/24")

  # Every host publishes all of these on a loopback address of its own, so that a change of
  # groups needs no new container.
  ports = { ssh = 20022, dns = 20053, http = 20080 }

  machines = {
    for name, vm in local.vms : name => {
      name       = name
      container  = "${local.name}-${name}"
      network    = local.name
      ip         = cidrhost(local.subnet, vm.number)
      loopback   = cidrhost(local.loopback_subnet, vm.number)
      generation = vm.generation
    } if vm.number != null
  }

  slots = { for name in keys(local.machines) : name => keys(local.vms[name].data_disks) if length(local.vms[name].data_disks) > 0 }
  mounts = {
    for name in keys(local.machines) : name => { for slot, disk in local.vms[name].data_disks : slot => disk.mount if disk.mount != null }
  }
  mount_lines = { for name, mounts in local.mounts : name => join("\n", [for slot, path in mounts : "${slot}=${path}"]) }
}

# The first host makes the network, so a host can be made again after both have vanished.
resource "terraform_data" "network" {
  input            = { name = local.name, subnet = local.subnet }
  triggers_replace = [local.name, local.subnet]

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bash", "${path.module}/sandbox.sh"]
    command     = "remove-network"
    environment = { SANDBOX_NETWORK = self.input.name }
  }
}

resource "terraform_data" "vm" {
  for_each   = local.machines
  depends_on = [terraform_data.network, terraform_data.disk]

  # The disks are in the input so that their change is one of the host, though it replaces nothing.
  input = merge(each.value, {
    for key, value in { data_disks = lookup(local.slots, each.key, []), mounts = local.mounts[each.key] } : key => value if length(value) > 0
  })
  triggers_replace = each.value

  # The user and key matter at first boot only, so they stay out of the input.
  provisioner "local-exec" {
    interpreter = ["bash", "${path.module}/sandbox.sh"]
    command     = "create-host"
    environment = {
      SANDBOX_CONTAINER      = each.value.container
      SANDBOX_HOSTNAME       = each.key
      SANDBOX_NETWORK        = each.value.network
      SANDBOX_SUBNET         = local.subnet
      SANDBOX_IP             = each.value.ip
      SANDBOX_SSH_USER       = var.ssh_user
      SANDBOX_SSH_PUBLIC_KEY = trimspace(var.ssh_public_key)
      SANDBOX_DISKS          = local.mount_lines[each.key]
      SANDBOX_PUBLISH = join(" ", [
        "${each.value.loopback}:${local.ports.ssh}:22/tcp",
        "${each.value.loopback}:${local.ports.dns}:53/tcp",
        "${each.value.loopback}:${local.ports.dns}:53/udp",
        "${each.value.loopback}:${local.ports.http}:80/tcp",
      ])
    }
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bash", "${path.module}/sandbox.sh"]
    command     = "remove-host"
    environment = { SANDBOX_CONTAINER = self.input.container }
  }
}

# Only this resource's end, or its host's, deletes a volume. baobab knows it and the next by their names.
resource "terraform_data" "disk" {
  for_each = merge([
    for name, slots in local.slots : {
      for slot in slots : "${name}/${slot}" => { container = local.machines[name].container, slot = slot }
    }
  ]...)

  input            = each.value
  triggers_replace = each.value

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bash", "${path.module}/sandbox.sh"]
    command     = "remove-disk"
    environment = { SANDBOX_CONTAINER = self.input.container, SANDBOX_SLOT = self.input.slot }
  }
}

# A new host has its mounts already, so this acts only when they change.
resource "terraform_data" "mounts" {
  for_each   = { for name in keys(local.slots) : name => local.mounts[name] }
  depends_on = [terraform_data.vm]

  triggers_replace = each.value

  provisioner "local-exec" {
    interpreter = ["bash", "${path.module}/sandbox.sh"]
    command     = "refit-host"
    environment = {
      SANDBOX_CONTAINER = local.machines[each.key].container
      SANDBOX_NETWORK   = local.name
      SANDBOX_DISKS     = local.mount_lines[each.key]
    }
  }
}
