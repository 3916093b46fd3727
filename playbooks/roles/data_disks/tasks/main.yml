---
- name: Mount the data disks
  data_disks_mounts:
    disks: "{{ baobab_vm.data_disks | default({}) }}"
    by_platform: "{{ baobab_vm.type | default('vm') == 'lxc' or baobab_vm.container is defined }}"
    devices: "{{ data_disks_devices }}"
    may_hide: "{{ data_disks_may_hide }}"
