#!/bin/bash
# The container's command: does once what cloud-init does on a VM, then becomes systemd.
set -euo pipefail

done_mark=/var/lib/first-boot.done

if [[ ! -e $done_mark ]]; then
  user=$SANDBOX_SSH_USER
  getent passwd "$user" >/dev/null || useradd --create-home --shell /bin/bash --password '*' "$user"
  home=$(getent passwd "$user" | cut -d: -f6)
  install -d -m 700 -o "$user" -g "$user" "$home/.ssh"
  install -m 600 -o "$user" -g "$user" /dev/null "$home/.ssh/authorized_keys"
  printf '%s\n' "$SANDBOX_SSH_PUBLIC_KEY" >"$home/.ssh/authorized_keys"
  install -m 440 /dev/null /etc/sudoers.d/90-first-boot
  printf '%s ALL=(ALL) NOPASSWD:ALL\n' "$user" >/etc/sudoers.d/90-first-boot

  rm -f /etc/ssh/ssh_host_*
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  systemd-machine-id-setup

  printf '127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n' "$HOSTNAME" >/etc/hosts
  ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
  touch "$done_mark"
fi

exec /sbin/init
