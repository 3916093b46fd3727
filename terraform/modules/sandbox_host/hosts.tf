# Turns var.vms into complete entries, and lists what is wrong with each. The entries are those of proxmox_vm.

locals {
  # The sizes and the type bind no container. They are for the output, with the defaults that Proxmox's hosts have.
  defaults = {
    host       = null
    number     = null
    generation = 0
    groups     = []
    aliases    = []
    vars       = {}
    managed    = true
    started    = true
    template   = null
    type       = "vm"
    cores      = 1
    memory     = 1024
    disk       = 16
    data_disks = {}
  }

  passed_over = [
    "template_node", "node", "vm_id", "tags", "protection", "on_boot", "startup",
    "sockets", "cpu_type", "balloon", "swap", "disk_slot", "disk_options", "storage", "scsihw_unset",
    "network", "gateway", "bridge", "vlan", "mac", "dhcp", "nic_options", "nics",
    "firmware", "efi_disk", "machine", "tpm", "pci", "usb",
    "iso", "image", "os", "agent", "nesting", "unprivileged",
  ]
  known_keys = concat(keys(local.defaults), local.passed_over)

  given = {
    for name, vm in var.vms : name => merge(local.defaults, vm, {
      for key in ["groups", "aliases", "vars", "data_disks"] : key => local.defaults[key] if try(vm[key] == null, false)
    })
  }

  # Bad input becomes null or empty here, so that the user sees a rule below instead of a function's error.
  vms = {
    for name, vm in local.given : name => merge(vm, {
      # A /24 has no room for 1, which is its gateway, or for the numbers of a wider network.
      number = try(
        [for number in range(2, 255) : number if number == vm.number][0],
        [for host in [tonumber(vm.host)] : (host + 251) % 253 + 2 if host >= 1 && floor(host) == host][0],
        null,
      )
      data_disks = try({ for slot, disk in vm.data_disks : slot => { size = try(disk.size, null), mount = try(disk.mount, null) } }, {})
    })
  }

  holders = { for name, vm in local.vms : vm.number => name... if vm.number != null }

  rules = {
    for name, vm in local.vms : name => concat(
      [
        [
          vm.host == null || local.given[name].number == null || vm.host == local.given[name].number,
          "number is another word for host; give only one",
        ],
        [
          vm.number != null || (vm.template == "none" && vm.host == null && local.given[name].number == null),
          "host must be a whole number from 2 to 254, the last part of its address",
        ],
        [
          try(alltrue([for disk in values(local.given[name].data_disks) : can(keys(disk))]), false),
          "data_disks must look like { scsi1 = { size = 100, mount = \"/srv/data\" } }",
        ],
        [
          length(distinct([for slot, disk in vm.data_disks : try(coalesce(disk.mount), slot)])) == length(vm.data_disks),
          "two data_disks have the same mount",
        ],
      ],
      [for other in try(local.holders[vm.number], []) : [other == name, "host gives it the same address as ${other}"]],
      [
        for slot in keys(vm.data_disks) :
        [can(regex("^[a-z]+[0-9]+$", slot)), "data_disks.${slot} is no slot such as scsi1 or mp0"]
      ],
      [
        for slot, disk in vm.data_disks : [
          disk.mount == null || (can(regex("^(/[^/:,\\n]+)+/?$", disk.mount)) && !can(regex("/\\.\\.?(/|$)", disk.mount))),
          "data_disks.${slot}.mount must be a path such as /srv/data",
        ]
      ],
    )
  }

  problems = flatten([for name, rules in local.rules : [for rule in rules : "${name}: ${rule[1]}." if !rule[0]]])

  unknown_keys = flatten([
    for name, vm in var.vms : [
      for key in setsubtract(keys(vm), local.known_keys) :
      "${name}: unknown key \"${key}\". The sandbox passes it on to baobab_vm, but Proxmox's module would refuse it."
    ]
  ])
}

check "known_keys" {
  assert {
    condition     = length(local.unknown_keys) == 0
    error_message = join("\n", local.unknown_keys)
  }
}
