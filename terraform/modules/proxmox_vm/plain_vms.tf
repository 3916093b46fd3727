# The VMs with template = "none": appliances, and those that were taken over. What no key names is left as it is.

resource "proxmox_virtual_environment_vm" "plain" {
  for_each = { for name, vm in local.vms : name => vm if !vm.is_container && vm.is_plain }

  name       = each.key
  vm_id      = each.value.vm_id
  node_name  = each.value.node
  tags       = each.value.tags
  protection = each.value.protection
  started    = each.value.started
  on_boot    = each.value.on_boot

  # main.tf gives the reasons. Setting them takes an update, in which the provider would give a VM that names no
  # SCSI controller another one, and restart it.
  migrate                              = !each.value.scsihw_unset
  stop_on_destroy                      = !each.value.scsihw_unset
  purge_on_destroy                     = each.value.scsihw_unset
  delete_unreferenced_disks_on_destroy = each.value.scsihw_unset

  # An empty disk is passed over, so the installer starts only until it has done its work.
  boot_order    = compact([each.value.disk == 0 ? "" : each.value.disk_slot, each.value.iso == null ? "net0" : "ide2"])
  scsi_hardware = "virtio-scsi-single"
  bios          = each.value.firmware == "uefi" ? "ovmf" : "seabios"
  machine       = each.value.machine

  agent {
    enabled = each.value.agent

    wait_for_ip {
      disabled = true
    }
  }

  operating_system {
    type = coalesce(each.value.os, "l26")
  }

  dynamic "cdrom" {
    for_each = each.value.iso[*]

    content {
      interface = "ide2"
      file_id   = cdrom.value
    }
  }

  # An import leaves out a block that holds only the provider's defaults, and adding it would restart the VM.
  dynamic "cpu" {
    for_each = each.value.cores == 1 && each.value.sockets == 1 && each.value.cpu_type == "qemu64" ? [] : [1]

    content {
      cores   = each.value.cores
      sockets = each.value.sockets
      type    = each.value.cpu_type
    }
  }

  dynamic "memory" {
    for_each = each.value.memory == 512 && each.value.balloon == 0 ? [] : [1]

    content {
      dedicated = each.value.memory
      floating  = each.value.balloon
    }
  }

  dynamic "disk" {
    for_each = each.value.disks

    content {
      interface    = disk.key
      size         = disk.value.size
      datastore_id = disk.value.storage
      discard      = disk.value.discard ? "on" : "ignore"
      iothread     = disk.value.iothread
      ssd          = disk.value.ssd
      cache        = disk.value.cache
      aio          = disk.value.aio
      backup       = disk.value.backup
      replicate    = disk.value.replicate
      serial       = disk.value.serial
      import_from  = disk.key == each.value.disk_slot ? each.value.image : null
    }
  }

  dynamic "efi_disk" {
    for_each = each.value.efi

    content {
      datastore_id      = efi_disk.value.storage
      type              = efi_disk.value.type
      pre_enrolled_keys = efi_disk.value.secure_boot
    }
  }

  dynamic "tpm_state" {
    for_each = each.value.tpm

    content {
      datastore_id = tpm_state.value.storage
      version      = tpm_state.value.version
    }
  }

  dynamic "network_device" {
    for_each = each.value.cards

    content {
      bridge       = network_device.value.bridge
      vlan_id      = network_device.value.vlan
      mac_address  = network_device.value.mac
      model        = network_device.value.model
      firewall     = network_device.value.firewall
      mtu          = network_device.value.mtu
      queues       = network_device.value.queues
      rate_limit   = network_device.value.rate
      trunks       = network_device.value.trunks
      disconnected = network_device.value.disconnected ? true : null
    }
  }

  dynamic "hostpci" {
    for_each = each.value.pci

    content {
      device  = "hostpci${hostpci.key}"
      mapping = hostpci.value.mapping
      pcie    = hostpci.value.pcie
      xvga    = hostpci.value.primary_gpu
      rombar  = hostpci.value.rombar
      mdev    = hostpci.value.mdev
    }
  }

  dynamic "usb" {
    for_each = each.value.usb

    content {
      mapping = usb.value.mapping
      usb3    = usb.value.usb3
    }
  }

  dynamic "startup" {
    for_each = each.value.startup[*]

    content {
      order      = try(startup.value.order, null)
      up_delay   = try(startup.value.up_delay, null)
      down_delay = try(startup.value.down_delay, null)
    }
  }

  lifecycle {
    ignore_changes = [
      acpi, agent, amd_sev, audio_device, boot_order, cdrom, clone, description, hook_script_file_id, hotplug,
      initialization, keyboard_layout, kvm_arguments, name, numa, operating_system, pool_id, rng, scsi_hardware,
      serial_device, smbios, tablet_device, vga, virtiofs, watchdog,
      cpu[0].affinity, cpu[0].architecture, cpu[0].flags, cpu[0].hotplugged, cpu[0].limit, cpu[0].numa, cpu[0].units,
      memory[0].hugepages, memory[0].keep_hugepages, memory[0].shared,
      disk[0].import_from,
    ]

    precondition {
      condition     = length(local.problems[each.key]) == 0
      error_message = join("\n", local.problems[each.key])
    }
  }
}
