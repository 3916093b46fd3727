output "vms" {
  description = "The hosts, in the form that baobab reads."

  # Taken from the inputs, not from the resource, so that all of it is known at plan time.
  value = {
    for name, vm in local.vms : name => {
      ip      = vm.ip
      groups  = vm.groups
      aliases = vm.aliases
      vars    = vm.vars
      managed = vm.managed
      vm_id   = vm.vm_id
      node    = vm.node
      cores   = vm.cores
      memory  = vm.memory
    }
  }
}
