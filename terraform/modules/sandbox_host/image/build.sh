#!/usr/bin/env bash
# Writes a bare Debian 13 root to the tar file named by $1.
set -euo pipefail

tarball=$1
cd "$(dirname "${BASH_SOURCE[0]}")"

# What the roles can count on in Debian's cloud image.
installed=systemd,systemd-sysv,systemd-resolved,dbus,openssh-server,sudo
installed+=,python3,python3-apt,apt-utils,iproute2,procps,curl,e2fsprogs

# The hooks' $1 is the new root. Files go in by `upload`, because without root a hook runs as
# another user, who may not be able to read this folder.
# shellcheck disable=SC2016
mmdebstrap --variant=minbase --include="$installed" \
  --dpkgopt='path-exclude=/usr/share/doc/*' \
  --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --dpkgopt='force-unsafe-io' \
  --customize-hook='upload first-boot.sh /usr/local/sbin/first-boot' \
  --customize-hook='upload customize.sh /customize.sh' \
  --customize-hook='cp /etc/resolv.conf "$1/etc/resolv.conf.build"' \
  --customize-hook='chroot "$1" bash /customize.sh' \
  --customize-hook='rm "$1/customize.sh"' \
  trixie "$tarball"
