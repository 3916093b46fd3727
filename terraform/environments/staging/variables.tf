variable "proxmox_endpoint" {
  description = "The URL of the Proxmox API, such as https://pve.example:8006."
  type        = string

  validation {
    condition     = can(regex("^https://[^/\\s]+/?$", var.proxmox_endpoint))
    error_message = "proxmox_endpoint must look like https://HOST:8006, with no path."
  }
}

variable "proxmox_api_token" {
  description = "The API token, as USER@REALM!ID=SECRET. Set TF_VAR_proxmox_api_token; never put it in a file."
  type        = string
  sensitive   = true
  ephemeral   = true

  validation {
    condition     = can(regex("^[^\\s=]+@[^\\s=!]+![^\\s=]+=\\S+$", var.proxmox_api_token))
    error_message = "TF_VAR_proxmox_api_token must look like USER@REALM!ID=SECRET, with no PVEAPIToken= before it."
  }
}

variable "node" {
  description = "The Proxmox node on which VMs run, such as pve1."
  type        = string
}

variable "storage" {
  description = "The Proxmox storage for the VMs' disks, such as local-lvm."
  type        = string
}

variable "bridge" {
  description = "The bridge to which VMs connect, such as vmbr0."
  type        = string
}

variable "vlan" {
  description = "The VLAN tag of the VMs' network, or null for none."
  type        = number
  default     = null
}

variable "network" {
  description = "The VMs' IPv4 network, such as 10.20.0.0/24."
  type        = string
}

variable "gateway" {
  description = "The router's address on that network, such as 10.20.0.1."
  type        = string
}

variable "resolvers" {
  description = "The DNS servers that a new VM starts with. Empty means the gateway."
  type        = list(string)
  default     = []
}

variable "vm_id_base" {
  description = "A VM's id is this plus its host number. Each environment on a cluster needs its own range."
  type        = number
  default     = 2000
}

variable "templates" {
  description = "The VM id of each template, by name, as terraform/templates prints them."
  type        = map(number)
  default     = { debian-13 = 9013 }
}

variable "container_templates" {
  description = "The file of each container template, by name, as terraform/templates prints them. Null means debian-13 on local."
  type        = map(string)
  default     = null
}

variable "template" {
  description = "The template of a guest that names none."
  type        = string
  default     = "debian-13"
}

variable "template_node" {
  description = "The node that holds the templates. Null means the same as node."
  type        = string
  default     = null
}

variable "domain" {
  description = "The lab's domain. baobab gives it, from vars in baobab.yml."
  type        = string
}

variable "ssh_user" {
  description = "The account that Ansible logs in to. baobab gives it, from ssh in baobab.yml."
  type        = string
}

variable "ssh_public_key" {
  description = "That account's first SSH key. baobab gives it, from ssh in baobab.yml."
  type        = string
}
