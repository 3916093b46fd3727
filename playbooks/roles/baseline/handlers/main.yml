---
# The unit checks the whole configuration first. A socket-started sshd may not be running.
- name: Reload sshd
  ansible.builtin.command: systemctl try-reload-or-restart ssh # noqa: command-instead-of-module
  changed_when: true

- name: Confirm that login still works
  ansible.builtin.include_tasks: confirm_login.yml
  when: not ansible_check_mode
