"""What the data_disks role does on a host."""
