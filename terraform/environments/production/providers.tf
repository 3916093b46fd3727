terraform {
  required_version = ">= 1.10"

  required_providers {
    proxmox = {
      source = "bpg/proxmox"
      # Minor versions of this provider break things.
      version = "~> 0.111.1"
    }
  }
}

# The provider has no CA option. It trusts the system's store and the file in SSL_CERT_FILE.
provider "proxmox" {
  endpoint  = var.proxmox_endpoint
  api_token = var.proxmox_api_token
}
