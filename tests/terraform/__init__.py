"""Tests of the Proxmox Terraform files."""
