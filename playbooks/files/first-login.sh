#!/bin/sh
# Usage: first-login.sh ACCOUNT, as root.
#
# Does for a container what cloud-init does for a VM. Each step is whole or absent, so a cut run can be repeated.
set -eu
account=$1

changed() { echo baobab-changed; }
is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

if ! { is_installed sudo && is_installed python3 && is_installed python3-apt; }; then
  if ! command -v apt-get >/dev/null; then
    echo "This host has no apt. The shipped playbooks are for Debian." >&2
    exit 1
  fi
  changed
  export DEBIAN_FRONTEND=noninteractive
  # An install that was cut may still hold the lock, and apt's own tries wait for that.
  dpkg --configure --pending </dev/null || true
  apt-get -qq -o Acquire::Retries=5 update </dev/null
  apt-get -qq -o DPkg::Lock::Timeout=300 --fix-broken --no-remove --no-install-recommends \
    install sudo python3 python3-apt </dev/null
fi

if ! getent passwd "$account" >/dev/null; then
  changed
  # With * there is no password, and sshd doesn't take the account for locked.
  useradd --no-create-home --shell /bin/bash --password '*' -- "$account"
fi
home=$(getent passwd "$account" | cut -d: -f6)
group=$(id -g -- "$account")

# From here on the keys are baseline's, so root's are never copied a second time.
if [ ! -s "$home/.ssh/authorized_keys" ]; then
  changed
  if [ ! -d "$home" ]; then
    cp -aT /etc/skel "$home.new"
    chown -R "$account:$group" "$home.new"
    chmod 700 "$home.new"
    mv -T "$home.new" "$home"
  fi
  install -d -m 700 -o "$account" -g "$group" "$home/.ssh"
  install -m 600 -o "$account" -g "$group" ~/.ssh/authorized_keys "$home/.ssh/authorized_keys.new"
  mv "$home/.ssh/authorized_keys.new" "$home/.ssh/authorized_keys"
fi

# sudo passes over a name with a dot.
rule=/etc/sudoers.d/90-first-login
if [ ! -s $rule ]; then
  changed
  printf '%s ALL=(ALL) NOPASSWD:ALL\n' "$account" >$rule.new
  chmod 440 $rule.new
  visudo -cqf $rule.new
  mv $rule.new $rule
fi
