---
# What production puts on the firewall, once manual.yml has a host in the group opnsense.
# docs/opnsense.md lists every key.

# opnsense_ca_file: "{{ inventory_dir }}/../opnsense-ca.pem"
# opnsense_tls_name: firewall.lab.example

opnsense_first_sequence: 10000

# On the firewall these are production_hosts, production_dns and so on.
opnsense_aliases:
  - name: hosts
    groups: [baobab_hosts]
  - name: dns
    groups: [dns]
  - name: web
    groups: [web]
  - name: web_ports
    ports: [80, 443]
  # Add any public IPv4 network of your own.
  - name: private
    addresses: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  - name: out_ports
    ports: [53, 80, 123, 443]
  # The servers to which environment.yml delegates staging's zone.
  - name: child_dns
    addresses: [10.20.0.11, 10.20.0.12]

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
  - name: delegation
    description: The DNS servers follow the delegation to staging's
    protocol: TCP/UDP
    source: dns
    destination: child_dns
    destination_port: 53
  # The way out. These three are not quick, so the last match decides, and your own rules win.
  - name: outbound
    description: VMs reach the internet for packages, DNS and the time
    quick: false
    # The LAN's IPv6 addresses may be public ones.
    ipprotocol: inet
    protocol: TCP/UDP
    source: hosts
    destination: private
    destination_not: true
    destination_port: out_ports
  - name: not_the_firewall
    description: The way out does not lead to the firewall's public address
    quick: false
    action: block
    ipprotocol: inet
    protocol: TCP/UDP
    source: hosts
    destination: (self)
    destination_port: out_ports
  - name: resolver
    description: A new VM asks its gateway for names
    quick: false
    protocol: TCP/UDP
    source: hosts
    destination: (self)
    destination_port: 53
