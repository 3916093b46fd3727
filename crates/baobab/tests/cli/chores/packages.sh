# shellcheck shell=sh
# offer VERSION [POSTINST]: puts that version of the package `demo` in a repository of the host's own.
offer() {
  rm -rf /tmp/demo
  mkdir -p /tmp/demo/DEBIAN /tmp/demo/etc /srv/own
  printf 'Package: demo\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: demo\n' "$1" >/tmp/demo/DEBIAN/control
  echo "shipped with $1" >/tmp/demo/etc/demo.conf
  echo /etc/demo.conf >/tmp/demo/DEBIAN/conffiles
  printf '#!/bin/sh\n%s\n' "${2-}" >/tmp/demo/DEBIAN/postinst
  chmod 755 /tmp/demo/DEBIAN/postinst
  cd /srv/own || return
  dpkg-deb --build /tmp/demo . >/dev/null
  apt-ftparchive packages . >Packages
  echo 'deb [trusted=yes] file:/srv/own ./' >/etc/apt/sources.list
}
