resource "proxmox_virtual_environment_vm" "vm" {
  for_each = local.vms

  name        = each.key
  description = "Managed by Terraform. Changes made here are undone."
  vm_id       = each.value.vm_id
  tags        = each.value.tags
  protection  = each.value.protection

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
    cores = each.value.cores
    type  = each.value.cpu_type
  }

  memory {
    dedicated = each.value.memory
  }

  # scsi0 is the template's disk; any other slot here would add a second one.
  dynamic "disk" {
    for_each = merge(each.value.data_disks, { scsi0 = { size = each.value.disk } })

    content {
      interface    = disk.key
      size         = disk.value.size
      datastore_id = try(disk.value.storage, each.value.storage)
      discard      = "on"
      iothread     = true
    }
  }

  network_device {
    bridge  = each.value.bridge
    vlan_id = each.value.vlan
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

    ip_config {
      ipv4 {
        address = "${each.value.ip}/${each.value.prefix}"
        gateway = each.value.gateway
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
