---
# Runs before an environment's VMs are destroyed.
- name: Clear the environment from the firewall
  hosts: opnsense
  gather_facts: false
  tasks:
    - name: Remove what the opnsense role made
      ansible.builtin.import_role:
        name: opnsense
        tasks_from: teardown
      tags: [opnsense]
