output "vms" {
  description = "The hosts, in the form that baobab reads."

  # Taken from the inputs, not from the resources, so that all of it is known at plan time.
  value = {
    for name, vm in local.vms : name => merge({
      ip      = vm.ip
      groups  = vm.groups
      aliases = vm.aliases
      vars    = vm.vars
      managed = vm.managed == true && vm.started == true
      started = vm.started
      type    = vm.type
      vm_id   = vm.vm_id
      node    = vm.node
      cores   = vm.cores
      memory  = vm.memory
      disk    = vm.disk

      data_disks = { for slot, disk in vm.data_disks : slot => { size = try(disk.size, null), mount = try(disk.mount, null) } }
      },
      # Proxmox gives a container's key to root alone.
      { for key, value in { first_user = "root" } : key => value if vm.is_container && !vm.is_plain },
    )
  }
}
