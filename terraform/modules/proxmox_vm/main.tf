# The VMs that are cloned from a template, and set up by cloud-init.

resource "proxmox_virtual_environment_vm" "vm" {
  for_each = { for name, vm in local.vms : name => vm if !vm.is_container && !vm.is_plain }

  name        = each.key
  description = "Managed by Terraform. Changes made here are undone."
  vm_id       = each.value.vm_id
  tags        = each.value.tags
  protection  = each.value.protection
  started     = each.value.started
  on_boot     = each.value.on_boot

  # Without migrate, another node means another VM.
  node_name = each.value.node
  migrate   = true

  # Otherwise destroy waits up to half an hour for a guest that does not shut down.
  stop_on_destroy = true

  # Otherwise a replacement takes the id out of every backup job, and deletes each volume that is
  # named for it on any storage, attached or not.
  purge_on_destroy                     = false
  delete_unreferenced_disks_on_destroy = false

  boot_order    = ["scsi0"]
  scsi_hardware = "virtio-scsi-single"
  bios          = each.value.firmware == "uefi" ? "ovmf" : "seabios"
  machine       = each.value.machine

  # A full clone outlives its template and can move between nodes and storages.
  # Never set retries: on a second try the provider takes a guest that already has the id for its own.
  clone {
    vm_id        = var.templates[each.value.template]
    node_name    = each.value.template_node
    datastore_id = each.value.storage
    full         = true
  }

  # With the agent enabled a restart is a shutdown, not a hard stop. The stock image has no agent
  # to answer, so waiting for its addresses would cost 15 minutes at creation and at each refresh.
  agent {
    enabled = true

    wait_for_ip {
      disabled = true
    }
  }

  cpu {
    cores   = each.value.cores
    sockets = each.value.sockets
    type    = each.value.cpu_type
  }

  memory {
    dedicated = each.value.memory
    floating  = each.value.balloon
  }

  # scsi0 is the template's disk; any other slot here would add a second one.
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

  operating_system {
    type = "l26"
  }

  # Debian's cloud kernel can panic on a resized disk when it has no serial console.
  serial_device {}

  initialization {
    datastore_id = each.value.storage

    # An upgrade at first boot would hold apt's lock for minutes.
    upgrade = false

    # Never the lab's own servers: they need to resolve names to install BIND.
    dns {
      domain  = var.search_domain
      servers = coalescelist(var.resolvers, [each.value.gateway])
    }

    dynamic "ip_config" {
      for_each = [for card in each.value.cards : card if card.dhcp || card.address != null]

      content {
        ipv4 {
          address = coalesce(ip_config.value.address, "dhcp")
          gateway = ip_config.value.gateway
        }
      }
    }

    user_account {
      username = var.ssh_user
      keys     = [for key in var.ssh_public_keys : trimspace(key)]
    }
  }

  lifecycle {
    # Both matter only at first boot. A changed clone would replace the VM, and a changed
    # account would restart it with new host keys.
    ignore_changes = [clone, initialization[0].user_account]

    precondition {
      condition     = length(local.problems[each.key]) == 0
      error_message = join("\n", local.problems[each.key])
    }
  }
}
