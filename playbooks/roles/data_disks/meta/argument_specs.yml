---
argument_specs:
  main:
    short_description: Formats a VM's data disks once, mounts them, and grows their file systems
    options:
      data_disks_devices:
        description: By slot, a lasting path to a disk that is not found by its slot, as when it has a serial.
        type: dict
      data_disks_may_hide:
        description: Mount paths whose present files a disk may hide.
        type: list
        elements: str
