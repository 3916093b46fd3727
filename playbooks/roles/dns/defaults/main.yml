---
dns_zones: "{{ baobab_dns.zones }}"
dns_forwarders: []
dns_recursion_networks: []
dns_dnssec_validation: true
