# shellcheck shell=bash
# What every command in hack/ starts from. These scripts keep to bash 3.2, which is the one macOS has.

set -euo pipefail
unset CDPATH
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

step() { printf '==> [%3ds] %s\n' "$SECONDS" "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

# The first 12 hex digits of the SHA-256 of standard input.
digest() {
  if have sha256sum; then sha256sum; else shasum -a 256; fi | cut -c1-12
}

# quietly PROGRAM ARGUMENT...: shows the output only on failure.
quietly() {
  local output
  # In a trap, a bare `return` would give the status that set off the trap.
  output=$("$@" 2>&1) && return 0
  printf '%s\n' "$output" >&2
  return 1
}

# locked NAME COMMAND...: one at a time across clones, in a subshell. Without flock(1), as on macOS, it just runs.
locked() {
  local name=$1
  shift
  mkdir -p "$TALLYARD_STATE/locks"
  (
    if have flock && ! flock --nonblock 9; then
      step "Waiting for another run, which holds the lock on $name"
      flock 9
    fi
    # A container's monitor outlives the command, and would keep the lock if it inherited it.
    "$@" 9>&-
  ) 9>"$TALLYARD_STATE/locks/$name"
}

source hack/lib/versions.sh
source hack/env

# The name becomes part of host names, and of a path that hack/down removes.
[[ $TALLYARD_CLUSTER =~ ^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$ ]] ||
  die "the cluster name '$TALLYARD_CLUSTER' must be 1 to 40 lower-case letters, digits and inner hyphens"

# shellcheck disable=SC2034
CLUSTER_STATE=$TALLYARD_STATE/clusters/$TALLYARD_CLUSTER
