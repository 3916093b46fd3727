---
baseline_user: "{{ ansible_user | default(baobab_ssh_user) }}"
baseline_authorized_keys: []
baseline_ports: []
baseline_group_ports: {}
baseline_unattended_upgrades: true
baseline_resolvers: "{{ baobab_dns.servers | default([]) | map(attribute='ip') | list }}"
baseline_search_domain: "{{ baobab_dns.zone | default('') }}"
