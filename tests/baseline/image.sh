#!/usr/bin/env bash
# Builds the image of a Debian 13 host with Docker and Podman when it is missing, and prints its name.
set -euo pipefail

packages=systemd,systemd-sysv,systemd-resolved,dbus,openssh-server,sudo,python3,iproute2,procps
packages+=,nftables,unattended-upgrades,docker.io,docker-cli,podman,runc,netavark,aardvark-dns,busybox-static

hash=$(sha256sum <"${BASH_SOURCE[0]}")
image=localhost/baobab-engines:${hash:0:12}

if ! podman image exists "$image"; then
  echo "Building $image; this takes a minute, once." >&2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  if ! mmdebstrap --variant=minbase --include="$packages" \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='force-unsafe-io' \
    trixie "$work/root.tar" &>"$work/log"; then
    tail -n 20 "$work/log" >&2
    exit 1
  fi
  podman import --quiet "$work/root.tar" "$image" >/dev/null
fi
echo "$image"
