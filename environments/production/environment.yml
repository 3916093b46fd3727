---
# yaml-language-server: $schema=../../baobab.schema.json
# Overrides baobab.yml. The VMs are in terraform/environments/production; see docs/proxmox.md.

# Every change needs consent, and destroy needs --confirm=production.
protected: true

# The endpoint comes from terraform.tfvars, and the token from TF_VAR_proxmox_api_token.
platform:
  kind: proxmox
  # A copy of /etc/pve/pve-root-ca.pem, unless the system already trusts the node's certificate.
  # ca_file: pve-root-ca.pem

dns:
  zone: lab.example
  # Staging serves its own zone. Keep these addresses in step with its network.
  records:
    - {name: staging, type: NS, value: dns1.staging.lab.example.}
    - {name: staging, type: NS, value: dns2.staging.lab.example.}
    - {name: dns1.staging, type: A, value: 10.20.0.11}
    - {name: dns2.staging, type: A, value: 10.20.0.12}

# A backup goes there before each loss, and doctor and drift report an old one; see docs/backups.md.
# backup:
#   storage: pbs
#   max_age: 36h

# Instead of exporting the token, name its source; see docs/secrets.md.
# vault:
#   file: "environments/{env}/inventory/group_vars/all/vault.yml"
#   password_file: ~/.vault-pass
# secrets:
#   TF_VAR_proxmox_api_token: {vault: vault_proxmox_api_token}
#   TF_HTTP_PASSWORD: {command: [pass, show, lab/git]}
