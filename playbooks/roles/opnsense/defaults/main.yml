---
opnsense_address: "{{ ansible_host | default(inventory_hostname) }}"
opnsense_port: 443
opnsense_url: >-
  https://{{ '[' ~ opnsense_address ~ ']' if ':' in opnsense_address else opnsense_address }}:{{ opnsense_port }}
opnsense_ca_file: ""
opnsense_tls_name: ""
opnsense_timeout: 60

# When these are empty, the module reads OPNSENSE_API_KEY and OPNSENSE_API_SECRET.
opnsense_api_key: "{{ vault_opnsense_api_key | default('') }}"
opnsense_api_secret: "{{ vault_opnsense_api_secret | default('') }}"

opnsense_alias_prefix: ""
opnsense_aliases: []
opnsense_rules: []
opnsense_first_sequence: 10000
opnsense_controller_addresses: []

opnsense_forward_zones: "{{ baobab_dns.zones | default([]) | map(attribute='name') | list }}"
opnsense_forward_servers: "{{ baobab_dns.servers | default([]) | map(attribute='ip') | list }}"
