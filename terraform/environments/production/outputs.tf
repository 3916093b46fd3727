output "vms" {
  description = "The hosts, from which baobab makes the inventory and the DNS zones."
  value       = module.vms.vms
}
