#!/bin/sh
# Terragrunt takes this for Terraform. The one call that baobab asked for is handed back; the others are made here.
is_asked=
for word; do
  [ "$word" != "$BAOBAB_MARK" ] || is_asked=yes
done
[ -n "$is_asked" ] || exec "$BAOBAB_TERRAFORM" "$@"

# Opened so that it ends, and never blocks, once baobab is gone.
# shellcheck disable=SC2094
exec 3<>"$BAOBAB_HANDOVER/answer" 4<"$BAOBAB_HANDOVER/answer" 3>&-
umask 077
# The shell's own environment lacks the variables whose names it doesn't take.
{ printf '%s\0' "$(pwd -P)" "$#" "$@" && cat "/proc/$$/environ"; } >"$BAOBAB_HANDOVER/part" || exit
mv "$BAOBAB_HANDOVER/part" "$BAOBAB_HANDOVER/call" || exit
read -r code <&4 || exit
cat <&4 >&2
exit "$code"
