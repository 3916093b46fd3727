# The LXC containers with template = "none", which were taken over. What no key names is left as it is.
# With no template they can't be made, so baobab refuses a plan that would replace one.

resource "proxmox_virtual_environment_container" "plain" {
  for_each = { for name, vm in local.vms : name => vm if vm.is_container && vm.is_plain }

  vm_id         = each.value.vm_id
  node_name     = each.value.node
  tags          = each.value.tags
  protection    = each.value.protection
  started       = each.value.started
  start_on_boot = each.value.on_boot
  unprivileged  = each.value.unprivileged

  # An import leaves out a block that holds only the provider's defaults, and adding it would be a change.
  dynamic "cpu" {
    for_each = can(var.vms[each.key].cores) ? [1] : []

    content {
      cores = each.value.cores
    }
  }

  dynamic "memory" {
    for_each = each.value.memory == 512 && each.value.swap == 0 ? [] : [1]

    content {
      dedicated = each.value.memory
      swap      = each.value.swap
    }
  }

  disk {
    datastore_id = each.value.storage
    size         = each.value.disk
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

  lifecycle {
    ignore_changes = [
      console, description, device_passthrough, environment_variables, features, hook_script_file_id, idmap,
      initialization, operating_system, pool_id,
      cpu[0].architecture, cpu[0].limit, cpu[0].units,
      disk[0].acl, disk[0].mount_options, disk[0].quota, disk[0].replicate,
    ]

    precondition {
      condition     = length(local.problems[each.key]) == 0
      error_message = join("\n", local.problems[each.key])
    }
  }
}
