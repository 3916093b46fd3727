# shellcheck shell=bash
# The part of sandbox.sh that keeps data disks. Each is the volume CONTAINER_SLOT, and a snapshot's copy of it is
# CONTAINER_SLOT_SNAPSHOT. A container's "fittings" are its mounts, and the options of SANDBOX_OPTIONS.

host_label=baobab.sandbox.host
fitting='^--(volume|device|cap-add|security-opt)='

set_aside() { echo "$1_old"; }

# remove_volumes LABEL=VALUE [NAME]: all that have the label, or that one and its copies.
remove_volumes() {
  local names name
  names=$(podman volume ls --quiet --filter "label=$1")
  for name in $names; do
    [[ -n ${2-} && $name != "$2" && $name != "$2"_* ]] || podman volume rm "$name" >/dev/null
  done
}

# shellcheck disable=SC2154 # sandbox.sh sets network_label
make_volumes() {
  local slot path
  while IFS='=' read -r slot path; do
    [[ -z $slot ]] || podman volume exists "${SANDBOX_CONTAINER}_$slot" ||
      podman volume create --label "$host_label=$SANDBOX_CONTAINER" --label "$network_label=$SANDBOX_NETWORK" \
        "${SANDBOX_CONTAINER}_$slot" >/dev/null
  done <<<"${SANDBOX_DISKS-}"
}

wanted_fittings() {
  local slot path
  while IFS='=' read -r slot path; do
    [[ -z $slot ]] || echo "--volume=${SANDBOX_CONTAINER}_$slot:$path"
  done <<<"${SANDBOX_DISKS-}"
  [[ -z ${SANDBOX_OPTIONS-} ]] || echo "$SANDBOX_OPTIONS"
}

# The words after `podman run` that made the container, one a line.
made_with() {
  podman container inspect --format '{{range .Config.CreateCommand}}{{println .}}{{end}}' "$SANDBOX_CONTAINER" |
    sed '1,/^run$/d; /^$/d'
}

present_fittings() { made_with | sed -En "/$fitting/p"; }

# Waits for any other change of the host, and clears up after one that was cut.
hold_host() {
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/baobab old
  mkdir -p "$cache"
  exec 9>"$cache/sandbox-refit.lock"
  flock 9
  old=$(set_aside "$SANDBOX_CONTAINER")
  if podman container exists "$SANDBOX_CONTAINER"; then
    remove_container "$old"
  elif podman container exists "$old"; then
    podman rename "$old" "$SANDBOX_CONTAINER"
  fi
}

# Podman can't change a container's mounts, so another is made from its files. The old one stays until that runs.
# A subshell, because Terraform kills the script itself at an interrupt.
remake() (
  local fittings=() words image old said
  [[ -z $1 ]] || mapfile -t fittings <<<"$1"
  mapfile -t words < <(made_with | sed -E "/$fitting/d")
  [[ ${words[*]: -2:1} == localhost/* ]] || fail "can't tell how the container $SANDBOX_CONTAINER was made"
  # It goes with the host's snapshots, and baobab lists none whose name starts with _.
  image=localhost/$SANDBOX_CONTAINER-snapshot:_$(date +%s%N)
  words[-2]=$image
  old=$(set_aside "$SANDBOX_CONTAINER")

  podman stop --time 30 "$SANDBOX_CONTAINER" >/dev/null
  podman commit --quiet "$SANDBOX_CONTAINER" "$image" >/dev/null
  podman rename "$SANDBOX_CONTAINER" "$old"
  if ! said=$(podman run "${fittings[@]}" "${words[@]}" 2>&1 9>&-); then
    remove_container "$SANDBOX_CONTAINER"
    podman rename "$old" "$SANDBOX_CONTAINER"
    podman start "$SANDBOX_CONTAINER" >/dev/null 9>&-
    fail "could not change the mounts of $SANDBOX_CONTAINER, which is as it was: $said"
  fi
  remove_container "$old"
)

# Podman copies what lies at the path into a new volume, but one that has been used would hide it.
refuse_to_hide() {
  local present=$1 slot path file
  while IFS='=' read -r slot path; do
    if [[ -z $slot || $present$'\n' == *":$path"$'\n'* ]] || ! podman volume exists "${SANDBOX_CONTAINER}_$slot"; then
      continue
    fi
    file=$(podman cp "$SANDBOX_CONTAINER:$path" - 2>/dev/null | tar --list --verbose 2>/dev/null | grep -m 1 -v ^d || true)
    [[ -z $file ]] || fail "$slot would hide the files in $path on $SANDBOX_CONTAINER" \
      "move them away, or choose another mount"
  done <<<"${SANDBOX_DISKS-}"
}

refit_host() {
  need_values SANDBOX_{CONTAINER,NETWORK}
  local present
  hold_host
  podman container exists "$SANDBOX_CONTAINER" || fail "there is no container $SANDBOX_CONTAINER" "baobab up makes it anew"
  present=$(present_fittings)
  [[ $present != "$(wanted_fittings)" ]] || return 0
  refuse_to_hide "$present"
  make_volumes
  remake "$(wanted_fittings)"
}

remove_disk() {
  need_values SANDBOX_{CONTAINER,SLOT}
  local volume=${SANDBOX_CONTAINER}_$SANDBOX_SLOT present others
  hold_host
  if podman container exists "$SANDBOX_CONTAINER"; then
    present=$(present_fittings)
    others=$(sed "/^--volume=$volume:/d" <<<"$present")
    [[ $others == "$present" ]] || remake "$others"
  fi
  remove_volumes "$host_label=$SANDBOX_CONTAINER" "$volume"
}
