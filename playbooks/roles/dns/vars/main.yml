---
dns_packages: [bind9, bind9-utils]
dns_zone_dir: /etc/bind/lab-zones
dns_installed: "{{ dns_probe.stdout_lines | select('eq', 'installed') | list | length == dns_packages | length }}"

# A check run installs nothing, so it can't look at a service that isn't there yet.
dns_service_exists: "{{ dns_installed or not ansible_check_mode }}"

dns_unlisted_files: >-
  {{ dns_probe.stdout_lines | select('match', 'file ') | map('regex_replace', '^file ', '')
     | difference(dns_zones | map(attribute='name') | map('regex_replace', '$', '.zone')) | sort }}
dns_allowed_networks: "{{ (baobab_dns.networks | default([]) + dns_recursion_networks) | unique }}"
