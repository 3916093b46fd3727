---
# What staging puts on the firewall, once manual.yml has a host in the group opnsense.
# docs/opnsense.md lists every key.

# opnsense_ca_file: "{{ inventory_dir }}/../opnsense-ca.pem"
# opnsense_tls_name: firewall.lab.example

opnsense_first_sequence: 20000

# On the firewall these are staging_hosts, staging_dns and so on.
opnsense_aliases:
  - name: hosts
    groups: [baobab_hosts]
  - name: dns
    groups: [dns]
  - name: web
    groups: [web]
  - name: web_ports
    ports: [80, 443]

# controller is the machine that runs Ansible, and lan is the network of that interface.
opnsense_rules:
  - name: ssh
    description: Ansible reaches every VM
    protocol: TCP
    source: controller
    destination: hosts
    destination_port: 22
  - name: dns
    description: The LAN and the controller query the DNS servers
    protocol: TCP/UDP
    source: [lan, controller]
    destination: dns
    destination_port: 53
  - name: web
    description: The LAN reaches the web servers
    interface: lan
    protocol: TCP
    source: lan
    destination: web
    destination_port: web_ports
