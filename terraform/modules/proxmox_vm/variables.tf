variable "vms" {
  description = "The VMs and containers, by host name. Only `host` is required; docs/guests.md lists the keys."

  # An object type would drop a misspelt key in silence, and would force every host's `vars` into one shape.
  type     = any
  nullable = false

  validation {
    condition     = can(keys(var.vms)) && can([for vm in var.vms : keys(vm)])
    error_message = "vms must be a map such as { app1 = { host = 21 } }."
  }
}

variable "network" {
  description = "The IPv4 network in which a VM's host number gives its address, such as 10.20.0.0/24."
  type        = string
  nullable    = false
}

variable "gateway" {
  description = "The router's address on that network."
  type        = string
  nullable    = false
}

variable "resolvers" {
  description = "The DNS servers that a VM starts with. Empty means the VM's gateway."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for ip in var.resolvers : can(cidrhost("${ip}/32", 0))])
    error_message = "Each resolver must be an IP address."
  }
}

variable "search_domain" {
  description = "The domain that a VM appends to short names."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^(?i)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$", var.search_domain))
    error_message = "The domain must be a DNS name such as lab.example, with no final dot."
  }
}

variable "vm_id_base" {
  description = "A VM's id is this plus its host number."
  type        = number
  nullable    = false
}

variable "node" {
  description = "The node on which VMs run."
  type        = string
  nullable    = false
}

variable "storage" {
  description = "The storage for disks and cloud-init drives."
  type        = string
  nullable    = false
}

variable "bridge" {
  description = "The bridge to which VMs connect."
  type        = string
  nullable    = false
}

variable "vlan" {
  description = "The VLAN tag, or null for none."
  type        = number
  default     = null
}

variable "templates" {
  description = "The VM id of each template, by name."
  type        = map(number)
  nullable    = false

  validation {
    condition     = alltrue([for id in var.templates : try(id >= 100 && floor(id) == id, false)])
    error_message = "A template's VM id must be a whole number of 100 or more."
  }
}

variable "container_templates" {
  description = "The file of each container template, by name."
  type        = map(string)
  default     = { debian-13 = "local:vztmpl/baobab-debian-13.tar.zst" }
  nullable    = false
}

variable "template" {
  description = "The template of a guest that names none."
  type        = string
  nullable    = false
}

variable "template_node" {
  description = "The node that holds the templates. Null means var.node."
  type        = string
  default     = null
}

variable "tags" {
  description = "Proxmox tags for every VM."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "ssh_user" {
  description = "The account that cloud-init makes for Ansible."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z_][a-z0-9_-]{0,31}$", var.ssh_user))
    error_message = "ssh_user must be a Linux user name, such as ansible."
  }
}

variable "ssh_public_keys" {
  description = "The keys that may log in at first boot. Later changes are Ansible's to make."
  type        = list(string)
  nullable    = false

  validation {
    condition = length(var.ssh_public_keys) > 0 && alltrue([
      for key in var.ssh_public_keys : can(regex("^(ssh-|ecdsa-|sk-)\\S+ [A-Za-z0-9+/=]+( .*)?$", trimspace(key)))
    ])
    error_message = "Give at least one SSH public key, as the one line of its .pub file."
  }
}

variable "backup_job" {
  description = "A job that backs up every guest, such as { storage = \"pbs\", keep = { daily = 7 } }. Null means none."

  # An object type would drop a misspelt key in silence.
  type    = any
  default = null

  validation {
    condition = var.backup_job == null || try(
      length(setsubtract(keys(var.backup_job), ["storage", "keep", "schedule", "mode", "name"])) == 0, false
    )
    error_message = "backup_job must be a map with storage and keep. Its only other keys are schedule, mode and name."
  }

  validation {
    condition     = !can(keys(var.backup_job)) || can(regex("^[A-Za-z][A-Za-z0-9_.-]*$", var.backup_job.storage))
    error_message = "backup_job.storage must be the name of a Proxmox storage that takes backups."
  }

  # It has no default, since the job also prunes the backups that its guests already have on that storage.
  validation {
    condition = !can(keys(var.backup_job)) || try(var.backup_job.keep == "all", false) || try(
      length(keys(var.backup_job.keep)) > 0 && alltrue([
        for period, number in var.backup_job.keep :
        can(regex("^(last|hourly|daily|weekly|monthly|yearly)=[1-9][0-9]*$", "${period}=${number}"))
      ]), false
    )
    error_message = "backup_job.keep must be \"all\", or look like { daily = 7, weekly = 4 }, with a whole number above 0 for any of last, hourly, daily, weekly, monthly and yearly."
  }

  # Days of the week, a date and a time, of which any may be left out. Proxmox judges the dates.
  validation {
    condition = !can(var.backup_job.schedule) || can(regex(join("", [
      "^(?i)((minute|hour|dai|week|month|quarter|year|(semi)?annual)ly |",
      "(((sun|mon|tue|wed|thu|fri|sat)[a-z]*(,|\\.\\.)?)+ )?",
      "([0-9*,./]+(-[0-9*,./]+){1,2} )?",
      "((((\\*|[01]?[0-9]|2[0-3])(,|\\.\\.|/))*(\\*|[01]?[0-9]|2[0-3]):)?((\\*|[0-5]?[0-9])(,|\\.\\.|/))*(\\*|[0-5]?[0-9]) )?",
      "(utc )?)$",
    ]), "${var.backup_job.schedule} "))
    error_message = "backup_job.schedule must be a calendar event of Proxmox, such as \"02:30\" or \"sun 01:00\"."
  }

  validation {
    condition     = !can(var.backup_job.mode) || can(regex("^(snapshot|suspend|stop)$", var.backup_job.mode))
    error_message = "backup_job.mode must be \"snapshot\", \"suspend\" or \"stop\"."
  }

  validation {
    condition     = !can(var.backup_job.name) || can(regex("^[A-Za-z][A-Za-z0-9_-]{1,49}$", var.backup_job.name))
    error_message = "backup_job.name must have 2 to 50 letters, digits, - and _, and start with a letter."
  }
}
