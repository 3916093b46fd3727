---
- name: Write the firewall's rules
  ansible.builtin.template:
    src: firewall.nft.j2
    dest: /etc/baseline-firewall.nft
    owner: root
    group: root
    mode: "0644"
    validate: /usr/sbin/nft --check --file %s
  register: baseline_firewall_rules

- name: Install the firewall's service
  ansible.builtin.copy:
    src: baseline-firewall.service
    dest: /etc/systemd/system/baseline-firewall.service
    owner: root
    group: root
    mode: "0644"
  register: baseline_firewall_unit

# Not a handler: a DNS server's port must be open before any host asks it.
- name: Put the firewall's rules into force
  ansible.builtin.systemd_service:
    name: baseline-firewall
    state: "{{ 'reloaded' if baseline_firewall_rules is changed or baseline_host.firewall == 'stale' else 'started' }}"
    enabled: true
    daemon_reload: "{{ baseline_firewall_unit is changed }}"
  when: baseline_firewall_exists
