#!/usr/bin/env bash
# Makes and removes the sandbox's containers. Every command is safe to repeat.
#
#   image           builds the hosts' image when it is missing, and prints its name
#   create-host     makes a host from nothing, and its network when that is missing
#   refit-host      gives a host other mounts, and keeps its files
#   remove-disk     removes one data disk of a host, also from its snapshots
#   remove-host     removes a host, its data disks and its snapshots
#   remove-network  removes a network, and every host and data disk still on it
#
# Values come from the environment; docs/sandbox.md lists them.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "${BASH_SOURCE[0]}")
recipe=$here/image
network_label=baobab.sandbox.network
# shellcheck source=terraform/modules/sandbox_host/disks.sh
source "$here/disks.sh"

fail() {
  echo "error: $1" >&2
  [[ -z ${2-} ]] || echo "hint: $2" >&2
  exit 1
}

need_values() {
  local name
  for name; do
    [[ -n ${!name-} ]] || fail "$name is not set"
  done
}

need_programs() {
  local name
  for name; do
    type -P "$name" >/dev/null ||
      fail "the sandbox needs $name, which is not on PATH" "sudo apt-get install $name"
  done
}

# crun refuses machines with hybrid cgroups; runc works on both kinds.
podman() { command podman --runtime runc "$@"; }

build_image() (
  local image=$1 cache=${XDG_CACHE_HOME:-$HOME/.cache}/baobab
  need_programs mmdebstrap
  mkdir -p "$cache"
  # Terraform creates hosts in parallel: one builds while the others wait.
  exec 9>"$cache/sandbox-image.lock"
  flock 9
  ! podman image exists "$image" 9>&- || return 0

  echo "Building $image; this takes a minute or two, once."
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  if ! bash "$recipe/build.sh" "$work/root.tar" >"$work/log" 2>&1 9>&-; then
    tail -n 20 "$work/log"
    fail "could not build the sandbox's image" "building it needs to reach Debian's packages"
  fi
  podman import --quiet "$work/root.tar" "$image" >/dev/null 9>&-
)

image() {
  local hash image
  hash=$(cat "$recipe"/{build,customize,first-boot}.sh | sha256sum)
  image=localhost/baobab-sandbox:${hash:0:12}
  podman image exists "$image" || build_image "$image" >&2
  echo "$image"
}

ensure_network() {
  local said
  podman network exists "$SANDBOX_NETWORK" && return
  said=$(podman network create --disable-dns --subnet "$SANDBOX_SUBNET" "$SANDBOX_NETWORK" 2>&1) ||
    podman network exists "$SANDBOX_NETWORK" || # another host's create came first
    fail "could not make the network $SANDBOX_NETWORK on $SANDBOX_SUBNET: $said" \
      "if the subnet is taken, set sandbox_subnet to another"
}

remove_container() {
  podman rm --force --ignore --time 0 "$1" >/dev/null
}

remove_with_snapshots() {
  local container=$1 images name
  local list=(images --filter "reference=localhost/$container-snapshot" --format '{{.Repository}}:{{.Tag}}')
  remove_container "$container"
  remove_container "$(set_aside "$container")"
  remove_volumes "$host_label=$container"
  # A listing fails if it meets an image that another host's removal is taking away.
  images=$(podman "${list[@]}" 2>/dev/null || { sleep 2 && podman "${list[@]}"; })
  for name in $images; do
    [[ $name != "localhost/$container-snapshot:"* ]] || podman rmi --ignore "$name" >/dev/null
  done
}

create_host() {
  need_values SANDBOX_{CONTAINER,HOSTNAME,NETWORK,SUBNET,IP,SSH_USER,SSH_PUBLIC_KEY}
  local image port ports publish=() fittings octets mac said attempt
  image=$(image)
  ensure_network
  read -ra ports <<<"${SANDBOX_PUBLISH-}"
  for port in "${ports[@]}"; do
    publish+=(--publish "$port")
  done

  # The same address keeps the same MAC, so its neighbours reach a replaced host at once.
  IFS=. read -ra octets <<<"$SANDBOX_IP"
  printf -v mac '02:ba:%02x:%02x:%02x:%02x' "${octets[@]}"

  # Terraform runs no destroy step for a create that was interrupted.
  remove_with_snapshots "$SANDBOX_CONTAINER"
  make_volumes
  mapfile -t fittings < <(wanted_fittings)

  # A host that the same apply removes may hold the address a moment longer.
  for attempt in 1 2 3 4; do
    # A rollback repeats this command with a snapshot for the image, so it must stand alone.
    # resolv.conf and hosts are left to the host, as on a VM.
    said=$(podman run "${fittings[@]}" --detach --pull=never \
      --name "$SANDBOX_CONTAINER" --hostname "$SANDBOX_HOSTNAME" \
      --label "$network_label=$SANDBOX_NETWORK" \
      --network "$SANDBOX_NETWORK" --ip "$SANDBOX_IP" --mac-address "$mac" "${publish[@]}" \
      --dns=none --no-hosts --http-proxy=false \
      --systemd=always --cap-add NET_ADMIN,NET_RAW,AUDIT_WRITE \
      --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 \
      --env "SANDBOX_SSH_USER=$SANDBOX_SSH_USER" \
      --env "SANDBOX_SSH_PUBLIC_KEY=$SANDBOX_SSH_PUBLIC_KEY" \
      "$image" /usr/local/sbin/first-boot 2>&1) && return
    remove_container "$SANDBOX_CONTAINER"
    ((attempt == 4)) || sleep "$attempt"
  done
  fail "could not start $SANDBOX_CONTAINER at $SANDBOX_IP: $said"
}

remove_host() {
  need_values SANDBOX_CONTAINER
  remove_with_snapshots "$SANDBOX_CONTAINER"
}

remove_network() {
  need_values SANDBOX_NETWORK
  local containers container
  containers=$(podman ps --all --filter "label=$network_label=$SANDBOX_NETWORK" --format '{{.Names}}')
  for container in $containers; do
    remove_with_snapshots "$container"
  done
  remove_volumes "$network_label=$SANDBOX_NETWORK"
  if podman network exists "$SANDBOX_NETWORK"; then
    podman network rm "$SANDBOX_NETWORK" >/dev/null
  fi
}

case ${1-} in
  image | create-host | refit-host | remove-disk | remove-host | remove-network)
    need_programs podman runc
    "${1//-/_}"
    ;;
  *) fail "unknown command '${1-}'" "use image, create-host, refit-host, remove-disk, remove-host or remove-network" ;;
esac
