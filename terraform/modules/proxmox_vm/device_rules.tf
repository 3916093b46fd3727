# The rules for disks, cards and other devices; see rules.tf.

locals {
  flags = [
    "discard", "iothread", "ssd", "backup", "replicate", "read_only", "acl", "quota", "shared", "firewall", "dhcp",
    "disconnected", "secure_boot", "pcie", "primary_gpu", "rombar", "usb3",
  ]
  choices = {
    cache   = ["none", "directsync", "writethrough", "writeback", "unsafe"]
    aio     = ["io_uring", "native", "threads"]
    model   = ["virtio", "e1000", "e1000e", "rtl8139", "vmxnet3"]
    type    = ["2m", "4m"]
    version = ["v1.2", "v2.0"]
  }

  # One digit keeps a map's order numeric, so that a new disk is appended.
  any_slot = "^(ide[0-3]|sata[0-5]|scsi[0-9]|virtio[0-9])$"

  card_keys = {
    for name, vm in local.placed : name =>
    concat(keys(local.card_options), vm.is_container ? tolist(keys(local.container_card_options)) : tolist(keys(local.vm_card_options)))
  }

  # Each map within an entry: its place, itself, and the keys that it may have.
  parts = {
    for name, vm in local.placed : name => concat(
      [
        ["disk_options", vm.disk_options, keys(local.disk_options)],
        ["nic_options", vm.nic_options, local.card_keys[name]],
      ],
      [
        for slot, disk in vm.data_disks : [
          "data_disks.${slot}", disk,
          concat(["size", "storage", "mount"], vm.is_container ? tolist(keys(local.mount_options)) : tolist(keys(local.disk_options))),
        ]
      ],
      # A second gateway has a rule of its own.
      try([for index, nic in concat(vm.nics, []) : ["nics[${index}]", nic, concat(keys(local.card), local.card_keys[name], ["gateway"])]], []),
      [for given in [vm.efi_disk] : ["efi_disk", given, keys(local.efi_options)] if given != null && given != true && given != false],
      [for given in [vm.tpm] : ["tpm", given, keys(local.tpm_options)] if given != true && given != false],
      [for index, device in local.pci[name] : ["pci[${index}]", device, keys(local.pci_options)]],
      [for index, device in local.usb[name] : ["usb[${index}]", device, keys(local.usb_options)]],
    )
  }

  disk_rules = {
    for name, vm in local.vms : name => concat(
      [
        [
          try(alltrue([
            for slot, disk in local.given[name].data_disks : can(keys(disk)) && slot != vm.disk_slot && can(regex(
              vm.is_container ? "^(mp[0-9]|scsi[1-9])$" : vm.is_plain ? local.any_slot : "^scsi[1-9]$", slot
            ))
          ]), false),
          "data_disks must look like { scsi1 = { size = 100, storage = \"tank\", mount = \"/srv/data\" } }, with slots ${
            vm.is_container ? "mp0 to mp9, or scsi1 to scsi9" : vm.is_plain ? "such as scsi1 or sata1 that the system disk doesn't have" : "scsi1 to scsi9"
          }",
        ],
        [
          can(regex(local.any_slot, vm.disk_slot)),
          "disk_slot must be a slot such as scsi0, sata0 or virtio0",
        ],
        [
          length(distinct([for slot, disk in vm.data_disks : try(coalesce(disk.mount), slot)])) == length(vm.data_disks),
          "two data_disks have the same mount",
        ],
        [
          alltrue([for index, slot in keys(vm.data_disks) : slot == "mp${index}"]) || !anytrue([for slot in keys(vm.data_disks) : startswith(slot, "mp")]),
          "data_disks: mount points are numbered from mp0, with no gap and no scsi slot among them",
        ],
        [
          vm.iso == null || !can(vm.disks["ide2"]),
          "iso goes in ide2, which a disk has",
        ],
        [
          vm.image == null || vm.disk != 0,
          "image needs a disk to go on",
        ],
      ],
      concat([], [
        for slot, disk in vm.data_disks : [
          [
            # An adopted container's may be any size that Proxmox allows.
            try(disk.bind != null, false) || try(disk.size > 0 && (floor(disk.size) == tonumber(disk.size) || (vm.is_container && vm.is_plain)), false),
            "data_disks.${slot}.size must be a whole number of GiB",
          ],
          # It describes a mount that root has added. baobab refuses a plan that would have to make one.
          [
            try(disk.bind == null, true) || (can(regex("^/", disk.bind)) && !can(disk.storage)),
            "data_disks.${slot}.bind must be a folder of the node, such as /tank/media, and takes no storage",
          ],
          [
            try(disk.mount != null, false) || !vm.is_container,
            "data_disks.${slot} needs a mount, since a container gets a folder and no device",
          ],
          [
            try(disk.mount == null, true) || (vm.is_container && vm.is_plain) || can(regex("^(/\\.?[\\w@+-][\\w.@+-]*)+$", disk.mount)),
            "data_disks.${slot}.mount must be a path such as /srv/data, of letters, digits and _ . @ + -",
          ],
          [
            try(disk.mount == null, true) || vm.is_container || startswith(slot, "scsi"),
            "data_disks.${slot}.mount needs a scsi slot, by which the guest finds the disk",
          ],
        ]
      ]...),
    )
  }

  card_rules = {
    for name, vm in local.vms : name => concat(
      [
        [
          can([for nic in concat(vm.nics, []) : keys(nic)]),
          "nics must look like [{ bridge = \"vmbr1\", vlan = 30, address = \"10.30.0.51/24\" }]",
        ],
      ],
      concat([], [
        for index, card in vm.cards : [
          for rule in [
            [can(regex(local.word, card.bridge)), "bridge must be the name of a Proxmox bridge"],
            [
              try(card.vlan >= 1 && card.vlan <= 4094 && floor(card.vlan) == tonumber(card.vlan), card.vlan == null),
              "vlan must be from 1 to 4094, or null",
            ],
            [
              card.mac == null || can(regex("^(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}$", card.mac)),
              "mac must be a unicast MAC such as BC:24:11:00:00:61",
            ],
            [index == 0 || card.gateway == null, "gateway would be a second one; only the first card has a gateway"],
            [
              index == 0 || card.address == null || can(cidrnetmask(card.address)),
              "address must be an IPv4 address with its prefix, such as 10.30.0.51/24",
            ],
            [card.address == null || card.dhcp != true, "address can't go with dhcp"],
            [
              index == 0 || !vm.is_plain || card.address == null,
              "address can't be set from outside a guest with template = \"none\"",
            ],
            # The provider pairs addresses with cards by their order.
            [
              index < 2 || vm.is_plain || (card.address == null && card.dhcp != true) ||
              try(vm.cards[index - 1].address != null || vm.cards[index - 1].dhcp == true, true),
              "address: cards with an address or dhcp must come before those with none",
            ],
          ] : [rule[0], "${index == 0 ? "" : "nics[${index - 1}]."}${rule[1]}"]
        ]
      ]...),
    )
  }

  hardware_rules = {
    for name, vm in local.vms : name => concat(
      [
        [vm.firmware == "bios" || vm.firmware == "uefi", "firmware must be \"bios\" or \"uefi\""],
        [
          vm.machine == null || can(regex("^(pc|q35|pc-(i440fx|q35)-\\d+(\\.\\d+)+(\\+pve\\d+)?)(,viommu=\\w+)?$", vm.machine)),
          "machine must be \"pc\" or \"q35\", or a version such as \"pc-q35-9.0\"",
        ],
        [vm.iso == null || can(regex("^[\\w.-]+:iso/.+$", vm.iso)), "iso must be a file such as local:iso/NAME.iso"],
        [vm.image == null || can(regex("^[\\w.-]+:import/.+$", vm.image)), "image must be a file such as local:import/NAME.qcow2"],
        [
          !anytrue([for device in vm.pci : device.pcie == true]) || can(regex("q35", vm.machine)),
          "pci: pcie needs machine = \"q35\"",
        ],
      ],
      [
        for key, most in { pci = 16, usb = 4 } : [
          try(length(concat(local.given[name][key], [])) <= most, false) &&
          can([for device in vm[key] : regex("^[A-Za-z][A-Za-z0-9_-]+$", device.mapping)]),
          "${key} must be a list of at most ${most} names of Proxmox's mappings; a device's own id is for the root@pam login alone",
        ]
      ],
      [
        for part in local.parts[name] : [
          try(length(setsubtract(keys(part[1]), part[2])) == 0, false),
          "${part[0]} ${try("has the unknown key \"${sort(setsubtract(keys(part[1]), part[2]))[0]}\"", "must be a map")}; its keys are ${
            join(", ", setsubtract(part[2], ["gateway"]))
          }",
        ]
      ],
      concat([], [
        for part in local.parts[name] : concat(
          [
            for key in local.flags : [part[1][key] == true || part[1][key] == false, "${part[0]}.${key} must be true or false"]
            if can(part[1][key])
          ],
          [
            for key, words in local.choices :
            [anytrue([for word in words : word == part[1][key]]), "${part[0]}.${key} must be one of ${join(", ", words)}"]
            if can(part[1][key])
          ],
          [
            for key in ["mtu", "queues", "rate"] : [try(part[1][key] >= 0, false), "${part[0]}.${key} must be a number"]
            if can(part[1][key])
          ],
          [
            for key in ["storage"] : [can(regex(local.word, part[1][key])), "${part[0]}.storage must be the name of a Proxmox storage"]
            if can(part[1][key])
          ],
        )
      ]...),
    )
  }
}
