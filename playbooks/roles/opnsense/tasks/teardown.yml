---
- name: Remove the environment's aliases, rules and DNS forwarding
  opnsense_config:
    url: "{{ opnsense_url }}"
    api_key: "{{ opnsense_api_key | default(omit, true) }}"
    api_secret: "{{ opnsense_api_secret | default(omit, true) }}"
    ca_file: "{{ opnsense_ca_file }}"
    tls_name: "{{ opnsense_tls_name }}"
    timeout: "{{ opnsense_timeout }}"
    owner: "{{ baobab_env }}"
    state: absent
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    # Without pipelining, Ansible writes the arguments, key included, to a temporary file.
    ansible_pipelining: true
