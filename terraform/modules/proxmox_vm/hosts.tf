# Turns var.vms into complete entries. Bad input becomes null or empty here, so that the user sees a rule from
# rules.tf instead of a function's error.

locals {
  defaults = {
    host          = null
    groups        = []
    aliases       = []
    vars          = {}
    managed       = true
    type          = "vm"
    template      = var.template
    template_node = coalesce(var.template_node, var.node)
    node          = var.node
    vm_id         = null
    tags          = []
    protection    = false
    started       = true
    on_boot       = true
    startup       = null

    cores    = 1
    sockets  = 1
    cpu_type = "x86-64-v2-AES"
    memory   = 1024
    balloon  = 0
    swap     = 512

    disk         = 16
    disk_slot    = "scsi0"
    disk_options = {}
    data_disks   = {}
    storage      = var.storage

    network     = var.network
    gateway     = var.gateway
    bridge      = var.bridge
    vlan        = var.vlan
    mac         = null
    dhcp        = false
    nic_options = {}
    nics        = []

    firmware = "bios"
    efi_disk = null
    machine  = null
    tpm      = false
    pci      = []
    usb      = []

    iso   = null
    image = null
    os    = null
    agent = false

    scsihw_unset = false

    nesting      = null
    unprivileged = true

    # The sandbox's, so that its lines can be copied here.
    number     = null
    generation = null
  }

  given = {
    for name, vm in var.vms : name => merge(local.defaults, { host = try(vm.number, null) }, vm, {
      for key in ["data_disks", "disk_options", "nics", "nic_options", "pci", "usb", "tpm"] :
      key => local.defaults[key] if try(vm[key] == null, false)
    })
  }

  placed = {
    for name, vm in local.given : name => merge(vm, {
      is_container = vm.type == "lxc"
      is_plain     = vm.template == "none"
      ip           = try(cidrhost(vm.network, vm.host), null)
      prefix       = try(split("/", vm.network)[1], null)
      vm_id        = try(tonumber(vm.vm_id != null ? vm.vm_id : var.vm_id_base + vm.host), null)
      data_disks   = try({ for slot, disk in vm.data_disks : slot => merge(disk) }, {})
    })
  }

  vms = {
    for name, vm in local.placed : name => merge(vm, {
      # Proxmox lowercases, sorts and dedupes tags; any other form would show as a change in every plan.
      # The environment's own would be a change to a guest that is taken over.
      tags = try(sort(distinct([for tag in concat(vm.is_plain ? [] : var.tags, tolist(vm.tags)) : lower(tag)])), null)

      startup       = try(length(vm.startup), 1) == 0 ? null : vm.startup
      template_file = try(var.container_templates[vm.template], regex("^[\\w.-]+:vztmpl/\\S+$", vm.template), null)

      disks  = local.disks[name]
      mounts = local.mounts[name]
      cards  = local.cards[name]
      efi    = local.efi[name]
      tpm    = local.tpm[name]
      pci    = local.pci[name]
      usb    = local.usb[name]
    })
  }
}
