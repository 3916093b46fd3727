#!/bin/bash
# The command of a host's copy: fits it for the rehearsal, then becomes systemd.
# What it can, it writes under /run, which no playbook manages and no image keeps.
set -euo pipefail

shared=/.rehearsal
units=/run/systemd/system
proxy=http://127.0.0.1:$REHEARSAL_PROXY_PORT
direct=$(<$shared/no_proxy)
variables="http_proxy=$proxy https_proxy=$proxy no_proxy=$direct HTTP_PROXY=$proxy HTTPS_PROXY=$proxy NO_PROXY=$direct"

if [[ ! -e /var/lib/first-boot.done ]]; then
  # All of the image's own first boot but its last line, which starts systemd.
  bash <(sed '$d' /usr/local/sbin/first-boot)
  [[ -z $REHEARSAL_DOMAIN ]] || sed -i "s/^127.0.1.1 .*/127.0.1.1 $HOSTNAME.$REHEARSAL_DOMAIN $HOSTNAME/" /etc/hosts
  [[ $REHEARSAL_SSH_PORT == 22 ]] || echo "Port $REHEARSAL_SSH_PORT" >/etc/ssh/sshd_config.d/99-rehearsal.conf
  echo "Acquire::http::Proxy \"$proxy\";" >/etc/apt/apt.conf.d/00rehearsal
  echo 'Defaults env_keep += "http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY"' >/etc/sudoers.d/00-rehearsal
  chmod 440 /etc/sudoers.d/00-rehearsal
fi

# For `ssh --rehearsal`, which doesn't go through sshd.
echo "export $variables" >/etc/profile.d/00-rehearsal.sh

rm -f /etc/apt/sources.list.d/debian.sources
[[ ! -e $shared/debian.sources ]] || install -m 644 $shared/debian.sources /etc/apt/sources.list.d/

mkdir -p $units/{ssh.service.d,sockets.target.wants} /run/systemd/system.conf.d
printf '[Manager]\nDefaultEnvironment=%s\n' "$variables" >/run/systemd/system.conf.d/rehearsal.conf

# sshd's arguments beat whatever settings a playbook gives it. It starts last, so a host that answers has booted.
cat >$units/ssh.service.d/rehearsal.conf <<UNIT
[Unit]
After=multi-user.target
[Service]
ExecStart=
ExecStart=/usr/sbin/sshd -D \$SSHD_OPTS -o "SetEnv=$variables" \\
  -o "AuthorizedKeysCommand=/usr/bin/cat $shared/key.pub" -o AuthorizedKeysCommandUser=root
UNIT

printf '[Socket]\nListenStream=%s\n' "${proxy#http://}" >$units/rehearsal-proxy.socket
printf '[Service]\nExecStart=/usr/lib/systemd/systemd-socket-proxyd %s\n' $shared/proxy.sock >$units/rehearsal-proxy.service
ln -s ../rehearsal-proxy.socket $units/sockets.target.wants/

# They would fetch the package lists, or hold apt's lock, at a moment of their own choosing.
ln -s /dev/null $units/apt-daily.timer
ln -s /dev/null $units/apt-daily-upgrade.timer

# baobab makes the mounts first, and then the network.
until grep -qsx up /sys/class/net/eth0/operstate; do sleep 0.1; done
exec /sbin/init
