variable "ssh_user" {
  description = "The account that Ansible logs in as. baobab sets it from the ssh setting."
  type        = string
}

variable "ssh_public_key" {
  description = "That account's first key. baobab sets it from the ssh setting."
  type        = string
}

variable "sandbox_name" {
  description = "The network's name and the start of each container's. Default: from this folder's path."
  type        = string
  default     = null
}

variable "sandbox_subnet" {
  description = "The hosts' IPv4 /24. Default: from this folder's path."
  type        = string
  default     = null
}

variable "sandbox_loopback_subnet" {
  description = "The /24 of loopback addresses on which ports are published. Default: from this folder's path."
  type        = string
  default     = null
}
