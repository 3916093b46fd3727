"""The data_disks role."""
