---
# Hosts that Terraform does not make. Set their real addresses, or delete those you lack.
# They get DNS records but are not in baobab_hosts, so no role meant for VMs touches them.
# Several environments may list the same host. `baobab_in_dns: false` keeps one out of DNS.
all:
  children:
    control_nodes:
      hosts:
        control:
          baobab_ip: 10.1.0.10
          ansible_connection: local
          ansible_python_interpreter: "{{ ansible_playbook_python }}"

    proxmox_nodes:
      hosts:
        pve1:
          ansible_host: 10.1.0.2
          baobab_aliases: [proxmox]
        # pve2:
        #   ansible_host: 10.1.0.3

    firewalls:
      hosts:
        # It is configured through its API, so its tasks run here.
        firewall:
          ansible_host: 10.1.0.1
          ansible_connection: local
          ansible_python_interpreter: "{{ ansible_playbook_python }}"

    # Uncomment this to have an OPNsense firewall configured; see docs/opnsense.md.
    # opnsense:
    #   hosts:
    #     firewall:
