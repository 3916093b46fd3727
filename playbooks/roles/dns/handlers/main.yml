---
# named passes over a zone file that is older than its last load, whatever the file holds.
- name: Reload BIND
  ansible.builtin.shell: |
    set -e
    named-checkconf -z
    find {{ dns_zone_dir }} -type f -exec touch {} +
    if systemctl is-active --quiet named; then rndc reload; fi
  changed_when: true
