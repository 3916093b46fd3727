---
- name: Make the folder for the link's settings
  ansible.builtin.file:
    path: "{{ baseline_link.folder }}"
    state: directory
    mode: "0755"

# A drop-in, because netplan writes the link's own file anew at each boot.
- name: Take the lab's zones off the link
  ansible.builtin.template:
    src: link.conf.j2
    dest: "{{ baseline_link.folder }}/baseline.conf"
    owner: root
    group: root
    mode: "0644"

# Reloading networkd would set up the link afresh, under Ansible's own connection.
- name: Take them off the running link
  ansible.builtin.command:
    argv: "{{ ['resolvectl', 'domain', baseline_link.name] + (baseline_link.domains or ['']) }}"
  changed_when: true
