---
- name: Look for nginx
  ansible.builtin.command: dpkg-query -W -f '${db:Status-Status}' nginx
  args:
    expand_argument_vars: false
  register: web_package
  check_mode: false
  changed_when: false
  failed_when: web_package.rc > 1

- name: Install nginx
  ansible.builtin.apt:
    name: nginx
    install_recommends: false
    update_cache: true
    lock_timeout: 300
  when: web_package.stdout != 'installed'
  register: web_install
  # A check run can't fetch the package lists that a new host lacks.
  failed_when: web_install is failed and not ansible_check_mode
  changed_when: true

- name: Write the page
  ansible.builtin.template:
    src: index.html.j2
    dest: /var/www/html/index.html
    owner: root
    group: root
    mode: "0644"

- name: Start nginx
  ansible.builtin.systemd_service:
    name: nginx
    state: started
    enabled: true
  when: web_package.stdout == 'installed' or not ansible_check_mode
