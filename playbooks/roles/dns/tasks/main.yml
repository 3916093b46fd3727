---
# named writes its pid file at each load, so a newer file is one that it may not be serving.
- name: Look at the DNS server
  ansible.builtin.shell: |
    dpkg-query -W -f '${db:Status-Status}\n' {{ dns_packages | join(' ') }}
    find {{ dns_zone_dir }} -maxdepth 1 -type f -printf 'file %f\n'
    find {{ dns_zone_dir }} /etc/bind/named.conf -type f -cnewer /run/named/named.pid -printf 'stale\n'
    test -d {{ dns_zone_dir }} || echo no-zone-dir
  register: dns_probe
  check_mode: false
  changed_when: false

# Only when it is missing, so that mending BIND needs no working DNS.
- name: Install BIND
  ansible.builtin.apt:
    name: "{{ dns_packages }}"
    install_recommends: false
    update_cache: true
    lock_timeout: 300
    # As packaged it would resolve for every attached network.
    policy_rc_d: 101
  when: not dns_installed
  register: dns_install
  # A check run can't fetch the package lists that a new host lacks.
  failed_when: dns_install is failed and not ansible_check_mode
  changed_when: true

- name: Make the folder for zones
  ansible.builtin.file:
    path: "{{ dns_zone_dir }}"
    state: directory
    mode: "0755"
  when: "'no-zone-dir' in dns_probe.stdout_lines"

# The checks are those that named itself makes of a primary zone.
- name: Install zones
  ansible.builtin.copy:
    src: "{{ item.file }}"
    dest: "{{ dns_zone_dir }}/{{ item.name }}.zone"
    owner: root
    group: root
    mode: "0644"
    validate: named-checkzone -i local -k fail {{ item.name | quote }} %s
  loop: "{{ dns_zones }}"
  loop_control:
    label: "{{ item.name }}"
  notify: Reload BIND

- name: Configure BIND
  ansible.builtin.template:
    src: named.conf.j2
    dest: /etc/bind/named.conf
    owner: root
    group: root
    mode: "0644"
    validate: named-checkconf -z %s
  notify: Reload BIND

- name: Remove zones that are no longer listed
  ansible.builtin.file:
    path: "{{ dns_zone_dir }}/{{ item }}"
    state: absent
  loop: "{{ dns_unlisted_files }}"

- name: Run BIND with these files
  ansible.builtin.systemd_service:
    name: named
    state: started
    enabled: true
  when: dns_service_exists
  register: dns_service
  changed_when: dns_service is changed or 'stale' in dns_probe.stdout_lines
  notify: Reload BIND

- name: Serve what changed
  ansible.builtin.meta: flush_handlers
