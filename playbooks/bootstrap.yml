---
# Only what a first contact needs. Whatever must stay true belongs in site.yml.
- name: Bootstrap new hosts
  hosts: baobab_hosts
  become: true
  gather_facts: false
  tasks:
    # cloud-init holds apt's lock while it runs, and exits 2 on mere warnings.
    - name: Wait for first boot to end
      ansible.builtin.shell: |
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
