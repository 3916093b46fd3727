# shellcheck shell=sh
# What baobab runs on a host to patch it, as root. A call is this text, and then one of its functions.
export LC_ALL=C DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none UCF_FORCE_CONFFOLD=1
export PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"
state=/run/baobab-patch
log=/var/log/baobab-patch.log

# An upgrade removes nothing. But that would leave a Proxmox node half upgraded, which its makers warn of.
if [ -d /etc/pve ]; then how=dist-upgrade; else how='upgrade --with-new-pkgs --no-remove'; fi

# refresh SECONDS: apt has no option to wait for this lock.
refresh() {
  end=$(($(date +%s) + $1))
  until said=$(apt-get -q -o APT::Update::Error-Mode=any update 2>&1); do
    case $said in *'Could not get lock'*) [ "$(date +%s)" -lt "$end" ] && sleep 2 && continue ;; esac
    printf '%s\n' "$said" | grep '^[EW]:' >&2
    exit 1
  done
}

look() {
  [ ! -d /etc/pve ] || echo baobab:hypervisor
  [ -z "$(dpkg --audit)$(ls /var/lib/dpkg/updates)" ] || echo baobab:unfinished
  # Debian itself leaves no mark for a new kernel.
  booted=$(sed -n 's/^btime //p' /proc/stat)
  kernels=$(find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "@$booted" 2>/dev/null)
  if [ -e /run/reboot-required ] || [ -n "$kernels" ]; then echo baobab:reboot; fi
  # shellcheck disable=SC2086
  apt-get --simulate --fix-broken $how
}

# detach SCRIPT: it runs to its end, whatever becomes of the connection.
detach() {
  mkdir -p "$state" && chmod 755 "$state" && exec 9>"$state/lock" && flock 9 || exit 1
  rm -f "$state/result"
  : >"$log"
  # Outside the login's own scope, which systemd may end with it.
  scope=$([ -d /run/systemd/system ] && echo systemd-run --quiet --scope)
  # A daemon that a package starts must not keep the lock.
  # shellcheck disable=SC2016,SC2086
  $scope setsid sh -c 'sh -c "$0" 9>&-; echo $? >"$1"' "$1" "$state/result" </dev/null >>"$log" 2>&1 &
}

# mend SECONDS: waits for whoever holds dpkg's lock, and finishes what a cut upgrade began.
mend() {
  detach "apt-get -q check 2>&1 | sed -n 's/^E: Could not get lock/waiting for/p'
    apt-get -q -o DPkg::Lock::Timeout=$1 check 2>&1 | tee $state/said
    ! grep -q '^E: .*lock' $state/said || exit 1
    dpkg --force-confdef --force-confold --configure --pending || true"
}

upgrade() {
  detach "NEEDRESTART_MODE=a apt-get -q --yes --fix-broken -o DPkg::Lock::Timeout=$1 -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold $how"
}

# The first line is how the detached script ended, if it has. Its output follows.
follow() {
  if [ -e "$state/lock" ] && ! flock -w 2 "$state/lock" true; then
    echo running
    tail -n 1 "$log"
  else
    cat "$state/result" 2>/dev/null || echo cut
    cat "$log" 2>/dev/null || true
  fi
}

# The mark goes with the reboot, as all of /run does.
restart() {
  detach 'sleep 1; shutdown -r now' && touch "$state/rebooting"
}
