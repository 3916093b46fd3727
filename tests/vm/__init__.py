"""A real VM under QEMU, for `make test-vm`."""
