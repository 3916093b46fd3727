variable "vms" {
  description = <<-EOT
    Hosts by name, with the keys that proxmox_vm takes. `host` is the last part of the address, and
    `generation` a number to raise when the host should be made anew. docs/sandbox.md has the rest.
  EOT

  # map(object) would convert every host's vars to one common type.
  type = any

  validation {
    condition     = alltrue([for name in keys(var.vms) : can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", name))])
    error_message = "A host's name must be one DNS label: lower-case letters, digits and inner hyphens."
  }

  validation {
    condition     = !anytrue([for vm in values(var.vms) : can(vm.ip) || can(vm.ipv6)])
    error_message = "A sandbox host takes no `ip` or `ipv6`: its address comes from its `host`."
  }
}

variable "ssh_user" {
  description = "The account made at first boot, with sudo."
  type        = string

  validation {
    condition     = can(regex("^[a-z_][a-z0-9_-]{0,31}$", var.ssh_user)) && var.ssh_user != "root"
    error_message = "The SSH user must be a lower-case account name other than root."
  }
}

variable "ssh_public_key" {
  description = "The key authorized at first boot. After that the keys are Ansible's."
  type        = string
}

variable "name" {
  description = "The network's name and the start of each container's. Default: from the root's path."
  type        = string
  default     = null

  validation {
    condition     = var.name == null || can(regex("^[a-z0-9]+(-[a-z0-9]+)*$", var.name))
    error_message = "The sandbox's name may hold lower-case letters, digits and inner hyphens."
  }
}

variable "subnet" {
  description = "The hosts' IPv4 /24. Default: from the root's path."
  type        = string
  default     = null

  validation {
    condition     = var.subnet == null || try(cidrnetmask(var.subnet) == "255.255.255.0" && cidrsubnet(var.subnet, 0, 0) == var.subnet, false)
    error_message = "The sandbox's subnet must be an IPv4 /24, such as 10.200.7.0/24."
  }
}

variable "loopback_subnet" {
  description = "The /24 of loopback addresses on which ports are published. Default: from the root's path."
  type        = string
  default     = null

  validation {
    condition     = var.loopback_subnet == null || try(cidrnetmask(var.loopback_subnet) == "255.255.255.0" && startswith(var.loopback_subnet, "127."), false)
    error_message = "The loopback subnet must be a /24 inside 127.0.0.0/8, such as 127.200.7.0/24."
  }
}
