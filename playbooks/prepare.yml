---
# Runs before baobab waits for new hosts, which may be out of reach until the firewall has rules.
- name: Configure the firewall
  hosts: opnsense
  gather_facts: false
  roles:
    - role: opnsense
      tags: [opnsense]
