---
baseline_packages: [nftables, sudo, unattended-upgrades]
baseline_host: "{{ baseline_probe.stdout | from_json }}"

# A check run installs nothing, so it can't look at a service that isn't there yet.
baseline_firewall_exists: "{{ baseline_host.firewall != 'absent' or not ansible_check_mode }}"

baseline_lab_servers: "{{ baobab_dns.servers | default([]) | map(attribute='ip') | list }}"
# All reverse zones, since reading the generated ones would make every record an input of every host.
baseline_lab_zones: "{{ [baobab_dns.zone | default(''), 'in-addr.arpa', 'ip6.arpa'] | select | list }}"

# In resolved's notation, where "~" marks a zone that picks the servers but completes no short name.
baseline_domains: >-
  {{ [baseline_search_domain] | select | list
     + baseline_resolver_zones | reject('eq', baseline_search_domain) | map('regex_replace', '^', '~') | list }}

# resolved asks the servers of a link that names one of these zones too, and takes the first answer.
# cloud-init makes such a link of the gateway. Each entry has the domains that the link may keep.
baseline_rival_links: >-
  {%- set zones = ([baseline_search_domain] + baseline_resolver_zones) | map('lower') | map('trim', '.') | select | list -%}
  {%- set rivals = [] -%}
  {%- for link in baseline_host.networkd.Interfaces | default([]) if 'NetworkFile' in link -%}
  {%-   set search = link.SearchDomains | default([]) | map(attribute='Domain') | map('lower') | list -%}
  {%-   set route = link.RouteDomains | default([]) | map(attribute='Domain') | map('lower') | list -%}
  {%-   if (search + route) | intersect(zones) -%}
  {%-     set _ = rivals.append({
            'name': link.Name,
            'folder': '/etc/systemd/network/' ~ link.NetworkFile | basename ~ '.d',
            'domains': search | reject('in', zones) | list + route | reject('in', zones) | map('regex_replace', '^', '~') | list,
          }) -%}
  {%-   endif -%}
  {%- endfor -%}
  {{ rivals }}

# Texts rather than templates, so that the role can tell from a checksum whether a switch is due.
baseline_resolver_text: "{{ baseline_resolved_conf if baseline_host.resolved else baseline_resolv_conf }}"
baseline_resolved_conf: |
  # Managed by Ansible.
  [Resolve]
  DNS={{ baseline_resolvers | join(' ') }}
  # Names outside these go to the link's servers as well, so they resolve while the lab's are down.
  Domains={{ baseline_domains | join(' ') }}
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
