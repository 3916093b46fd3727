# A container is made from a file, which must be on its own node or on shared storage.

resource "proxmox_download_file" "container_template" {
  for_each = merge([
    for name, template in var.container_templates : {
      for node in toset(coalesce(template.nodes, [var.node])) : "${name}/${node}" => merge(template, { name = name, node = node })
    }
  ]...)

  node_name          = each.value.node
  datastore_id       = var.image_storage
  content_type       = "vztmpl"
  file_name          = "baobab-${each.value.name}.tar.zst"
  url                = each.value.url
  checksum           = each.value.sha512
  checksum_algorithm = "sha512"
  upload_timeout     = 3600
  overwrite          = false
}
