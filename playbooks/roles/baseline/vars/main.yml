---
baseline_packages: [nftables, sudo, unattended-upgrades]
baseline_host: "{{ baseline_probe.stdout | from_json }}"
baseline_keys: "{{ ([baobab_ssh_public_key | default('')] + baseline_authorized_keys) | map('trim') | select | unique }}"
baseline_open_ports: >-
  {{ group_names | select('in', baseline_group_ports) | map('extract', baseline_group_ports) | flatten + baseline_ports }}

# A check run installs nothing, so it can't look at a service that isn't there yet.
baseline_firewall_exists: "{{ baseline_host.firewall != 'absent' or not ansible_check_mode }}"

# Texts rather than templates, so that the role can tell from a checksum whether a switch is due.
baseline_resolver_text: "{{ baseline_resolved_conf if baseline_host.resolved else baseline_resolv_conf }}"
baseline_resolved_conf: |
  # Managed by Ansible.
  [Resolve]
  DNS={{ baseline_resolvers | join(' ') }}
  # "~." prefers these servers to those that cloud-init or DHCP gave the link.
  Domains={{ baseline_search_domain }} ~.
  LLMNR=no
  # A new host's name works at once, even if it was asked for before.
  Cache=no-negative
baseline_resolv_conf: |
  # Managed by Ansible.
  search {{ baseline_search_domain or '.' }}
  {% for server in baseline_resolvers %}
  nameserver {{ server }}
  {% endfor %}
  options timeout:2

# These go into the firewall's rules as they are, so each must be no more than it claims to be.
baseline_bad_ports: >-
  {%- set bad = [] -%}
  {%- for entry in baseline_open_ports
        if entry is not mapping
        or entry.keys() | difference(['port', 'proto', 'from'])
        or entry.port | default('') | string is not match('[0-9]+(-[0-9]+)?$')
        or entry.proto | default('tcp') not in ['tcp', 'udp']
        or entry['from'] | default([]) is string
        or entry['from'] | default([]) | reject('match', '[0-9a-fA-F.:]+(/[0-9]+)?$') | list -%}
  {%- set _ = bad.append(entry | to_json) -%}
  {%- endfor -%}
  {{ bad }}
