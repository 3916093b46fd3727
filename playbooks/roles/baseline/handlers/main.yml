---
# By a restart, which waits until sshd listens and keeps open sessions. A reload returns while the port is
# still closed. A socket-started sshd may not be running.
- name: Reload sshd
  ansible.builtin.shell: /usr/sbin/sshd -t && systemctl try-restart ssh
  changed_when: true

- name: Confirm that login still works
  ansible.builtin.include_tasks: confirm_login.yml
  when: not ansible_check_mode
