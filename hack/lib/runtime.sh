# shellcheck shell=bash
# Decides, once for each cluster, what runs its nodes and whether their image is pulled or built.
# The decision is stored as the cluster's `env` file, which hack/env reads.

choose_runtime() {
  if is_offline; then
    prepare_offline_host
    record_runtime podman
    {
      printf 'export CONTAINERS_CONF=%q\n' "$TALLYARD_STATE/containers.conf"
      printf 'export KIND_EXPERIMENTAL_PODMAN_NETWORK=%q\n' "$FENCED_NETWORK"
    } >>"$CLUSTER_STATE/env"
    write_containers_conf >"$TALLYARD_STATE/containers.conf"
    touch "$CLUSTER_STATE/offline"
  elif works docker; then
    record_runtime docker
  elif works podman; then
    record_runtime podman
  elif ! have podman && can_install_debian_packages; then
    install_debian_packages podman netavark aardvark-dns iptables
    record_runtime podman
  else
    die "kind needs Docker or Podman, and neither answers for this user; install or start one and run this again"
  fi
  source hack/env
}

# When the name of the registry with kind's node image does not resolve, no pull is attempted.
is_offline() {
  case ${TALLYARD_OFFLINE:-} in
    1) return 0 ;;
    0) return 1 ;;
    "") ;;
    *) die "TALLYARD_OFFLINE must be 1 or 0, not '$TALLYARD_OFFLINE'" ;;
  esac
  [[ $(uname -s) == Linux ]] && ! getent hosts "${KIND_NODE_IMAGE%%/*}" >/dev/null
}

cluster_is_offline() { [[ -f $CLUSTER_STATE/offline ]]; }

works() { have "$1" && "$1" info >/dev/null 2>&1; }

record_runtime() {
  mkdir -p "$CLUSTER_STATE"
  echo "export TALLYARD_RUNTIME=$1 KIND_EXPERIMENTAL_PROVIDER=$1" >"$CLUSTER_STATE/env"
}

# Podman, because Debian's Docker cannot start a privileged container without CAP_SYS_RESOURCE, which sandboxes lack.
prepare_offline_host() {
  if ! can_install_debian_packages || [[ $(uname -m) != x86_64 ]] || ! grep -qs '^12\.' /etc/debian_version; then
    die "no container registry is in reach, and building a node image takes root on Debian 12 for x86-64;" \
      "if a proxy or a mirror can pull images, set TALLYARD_OFFLINE=0"
  fi
  install_debian_packages podman netavark aardvark-dns runc iptables nftables mmdebstrap busybox-static
  # kind mounts this into every node, and fails if it is missing.
  mkdir -p /lib/modules
}

# Podman's defaults assume systemd on the host, and the right to raise limits above the host's own.
write_containers_conf() {
  cat <<END
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=30000:30000"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
END
}
