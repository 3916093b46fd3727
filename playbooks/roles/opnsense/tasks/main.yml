---
- name: Set the environment's aliases, rules and DNS forwarding
  opnsense_config:
    url: "{{ opnsense_url }}"
    api_key: "{{ opnsense_api_key | default(omit, true) }}"
    api_secret: "{{ opnsense_api_secret | default(omit, true) }}"
    ca_file: "{{ opnsense_ca_file }}"
    tls_name: "{{ opnsense_tls_name }}"
    timeout: "{{ opnsense_timeout }}"
    owner: "{{ baobab_env }}"
    alias_prefix: "{{ opnsense_alias_prefix }}"
    aliases: "{{ opnsense_aliases }}"
    rules: "{{ opnsense_rules }}"
    first_sequence: "{{ opnsense_first_sequence }}"
    controller_addresses: "{{ opnsense_controller_addresses }}"
    zones: "{{ opnsense_forward_zones }}"
    dns_servers: "{{ opnsense_forward_servers }}"
    inventory_groups: "{{ groups }}"
    inventory_addresses: "{{ opnsense_inventory_addresses }}"
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    # Without pipelining, Ansible writes the arguments, key included, to a temporary file.
    ansible_pipelining: true
