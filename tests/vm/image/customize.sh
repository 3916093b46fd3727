#!/usr/bin/env bash
# Runs inside the new root, while the network is still at hand.
set -euo pipefail

for_roles=(nftables bind9 bind9-utils nginx qemu-guest-agent)
for_checks=(podman crun netavark aardvark-dns busybox-static)

# Installing systemd-resolved pointed resolv.conf at a service that isn't running yet.
rm -f /etc/resolv.conf
mv /etc/resolv.conf.build /etc/resolv.conf

mkdir -p /srv/mirror/partial
apt-get install --yes --download-only --no-install-recommends \
  -o Dir::Cache::archives=/srv/mirror -o APT::Sandbox::User=root "${for_roles[@]}" "${for_checks[@]}"
cd /srv/mirror
rm -rf partial lock
apt-ftparchive packages . >Packages
apt-ftparchive release . >/tmp/Release
mv /tmp/Release Release

# By name, so that an install fails when the host can't resolve.
rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*_*
echo 'deb [trusted=yes] http://mirror.outside.example/ ./' >/etc/apt/sources.list

# The other sources would look for a cloud's metadata service if the seed were unreadable.
cat >/etc/cloud/cloud.cfg.d/99_test.cfg <<'YAML'
datasource_list: [NoCloud, None]
apt:
  preserve_sources_list: true
YAML

echo '/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_disk / ext4 rw,errors=remount-ro 0 1' >/etc/fstab
rm -f /etc/ssh/ssh_host_*
systemctl enable systemd-networkd
# They fire at random, and would take apt's lock and the one CPU.
systemctl mask apt-daily.timer apt-daily-upgrade.timer
# QEMU boots its own copy of the initrd, and making another takes an emulated CPU minutes.
sed -i 's/^update_initramfs=.*/update_initramfs=no/' /etc/initramfs-tools/update-initramfs.conf
