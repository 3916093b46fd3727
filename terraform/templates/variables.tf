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
  description = "The Proxmox node that holds the templates, such as pve1."
  type        = string
}

variable "image_storage" {
  description = "A file storage with the content type Import enabled, such as local."
  type        = string
}

variable "storage" {
  description = "The storage for the templates' disks, such as local-lvm."
  type        = string
}

variable "bridge" {
  description = "The bridge of the templates' network card, such as vmbr0. Each clone sets its own."
  type        = string
}

variable "templates" {
  description = "The templates, by name: a VM id, the URL of an uncompressed qcow2 cloud image, its SHA-512, and optionally another node and storage."
  type        = map(object({ vm_id = number, url = string, sha512 = string, node = optional(string), storage = optional(string) }))

  validation {
    condition     = alltrue([for name in keys(var.templates) : can(regex("^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", name))])
    error_message = "A template's name has only lowercase letters, digits and inner hyphens."
  }

  validation {
    condition     = length(distinct([for template in var.templates : template.vm_id])) == length(var.templates)
    error_message = "Each template needs a VM id of its own."
  }

  validation {
    condition     = alltrue([for template in var.templates : can(regex("^https?://\\S+\\.qcow2$", template.url))])
    error_message = "Each url must be that of an uncompressed image, ending in .qcow2."
  }

  validation {
    condition     = alltrue([for template in var.templates : can(regex("^[0-9a-f]{128}$", template.sha512))])
    error_message = "Each sha512 must be 128 hex digits. Copy it from the SHA512SUMS file beside the image."
  }
}

variable "container_templates" {
  description = "The templates of LXC containers, by name: the URL of a .tar.zst, its SHA-512, and optionally the nodes that get it."
  type        = map(object({ url = string, sha512 = string, nodes = optional(list(string)) }))
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name in keys(var.container_templates) : can(regex("^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", name)) && name != "none"])
    error_message = "A container template's name has only lowercase letters, digits and inner hyphens, and is not none."
  }

  validation {
    condition     = alltrue([for template in var.container_templates : can(regex("^https?://\\S+\\.tar\\.zst$", template.url))])
    error_message = "Each url of container_templates must end in .tar.zst."
  }

  validation {
    condition     = alltrue([for template in var.container_templates : can(regex("^[0-9a-f]{128}$", template.sha512))])
    error_message = "Each sha512 of container_templates must be 128 hex digits. Copy it from Proxmox's list of templates."
  }
}
