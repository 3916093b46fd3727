#!/usr/bin/env bash
# Builds the VM's image when it is missing, and prints its folder. That holds disk.raw, the kernel and initrd
# that boot it, and in mirror/ the packages that the roles and the checks install.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")"
PATH=$PATH:/usr/sbin

hash=$(cat build.sh customize.sh | sha256sum)
cache=$(realpath -m ../../../.tools/vm)
image=$cache/${hash:0:12}

# What Debian's cloud image has, as far as first boot, names or the roles depend on it. It has no guest agent.
installed=linux-image-cloud-amd64,systemd-sysv,udev,dbus,libpam-systemd,e2fsprogs,apparmor
installed+=,cloud-init,cloud-guest-utils,netplan.io,systemd-resolved,libnss-resolve,libnss-myhostname
installed+=,openssh-server,sudo,unattended-upgrades,apt-utils,iproute2,procps,curl

make_root() {
  # The hooks' $1 is the new root.
  # shellcheck disable=SC2016
  mmdebstrap --variant=minbase --architectures=amd64 --include="$installed" \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='force-unsafe-io' \
    --customize-hook='upload customize.sh /customize.sh' \
    --customize-hook='cp /etc/resolv.conf "$1/etc/resolv.conf.build"' \
    --customize-hook='chroot "$1" bash /customize.sh' \
    --customize-hook='rm "$1/customize.sh"' \
    trixie "$work/root.tar"
}

# Under fakeroot, so that an ordinary user's disk has the right owners too.
make_disk() {
  mkdir "$work/root" "$work/image"
  fakeroot bash -eu -s "$work" <<'SCRIPT'
cd "$1"
tar --extract --numeric-owner --file root.tar --directory root
mv root/srv/mirror image/mirror
cp root/boot/vmlinuz-* image/vmlinuz
cp root/boot/initrd.img-* image/initrd
rm -f root/etc/hostname root/etc/resolv.conf
ln -s ../run/systemd/resolve/stub-resolv.conf root/etc/resolv.conf
mke2fs -q -t ext4 -d root image/disk.raw 3G
SCRIPT
}

if [[ ! -d $image ]]; then
  echo "Building the VM's image; this takes a few minutes, once." >&2
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/build.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  make_root >&2
  make_disk >&2
  mv --no-target-directory "$work/image" "$image"
fi
echo "$image"
