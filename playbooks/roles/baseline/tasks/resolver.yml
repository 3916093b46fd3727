---
- name: Ask the lab's resolvers
  ansible.builtin.script:
    cmd: ask_resolvers.py {{ ([baseline_search_domain] + baseline_resolvers) | map('quote') | join(' ') }}
    executable: /usr/bin/python3
  register: baseline_answers
  check_mode: false
  changed_when: false

- name: Keep the present resolver
  ansible.builtin.debug:
    msg: None of {{ baseline_resolvers | join(', ') }} answers this host yet. A later run will switch.
  when: baseline_answers.stdout | trim == ''

- name: Switch
  when: baseline_answers.stdout | trim != ''
  block:
    - name: Make the folder for the resolver's settings
      ansible.builtin.file:
        path: "{{ baseline_host.resolver_file | dirname }}"
        state: directory
        mode: "0755"
      when: baseline_host.resolved

    - name: Keep Proxmox from rewriting resolv.conf at each start
      ansible.builtin.copy:
        content: ""
        dest: /etc/.pve-ignore.resolv.conf
        owner: root
        group: root
        mode: "0644"
      when:
        - not baseline_host.resolved
        - baseline_host.lxc or baobab_vm.type | default('') == 'lxc'

    - name: Switch to the lab's resolvers
      ansible.builtin.copy:
        content: "{{ baseline_resolver_text }}"
        dest: "{{ baseline_host.resolver_file }}"
        owner: root
        group: root
        mode: "0644"

    # Not a handler: the roles after this one may need the lab's names.
    - name: Restart systemd-resolved
      ansible.builtin.systemd_service:
        name: systemd-resolved
        state: restarted
      when: baseline_host.resolved

    - name: Keep the lab's zones from other resolvers
      ansible.builtin.include_tasks: link.yml
      loop: "{{ baseline_rival_links }}"
      loop_control:
        loop_var: baseline_link
        label: "{{ baseline_link.name }}"
