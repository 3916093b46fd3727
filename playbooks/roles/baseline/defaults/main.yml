---
baseline_user: "{{ ansible_user | default(baobab_ssh_user) }}"
baseline_authorized_keys: []
baseline_ports: []
baseline_group_ports: {}
baseline_trusted_interfaces: []
baseline_replaces: {}
baseline_unattended_upgrades: true
baseline_resolvers: "{{ baseline_lab_servers }}"
baseline_resolver_zones: "{{ baseline_lab_zones if baseline_resolvers is subset(baseline_lab_servers) else ['.'] }}"
baseline_search_domain: "{{ baobab_dns.zone | default('') }}"
