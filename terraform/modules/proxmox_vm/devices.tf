# Each guest's disks, cards and other devices, with every option filled in. The keys of each default are the
# keys that rules.tf allows.

locals {
  disk_options = {
    discard   = true
    iothread  = null
    ssd       = false
    cache     = "none"
    aio       = "io_uring"
    backup    = true
    replicate = true
    serial    = ""
  }

  # Proxmox leaves a mount point out of backups unless it is told otherwise.
  mount_options = {
    bind          = null
    backup        = true
    replicate     = true
    read_only     = false
    acl           = false
    quota         = false
    shared        = false
    mount_options = null
  }

  card_options           = { firewall = false, mtu = 0, rate = 0 }
  vm_card_options        = { model = "virtio", queues = 0, trunks = null, disconnected = false }
  container_card_options = { name = null }
  card                   = { bridge = null, vlan = null, mac = null, address = null, dhcp = false }

  efi_options = { storage = null, type = "4m", secure_boot = false }
  tpm_options = { storage = null, version = "v2.0" }
  pci_options = { mapping = null, pcie = null, primary_gpu = false, rombar = true, mdev = null }
  usb_options = { mapping = null, usb3 = false }

  # By slot. A VM with disk = 0 has no system disk.
  disks = {
    for name, vm in local.placed : name => try({
      for slot, disk in merge(vm.data_disks, {
        for slot in [vm.disk_slot] : slot => merge(vm.disk_options, { size = vm.disk }) if vm.disk != 0
      }) :
      slot => merge(local.disk_options, { storage = vm.storage, iothread = can(regex("^(scsi|virtio)", slot)) }, disk)
    }, {})
  }

  # The provider numbers these by their order.
  mounts = {
    for name, vm in local.placed : name => [
      for disk in vm.data_disks : merge(local.mount_options, { storage = vm.storage, mount = null }, disk, {
        # It compares the size as text with Proxmox's, which takes the largest whole unit, and would replace
        # the container over 1024G for 1T.
        size = try([
          for unit in [["T", 1024], ["G", 1], ["M", 1 / 1024]] : "${disk.size / unit[1]}${unit[0]}"
          if floor(disk.size / unit[1]) == disk.size / unit[1]
        ][0], null)
      })
    ]
  }

  cards = {
    for name, vm in local.placed : name => try([
      for index, card in concat([merge(vm.nic_options, {
        bridge  = vm.bridge
        vlan    = vm.vlan
        mac     = vm.mac
        dhcp    = vm.dhcp
        address = vm.dhcp == true ? null : try("${vm.ip}/${vm.prefix}", null)
        gateway = vm.dhcp == true ? null : vm.gateway
      })], vm.nics) :
      merge(local.card, local.card_options, local.vm_card_options, { name = "eth${index}", gateway = null }, card)
    ], [])
  }

  # These two are lists of none or one.
  efi = {
    for name, vm in local.placed : name => [
      for given in [vm.efi_disk] : merge(local.efi_options, { storage = vm.storage }, try(merge(given), {}))
      if given == null ? vm.firmware == "uefi" : given != false
    ]
  }

  tpm = {
    for name, vm in local.placed : name => [
      for given in [vm.tpm] : merge(local.tpm_options, { storage = vm.storage }, try(merge(given), {}))
      if given != false
    ]
  }

  pci = {
    for name, vm in local.placed : name => try([
      for device in concat(vm.pci, []) :
      merge(local.pci_options, { pcie = can(regex("q35", vm.machine)) }, try(merge(device), { mapping = device }))
    ], [])
  }

  usb = {
    for name, vm in local.placed : name => try([
      for device in concat(vm.usb, []) : merge(local.usb_options, try(merge(device), { mapping = device }))
    ], [])
  }
}
