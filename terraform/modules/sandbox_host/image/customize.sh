#!/usr/bin/env bash
# Runs inside the new root, while the network is still at hand.
set -euo pipefail

# Downloaded but not installed: the roles install these themselves, with no network.
offered=(nftables unattended-upgrades bind9 bind9-utils bind9-dnsutils nginx qemu-guest-agent)

# Installing systemd-resolved pointed resolv.conf at a service that isn't running yet.
rm -f /etc/resolv.conf
mv /etc/resolv.conf.build /etc/resolv.conf

mkdir -p /srv/apt/partial
apt-get install --yes --download-only --no-install-recommends \
  -o Dir::Cache::archives=/srv/apt -o APT::Sandbox::User=root "${offered[@]}"
# A Proxmox container may come without these, and so may a host that stands in for one.
mapfile -t removable < <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' sudo '*python*' | sed -n 's/^installed //p')
apt-get install --yes --download-only --reinstall \
  -o Dir::Cache::archives=/srv/apt -o APT::Sandbox::User=root "${removable[@]}"
cd /srv/apt
rm -rf partial lock
apt-ftparchive packages . >Packages
apt-ftparchive release . >/tmp/Release
mv /tmp/Release Release
rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*_*
echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list

# The unit's own confinement needs CAP_SYS_ADMIN. Started without it, resolved drops root itself.
mkdir -p /etc/systemd/system/systemd-resolved.service.d
cat >/etc/systemd/system/systemd-resolved.service.d/container.conf <<'UNIT'
[Service]
ExecStart=
ExecStart=+/usr/lib/systemd/systemd-resolved
UNIT

rm -f /etc/ssh/ssh_host_*
chmod 755 /usr/local/sbin/first-boot
systemctl mask getty.target console-getty.service
