---
# Only what a first contact needs. Whatever must stay true belongs in site.yml.

# A Proxmox container has no cloud-init: only root has the key, and there may be no sudo or Python.
- name: Make the lab's account where first boot doesn't
  hosts: baobab_hosts
  gather_facts: false
  # Mitogen needs Python even for a script.
  strategy: ansible.builtin.linear
  vars:
    # It wins over ansible_user, which still names the account to make.
    ansible_ssh_user: "{{ baobab_vm.first_user | default(ansible_user) | default(baobab_ssh_user) }}"
    ansible_become: false
  tasks:
    - name: Make the account, with the key, sudo and Python
      ansible.builtin.script:
        cmd: files/first-login.sh {{ ansible_user | default(baobab_ssh_user) | quote }}
      when: baobab_vm.first_user is defined
      register: bootstrap_account
      changed_when: "'baobab-changed' in bootstrap_account.stdout | default('')"
      # Once baseline has closed this way in, the account is there, as the next play shows.
      ignore_unreachable: true

- name: Bootstrap new hosts
  hosts: baobab_hosts
  become: true
  gather_facts: false
  # Starting Python on each host would take longer than all else here.
  strategy: ansible.builtin.linear
  tasks:
    # cloud-init holds apt's lock while it runs, and exits 2 on mere warnings.
    - name: Wait for first boot to end
      ansible.builtin.raw: |
        if command -v cloud-init >/dev/null; then
          cloud-init status --wait >&2 || [ $? = 2 ] || exit 1
        fi
        systemd-detect-virt
        if [ -e /dev/virtio-ports/org.qemu.guest_agent.0 ]; then echo agent-port; fi
      register: bootstrap_machine
      changed_when: false
      check_mode: false

    - name: Set up the guest agent
      # A guest with the agent's port need not say "kvm": an emulated one says "qemu".
      when:
        - bootstrap_machine.stdout_lines | intersect(['kvm', 'agent-port']) | length > 0
        - not ansible_check_mode
      block:
        - name: Install the guest agent
          ansible.builtin.apt:
            name: qemu-guest-agent
            install_recommends: false
            update_cache: true
            lock_timeout: 300

        # udev starts it from the next boot on. Without its port, a start would hang.
        - name: Start the guest agent
          ansible.builtin.systemd_service:
            name: qemu-guest-agent
            state: started
          when: "'agent-port' in bootstrap_machine.stdout_lines"
