output "vms" {
  description = "The hosts in the form that baobab reads, all known at plan time."
  value = {
    for name, vm in local.vms : name => merge(
      { for key, value in var.vms[name] : key => value if !contains(local.known_keys, key) || key == "number" || key == "generation" },
      {
        ip         = null
        groups     = vm.groups
        aliases    = vm.aliases
        vars       = vm.vars
        managed    = vm.started == false ? false : vm.managed
        started    = vm.started
        type       = vm.type
        cores      = vm.cores
        memory     = vm.memory
        disk       = vm.disk
        data_disks = vm.data_disks
      },
      [
        for machine in try([local.machines[name]], []) : {
          ip        = machine.ip
          container = machine.container
          network   = machine.network
          vars = merge({
            ansible_host          = machine.loopback
            ansible_port          = local.ports.ssh
            baobab_dns_endpoint   = "${machine.loopback}:${local.ports.dns}"
            sandbox_http_endpoint = "${machine.loopback}:${local.ports.http}"
          }, vm.vars)
        }
      ]...
    )
  }

  precondition {
    condition     = length(local.problems) == 0
    error_message = join("\n", local.problems)
  }
}
