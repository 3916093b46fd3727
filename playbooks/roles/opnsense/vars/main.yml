---
# Each host's addresses on the lab's network. A VM's ansible_host may be a tunnel's end instead.
opnsense_inventory_addresses: >-
  {%- set addresses = {} -%}
  {%- for name in groups['all'] -%}
  {%- set host = hostvars[name] -%}
  {%- set ip = host.baobab_ip | default(host.ansible_host) | default('') -%}
  {%- set _ = addresses.update({name: [ip, host.baobab_ipv6 | default('')]}) -%}
  {%- endfor -%}
  {{ addresses }}
