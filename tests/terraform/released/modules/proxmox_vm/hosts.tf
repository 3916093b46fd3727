# Turns var.vms into complete entries, and lists what is wrong with each.

locals {
  defaults = {
    host       = null
    groups     = []
    aliases    = []
    vars       = {}
    managed    = true
    template   = var.template
    node       = var.node
    vm_id      = null
    cores      = 1
    cpu_type   = "x86-64-v2-AES"
    memory     = 1024
    disk       = 16
    data_disks = {}
    storage    = var.storage
    network    = var.network
    gateway    = var.gateway
    bridge     = var.bridge
    vlan       = var.vlan
    tags       = []
    protection = false
  }

  given = { for name, vm in var.vms : name => merge(local.defaults, vm) }

  # Bad input becomes null here, so that the user sees a rule below instead of a function's error.
  vms = {
    for name, vm in local.given : name => merge(vm, {
      ip     = try(cidrhost(vm.network, vm.host), null)
      prefix = try(split("/", vm.network)[1], null)
      vm_id  = try(tonumber(coalesce(vm.vm_id, var.vm_id_base + vm.host)), null)

      # Proxmox lowercases, sorts and dedupes tags; any other form would show as a change in every plan.
      tags = try(sort(distinct([for tag in concat(var.tags, tolist(vm.tags)) : lower(tag)])), null)
    })
  }

  rules = {
    for name, vm in local.vms : name => concat(
      [
        for key in setsubtract(keys(var.vms[name]), keys(local.defaults)) :
        [false, "unknown key \"${key}\"; the keys are ${join(", ", keys(local.defaults))}"]
      ],
      [
        for other, peer in local.vms : [false, "${other} has the address ${vm.ip} too"]
        if other != name && vm.ip != null && peer.ip == vm.ip
      ],
      [
        for other, peer in local.vms : [false, "${other} has the VM id ${vm.vm_id} too"]
        if other != name && vm.vm_id != null && peer.vm_id == vm.vm_id
      ],
      [
        for key, least in { cores = 1, memory = 256, disk = 4 } :
        [try(vm[key] >= least && floor(vm[key]) == tonumber(vm[key]), false), "${key} must be a whole number of ${least} or more"]
      ],
      [
        for key in ["groups", "aliases"] :
        [can([for item in concat(vm[key], []) : regex(".", item)]), "${key} must be a list of names"]
      ],
      [
        for key in ["node", "storage", "bridge"] :
        [can(regex("^[A-Za-z0-9][A-Za-z0-9_.-]*$", vm[key])), "${key} must be the name of a Proxmox ${key}"]
      ],
      [
        for key in ["managed", "protection"] :
        [vm[key] == true || vm[key] == false, "${key} must be true or false"]
      ],
      [
        [
          can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", name)),
          "a host's name has only lowercase letters, digits and inner hyphens",
        ],
        [
          can(cidrnetmask(vm.network)),
          "network must be an IPv4 network such as 10.20.0.0/24",
        ],
        [
          try(vm.host >= 1 && vm.ip != null && vm.ip != cidrhost(vm.network, -1), false),
          "host must be the number of a usable address in ${jsonencode(vm.network)}",
        ],
        [
          try(cidrhost("${vm.gateway}/${vm.prefix}", 0) == cidrhost(vm.network, 0), false),
          "the gateway ${jsonencode(vm.gateway)} must be an address in ${jsonencode(vm.network)}",
        ],
        [
          vm.ip != vm.gateway,
          "its address is the gateway's",
        ],
        [
          try(vm.vm_id >= 100 && vm.vm_id <= 999999999 && floor(vm.vm_id) == vm.vm_id, vm.ip == null),
          "vm_id must be a whole number from 100 to 999999999",
        ],
        [
          !contains([for id in var.templates : id == vm.vm_id], true),
          "its VM id is a template's",
        ],
        [
          can(var.templates[vm.template]),
          "template must be one of ${join(", ", keys(var.templates))}",
        ],
        [
          try(vm.vlan >= 1 && vm.vlan <= 4094 && floor(vm.vlan) == tonumber(vm.vlan), vm.vlan == null),
          "vlan must be from 1 to 4094, or null",
        ],
        [
          can([for tag in vm.tags : regex("^[a-z0-9_][a-z0-9_+.-]*$", tag)]),
          "tags must be a list of words made of letters, digits and _ + . -",
        ],
        [
          can(keys(vm.vars)),
          "vars must be a map",
        ],
        [
          # One digit keeps the map's order numeric, so that a new disk is appended.
          try(alltrue([
            for slot, disk in vm.data_disks :
            can(regex("^scsi[1-9]$", slot)) && disk.size >= 1 && length(setsubtract(keys(disk), ["size", "storage"])) == 0
          ]), false),
          "data_disks must look like { scsi1 = { size = 100, storage = \"tank\" } }, with slots scsi1 to scsi9",
        ],
      ],
    )
  }

  problems = {
    for name, rules in local.rules : name => [for rule in rules : "${name}: ${rule[1]}." if !rule[0]]
  }
}
