# shellcheck shell=bash
# Builds a kind node image without a container registry: Debian, conda-forge's Kubernetes, and the files in
# hack/node-image/.

node_image_name() {
  local inputs
  inputs=$(find hack/node-image hack/lib/{node-image,pod-images}.sh -type f | LC_ALL=C sort | xargs cat)
  echo "localhost/tallyard-node:v$KUBERNETES_VERSION-$(echo "$COREDNS_VERSION $inputs" | digest)"
}

# Sets a trap, so it needs a subshell of its own; `locked` gives it one.
build_node_image() {
  local image=$1 programs root
  podman image exists "$image" && return 0

  local packages=("kubernetes-server=$KUBERNETES_VERSION" "coredns=$COREDNS_VERSION")
  install_packages "${packages[@]}"
  programs=$(package_prefix "${packages[@]}")/bin

  step "Building a node image, since no container registry is in reach (about a minute, once)"
  SCRATCH=$(mktemp -d)
  trap 'rm -rf --one-file-system "$SCRATCH"' EXIT
  # apt downloads as an unprivileged user.
  chmod 755 "$SCRATCH"
  root=$SCRATCH/root

  install_debian "$root"
  cp -R hack/node-image/. "$root/"
  cp "$programs"/{kubeadm,kubelet} "$TALLYARD_STATE/bin/kubectl" "$root/usr/bin/"
  mkdir -p "$root"/{etc/cni/net.d,etc/kubernetes/manifests,kind/images}
  printf 'v%s' "$KUBERNETES_VERSION" >"$root/kind/version"
  choose_units "$root/etc/systemd/system"
  build_pod_images "$programs" "$root/kind/images"

  import_image podman "$root" "$image" \
    'ENTRYPOINT ["/usr/local/bin/boot"]' 'ENV container=podman' 'STOPSIGNAL SIGRTMIN+3'
}

# From the host's own sources, which are the mirror known to be in reach.
install_debian() {
  local sources=/etc/apt/sources.list.d/debian.sources
  [[ -f $sources ]] || sources=/etc/apt/sources.list
  quietly mmdebstrap --variant=essential \
    --include=systemd,systemd-sysv,dbus,procps,mount,iptables,iproute2,conntrack \
    --include=containerd,runc,containernetworking-plugins,etcd-server \
    bookworm "$1" "$sources"
}

choose_units() {
  local units=$1 unit
  ln -sf ../{etcd,kubelet}.service "$units/multi-user.target.wants/"
  # These would change the host's kernel, take its console or call a mirror.
  for unit in systemd-{sysctl,binfmt,modules-load,logind}.service {console-getty,getty@tty1}.service \
    apt-daily{,-upgrade}.timer; do
    ln -sf /dev/null "$units/$unit"
  done
}

# import_image PODMAN DIRECTORY NAME [INSTRUCTION...]
import_image() {
  local podman=$1 directory=$2 name=$3 instruction
  local changes=(--change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin')
  for instruction in "${@:4}"; do changes+=(--change "$instruction"); done
  tar -C "$directory" -c . | quietly "$podman" import "${changes[@]}" - "$name"
}
