# Every environment clones these templates, so they have a root and a state of their own,
# which no environment's destroy touches.

resource "proxmox_download_file" "image" {
  for_each = var.templates

  node_name          = var.node
  datastore_id       = var.image_storage
  content_type       = "import"
  file_name          = "baobab-${each.key}.qcow2"
  url                = each.value.url
  checksum           = each.value.sha512
  checksum_algorithm = "sha512"

  # Otherwise each new build behind the same URL would replace the file.
  overwrite = false
}

resource "proxmox_virtual_environment_vm" "template" {
  for_each = var.templates

  name        = each.key
  description = "Managed by Terraform, from ${each.value.url}"
  node_name   = var.node
  vm_id       = each.value.vm_id
  tags        = ["baobab", "template"]

  template = true
  started  = false
  on_boot  = false

  boot_order    = ["scsi0"]
  scsi_hardware = "virtio-scsi-single"

  cpu {
    type = "x86-64-v2-AES"
  }

  # import_from works through the API, where file_id would need SSH to the node.
  # A clone can only grow, so this is just above the 3 GiB of Debian's images.
  disk {
    interface    = "scsi0"
    datastore_id = var.storage
    import_from  = proxmox_download_file.image[each.key].id
    size         = 4
    discard      = "on"
    iothread     = true
  }

  network_device {
    bridge = var.bridge
  }

  operating_system {
    type = "l26"
  }

  serial_device {}

  lifecycle {
    # The provider imports only at creation, so a new image would otherwise change nothing.
    replace_triggered_by = [proxmox_download_file.image[each.key].checksum]
  }
}
