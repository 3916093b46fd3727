---
- name: Allow sudo
  ansible.builtin.template:
    src: sudoers.j2
    dest: /etc/sudoers.d/baseline
    owner: root
    group: root
    mode: "0440"
    validate: /usr/sbin/visudo -cf %s

- name: Make the folder for keys
  ansible.builtin.file:
    path: "{{ baseline_host.home }}/.ssh"
    state: directory
    owner: "{{ baseline_user }}"
    mode: "0700"
  when: not baseline_host.has_ssh_dir

- name: Authorize keys
  ansible.builtin.template:
    src: authorized_keys.j2
    dest: "{{ baseline_host.home }}/.ssh/authorized_keys"
    owner: "{{ baseline_user }}"
    mode: "0600"
    backup: true
    validate: ssh-keygen -l -f %s
  register: baseline_keys_file
  notify: Confirm that login still works

# sshd takes the first value that it reads, so this name sorts ahead of cloud-init's file.
- name: Allow only keys, and no root login
  ansible.builtin.template:
    src: sshd.conf.j2
    dest: /etc/ssh/sshd_config.d/00-baseline.conf
    owner: root
    group: root
    mode: "0644"
    backup: true
    validate: /usr/sbin/sshd -t -f %s
  register: baseline_sshd_file
  notify:
    - Reload sshd
    - Confirm that login still works

# Now, while the connection that can undo these changes is surely open.
- name: Put access into force
  ansible.builtin.meta: flush_handlers
