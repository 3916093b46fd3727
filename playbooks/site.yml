---
# One play, because Ansible drops every later play once all the hosts of one have failed.
- name: Configure the lab's hosts
  hosts: baobab_hosts
  become: true
  gather_facts: false
  force_handlers: true
  roles:
    # Ahead of every role that may write to a disk.
    - role: data_disks
      when: baobab_vm.data_disks | default({}) | length > 0
      tags: [data_disks]
    # Early, so that the lab's resolvers are there when baseline looks for them.
    - role: dns
      when:
        - baobab_dns is defined
        - baobab_dns.group in group_names
      tags: [dns]
    - role: baseline
      tags: [baseline]
    - role: web
      when: "'web' in group_names"
      tags: [web]
