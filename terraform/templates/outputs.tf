output "templates" {
  description = "The VM id of each template: the value of an environment's templates variable."
  value       = { for name, template in proxmox_virtual_environment_vm.template : name => template.vm_id }
}

output "container_templates" {
  description = "The file of each container template: the value of an environment's container_templates variable."
  value       = { for name in keys(var.container_templates) : name => "${var.image_storage}:vztmpl/baobab-${name}.tar.zst" }
}
