# The LXC containers that are made from a template file.

resource "proxmox_virtual_environment_container" "container" {
  for_each = { for name, vm in local.vms : name => vm if vm.is_container && !vm.is_plain }

  description   = "Managed by Terraform. Changes made here are undone."
  vm_id         = each.value.vm_id
  node_name     = each.value.node
  tags          = each.value.tags
  protection    = each.value.protection
  started       = each.value.started
  start_on_boot = each.value.on_boot
  unprivileged  = each.value.unprivileged

  operating_system {
    template_file_id = each.value.template_file
    type             = coalesce(each.value.os, "debian")
  }

  # A current systemd needs nesting. It is the one feature that a token may set, and only when unprivileged.
  dynamic "features" {
    for_each = coalesce(each.value.nesting, each.value.unprivileged) ? [1] : []

    content {
      nesting = true
    }
  }

  cpu {
    cores = each.value.cores
  }

  memory {
    dedicated = each.value.memory
    swap      = each.value.swap
  }

  disk {
    datastore_id = each.value.storage
    size         = each.value.disk

    # Proxmox's default. With the provider's, growing the disk would take it out of replication.
    replicate = true
  }

  dynamic "mount_point" {
    for_each = each.value.mounts

    content {
      volume        = coalesce(mount_point.value.bind, mount_point.value.storage)
      size          = mount_point.value.size
      path          = mount_point.value.mount
      backup        = mount_point.value.backup
      replicate     = mount_point.value.replicate
      read_only     = mount_point.value.read_only
      acl           = mount_point.value.acl
      quota         = mount_point.value.quota
      shared        = mount_point.value.shared
      mount_options = mount_point.value.mount_options
    }
  }

  dynamic "network_interface" {
    for_each = each.value.cards

    content {
      name        = network_interface.value.name
      bridge      = network_interface.value.bridge
      vlan_id     = network_interface.value.vlan
      mac_address = network_interface.value.mac
      firewall    = network_interface.value.firewall
      mtu         = network_interface.value.mtu
      rate_limit  = network_interface.value.rate
    }
  }

  dynamic "startup" {
    for_each = each.value.startup[*]

    content {
      order      = try(startup.value.order, null)
      up_delay   = try(startup.value.up_delay, null)
      down_delay = try(startup.value.down_delay, null)
    }
  }

  initialization {
    hostname = each.key

    # Never the lab's own servers: they need to resolve names to install BIND.
    dns {
      domain  = var.search_domain
      servers = coalescelist(var.resolvers, [each.value.gateway])
    }

    dynamic "ip_config" {
      for_each = [for card in each.value.cards : card if card.dhcp || card.address != null]

      content {
        ipv4 {
          address = coalesce(ip_config.value.address, "dhcp")
          gateway = ip_config.value.gateway
        }
      }
    }

    # These go to root. bootstrap.yml makes the lab's account.
    user_account {
      keys = [for key in var.ssh_public_keys : trimspace(key)]
    }
  }

  lifecycle {
    ignore_changes = [
      # A change of any would replace the container. The first two matter only when it is made.
      operating_system, initialization[0].user_account, pool_id,
      # What root has set by hand, and no token could undo.
      features[0].fuse, features[0].keyctl, features[0].mknod, features[0].mount,
      device_passthrough, hook_script_file_id, idmap,
    ]

    precondition {
      condition     = length(local.problems[each.key]) == 0
      error_message = join("\n", local.problems[each.key])
    }
  }
}
