output "templates" {
  description = "The VM id of each template: the value of an environment's templates variable."
  value       = { for name, template in proxmox_virtual_environment_vm.template : name => template.vm_id }
}
