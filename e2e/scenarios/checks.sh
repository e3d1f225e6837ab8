# shellcheck shell=bash
# The checks that `kubectl wait` cannot make. README.md describes them. A PATTERN is a glob for the whole output.

matches() {
  # shellcheck disable=SC2053
  [[ $2 == $1 ]] && return 0
  echo "expected '$1', got '$2'" >&2
  return 1
}

# expect PATTERN COMMAND...
expect() {
  local output
  output=$("${@:2}") && matches "$1" "$output" && echo "$output"
}

# eventually PATTERN COMMAND...
eventually() {
  local deadline=$((SECONDS + ${patience:-120}))
  while ((SECONDS < deadline)); do
    expect "$@" 2>/dev/null && return 0
    sleep 0.5
  done
  expect "$@"
}

# stays SECONDS PATTERN COMMAND...
stays() {
  local deadline=$((SECONDS + $1))
  while ((SECONDS < deadline)); do
    expect "${@:2}" >/dev/null || return 1
    sleep 0.5
  done
  expect "${@:2}"
}

# within LOW HIGH COMMAND...
within() {
  local output
  output=$("${@:3}") || return 1
  [ "$output" -ge "$1" ] && [ "$output" -le "$2" ] && echo "$output" && return 0
  echo "expected $1 to $2, got '$output'" >&2
  return 1
}

# refused PATTERN COMMAND...
refused() {
  local output
  if output=$("${@:2}" 2>&1); then
    echo "expected a refusal, got '$output'" >&2
    return 1
  fi
  matches "$1" "$output" && echo "$output"
}
