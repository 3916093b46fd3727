---
- name: Log in afresh
  ansible.builtin.raw: "true"
  become: false
  changed_when: false
  vars:
    ansible_control_path: none
    # Mitogen has no control path, but opens a new connection when any setting differs.
    ansible_ssh_timeout: 31
  register: baseline_login
  ignore_unreachable: true

- name: Undo the change over the connection that is still open
  when: baseline_login is unreachable
  block:
    - name: Put back the old keys and settings
      ansible.builtin.command:
        argv: [cp, "{{ item.backup_file }}", "{{ item.dest }}"]
      loop: "{{ [baseline_keys_file, baseline_sshd_file] | selectattr('backup_file', 'defined') }}"
      loop_control:
        label: "{{ item.dest }}"
      changed_when: true

    - name: Remove settings that are new
      ansible.builtin.file:
        path: /etc/ssh/sshd_config.d/00-baseline.conf
        state: absent
      when: baseline_sshd_file is changed and baseline_sshd_file.backup_file is not defined

    - name: Reload sshd with its old settings
      ansible.builtin.shell: /usr/sbin/sshd -t && systemctl try-restart ssh
      changed_when: true

    - name: Stop at a change that would lock you out
      ansible.builtin.fail:
        msg: >-
          With the new keys and SSH settings a fresh login failed, so the old ones were put back.
          Add the public half of the key that you log in with to baseline_authorized_keys.
          SSH said: {{ baseline_login.msg }}
