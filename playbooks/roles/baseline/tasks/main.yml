---
- name: Check the settings
  baseline_settings:
  register: baseline_totals

# One call in place of gathering facts and asking four modules.
- name: Look at the host
  ansible.builtin.shell:
    executable: /bin/bash
    cmd: |
      set -o pipefail
      holds() { if "$@" >/dev/null 2>&1; then echo true; else echo false; fi; }
      home=$(getent passwd {{ baseline_user | quote }} | cut -d: -f6) ||
        { echo no such account: {{ baseline_user | quote }} >&2; exit 1; }
      ports=$(/usr/sbin/sshd -T | sed -n 's/^listenaddress .*://p') || exit 1
      if systemctl is-active --quiet ssh.socket; then
        ports+=" $(systemctl show --value -p Listen ssh.socket | sed -n 's/.*:\([0-9]*\) (Stream)$/\1/p')"
      fi
      installed=$(dpkg-query -W -f '${db:Status-Status}\n' {{ baseline_packages | join(' ') }} | grep -cx installed)
      loaded=/run/baseline-firewall.loaded
      if [ ! -e /etc/systemd/system/baseline-firewall.service ]; then firewall=absent
      elif [ /etc/baseline-firewall.nft -nt $loaded ]; then firewall=stale
      elif nft --stateless list table inet baseline | cmp -s - $loaded; then firewall=current
      else firewall=stale
      fi
      resolved=$(holds systemctl is-enabled systemd-resolved)
      if $resolved; then resolver=/etc/systemd/resolved.conf.d/baseline.conf; else resolver=/etc/resolv.conf; fi
      networkd=$($resolved && systemctl is-active --quiet systemd-networkd && networkctl --json=short list) || networkd={}
      cat <<JSON
      {"home": "$home", "has_ssh_dir": $(holds test -d "$home/.ssh"), "ssh_ports": [$(echo $ports | tr ' ' ,)],
       "installed": $installed, "firewall": "$firewall", "resolved": $resolved, "networkd": $networkd,
       "lxc": $(holds grep -qx lxc /run/systemd/container),
       "resolver_file": "$resolver", "resolver_sha1": "$(sha1sum $resolver | cut -c-40)"}
      JSON
  register: baseline_probe
  check_mode: false
  changed_when: false

# Only when one is missing, so that a run needs no mirror and no working DNS otherwise.
- name: Install packages
  ansible.builtin.apt:
    name: "{{ baseline_packages }}"
    install_recommends: false
    update_cache: true
    lock_timeout: 300
  when: baseline_host.installed < baseline_packages | length
  register: baseline_install
  # A check run can't fetch the package lists that a new host lacks.
  failed_when: baseline_install is failed and not ansible_check_mode
  changed_when: true

- name: Set up unattended security upgrades
  ansible.builtin.template:
    src: unattended-upgrades.j2
    dest: /etc/apt/apt.conf.d/52baseline
    owner: root
    group: root
    mode: "0644"
    validate: apt-config -c %s dump

- name: Set up access
  ansible.builtin.import_tasks: access.yml

- name: Set up the firewall
  ansible.builtin.import_tasks: firewall.yml

- name: Use the lab's resolvers
  ansible.builtin.include_tasks: resolver.yml
  when:
    - baseline_resolvers | length > 0
    - baseline_host.resolver_sha1 != baseline_resolver_text | hash('sha1') or baseline_rival_links | length > 0
