output "vms" {
  description = "The hosts, from which baobab makes the inventory and the zones."
  value       = module.hosts.vms
}
