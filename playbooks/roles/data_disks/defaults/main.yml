---
# The module checks these. An argument spec would be one more task to skip on each host with no data disk.

# By slot, the path in /dev/disk/by-id of a disk that is not found by its slot, as when it has a serial.
data_disks_devices: {}
# Mount paths whose present files a disk may hide.
data_disks_may_hide: []
