# What is wrong with each entry. A rule is what must hold, and what to say if it doesn't.

locals {
  word = "^[A-Za-z0-9][A-Za-z0-9_.-]*$"

  vm_keys = [
    "sockets", "cpu_type", "balloon", "disk_slot", "disk_options", "firmware", "efi_disk", "machine", "tpm", "pci",
    "usb", "iso", "image", "agent", "template_node", "scsihw_unset",
  ]
  container_keys = ["swap", "nesting", "unprivileged"]
  root_keys      = ["keyctl", "fuse", "mknod", "features", "devices", "idmap", "hook_script"]
  only_root      = "only the root@pam login may set that, and no token can"

  # Who has each address, id and MAC. A card's is named with its key.
  holders = {
    for claim in flatten([
      for name, vm in local.vms : [
        [for id in [vm.vm_id] : { what = "the VM id ${id}", host = name, key = "" } if id != null],
        [for ip in [vm.ip] : { what = "the address ${ip}", host = name, key = "" } if ip != null],
        [
          for index, card in vm.cards : [
            try([{ what = "the MAC ${upper(card.mac)}", host = name, key = index == 0 ? "mac: " : "nics[${index - 1}].mac: " }], []),
            try([
              for ip in [split("/", card.address)[0]] :
              { what = "the address ${ip}", host = name, key = "nics[${index - 1}].address: " } if index > 0
            ], []),
          ]
        ],
      ]
    ]) : claim.what => claim...
  }

  clashes = flatten([
    for what, claims in local.holders : [
      for claim in claims : [
        for other in claims : { host = claim.host, text = "${claim.key}${other.host} has ${what} too" } if other != claim
      ]
    ]
  ])

  key_rules = {
    for name, vm in local.vms : name => concat(
      [
        for key in setsubtract(keys(var.vms[name]), concat(keys(local.defaults), local.root_keys)) :
        [false, "unknown key \"${key}\"; the keys are ${join(", ", keys(local.defaults))}"]
      ],
      [for key in local.root_keys : [!can(var.vms[name][key]), "${key}: ${local.only_root}"]],
      [
        for key in local.vm_keys : [!can(var.vms[name][key]), "${key} is for VMs, and this is a container"]
        if vm.is_container
      ],
      [
        for key in local.container_keys : [!can(var.vms[name][key]), "${key} is for containers, which have type = \"lxc\""]
        if !vm.is_container
      ],
      [
        for key in ["iso", "image", "agent", "os", "disk_slot", "scsihw_unset"] :
        [!can(var.vms[name][key]), "${key} needs template = \"none\"; a clone's comes from its template"]
        if !vm.is_container && !vm.is_plain
      ],
      [
        for key in ["managed", "protection", "started", "on_boot", "dhcp", "agent", "unprivileged", "scsihw_unset"] :
        [vm[key] == true || vm[key] == false, "${key} must be true or false"]
      ],
      [
        for key in ["groups", "aliases"] :
        [can([for item in concat(vm[key], []) : regex(".", item)]), "${key} must be a list of names"]
      ],
      [
        for key in ["node", "template_node", "storage"] :
        [can(regex(local.word, vm[key])), "${key} must be the name of a Proxmox ${trimprefix(key, "template_")}"]
      ],
      [
        for key, least in {
          cores   = 1
          sockets = 1
          balloon = 0
          swap    = 0
          memory  = vm.is_container ? 16 : vm.is_plain ? 64 : 256
          disk    = vm.is_container ? 1 : vm.is_plain ? 0 : 4
        } :
        [try(vm[key] >= least && floor(vm[key]) == tonumber(vm[key]), false), "${key} must be a whole number of ${least} or more"]
      ],
    )
  }

  guest_rules = {
    for name, vm in local.vms : name => [
      [
        can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", name)),
        "a host's name has only lowercase letters, digits and inner hyphens",
      ],
      [
        vm.type == "vm" || vm.type == "lxc",
        "type must be \"vm\" or \"lxc\"",
      ],
      [
        vm.number == null || vm.number == vm.host,
        "number is another word for host; give only one",
      ],
      [
        can(cidrnetmask(vm.network)),
        "network must be an IPv4 network such as 10.20.0.0/24",
      ],
      [
        vm.host == null ? vm.is_plain : try(vm.host >= 1 && vm.ip != null && vm.ip != cidrhost(vm.network, -1), false),
        "host must be the number of a usable address in ${jsonencode(vm.network)}",
      ],
      [
        vm.host != null || !vm.is_plain || vm.managed != true,
        "without host it has no address at which to configure it; add host, or managed = false",
      ],
      # Only a guest whose address is set here needs the gateway. The router itself may be one of the others.
      [
        vm.is_plain || try(cidrhost("${vm.gateway}/${vm.prefix}", 0) == cidrhost(vm.network, 0), false),
        "the gateway ${jsonencode(vm.gateway)} must be an address in ${jsonencode(vm.network)}",
      ],
      [
        vm.is_plain || vm.ip != vm.gateway,
        "its address is the gateway's",
      ],
      [
        try(vm.vm_id >= 100 && vm.vm_id <= 999999999 && floor(vm.vm_id) == vm.vm_id, vm.ip == null && !vm.is_plain),
        "vm_id must be a whole number from 100 to 999999999",
      ],
      [
        !contains([for id in var.templates : id == vm.vm_id], true),
        "its VM id is a template's",
      ],
      [
        vm.is_plain || vm.is_container || can(var.templates[vm.template]),
        "template must be one of ${join(", ", keys(var.templates))}, or \"none\"",
      ],
      [
        vm.is_plain || !vm.is_container || vm.template_file != null,
        "template must be one of ${join(", ", keys(var.container_templates))}, or a file such as local:vztmpl/NAME.tar.zst",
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
        try(vm.balloon <= vm.memory, true),
        "balloon is the least memory that it keeps, and can't be more than memory",
      ],
      [
        try(alltrue([
          for key, value in vm.startup : contains(["order", "up_delay", "down_delay"], key) && value >= 0 && floor(value) == value
        ]), vm.startup == null),
        "startup must look like { order = 3, up_delay = 30, down_delay = 60 }",
      ],
      [
        vm.nesting == null || vm.nesting == true || vm.nesting == false,
        "nesting must be true or false",
      ],
      [
        vm.nesting != true || vm.unprivileged != false || vm.is_plain,
        "nesting on a privileged container: ${local.only_root}",
      ],
      [
        vm.nesting == null || !vm.is_plain,
        "nesting: a container with template = \"none\" keeps the features that it has; set them in Proxmox",
      ],
    ]
  }

  problems = {
    for name, vm in local.vms : name => concat(
      [for clash in local.clashes : "${name}: ${clash.text}." if clash.host == name],
      [
        for rule in concat(
          local.key_rules[name], local.guest_rules[name], local.disk_rules[name], local.card_rules[name], local.hardware_rules[name]
        ) : "${name}: ${rule[1]}." if !rule[0]
      ],
    )
  }
}

locals {
  unreserved = [for name, vm in local.vms : name if vm.dhcp == true && vm.mac == null && vm.host != null]
}

check "reserved_addresses" {
  assert {
    condition     = length(local.unreserved) == 0
    error_message = "${join(", ", local.unreserved)}: dhcp without mac. A new guest gets a new MAC, for which the router has reserved no address."
  }
}
