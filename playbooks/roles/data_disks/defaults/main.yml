---
data_disks_devices: {}
data_disks_may_hide: []
