output "vms" {
  description = "The hosts in the form that baobab reads, all known at plan time."
  value = {
    for name, machine in local.machines : name => merge(var.vms[name], {
      ip        = machine.ip
      groups    = try(var.vms[name].groups, [])
      aliases   = try(var.vms[name].aliases, [])
      container = machine.container
      network   = machine.network
      vars = merge({
        ansible_host          = machine.loopback
        ansible_port          = local.ports.ssh
        baobab_dns_endpoint   = "${machine.loopback}:${local.ports.dns}"
        sandbox_http_endpoint = "${machine.loopback}:${local.ports.http}"
      }, try(var.vms[name].vars, {}))
    })
  }
}
