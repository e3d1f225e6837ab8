# shellcheck shell=bash
# Stand-ins for the images that a cluster would pull, under the names that kubeadm and the scenarios ask for.

# A store of their own, so that they never replace the real images of those names on the host.
scratch_podman() { podman --root "$SCRATCH/store" --runroot "$SCRATCH/run" --storage-driver vfs "$@"; }

# build_pod_images PROGRAMS OUTPUT: writes every-node.tar and control-plane.tar, which a node imports as it boots.
build_pod_images() {
  local programs=$1 output=$2 applet
  local busybox=docker.io/library/busybox:1.35
  local pause=registry.k8s.io/pause:3.10.1
  local proxy=registry.k8s.io/kube-proxy:v$KUBERNETES_VERSION
  local dns=registry.k8s.io/coredns/coredns:v1.12.1
  local control_plane=(registry.k8s.io/kube-{apiserver,controller-manager,scheduler}:"v$KUBERNETES_VERSION")

  install -D /bin/busybox "$SCRATCH/busybox/bin/busybox"
  install -d -m 1777 "$SCRATCH/busybox/tmp"
  for applet in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$SCRATCH/busybox/bin/$applet"; done
  import_image scratch_podman "$SCRATCH/busybox" "$busybox" 'CMD ["sh"]'
  import_image scratch_podman "$SCRATCH/busybox" "$pause" \
    'ENTRYPOINT ["/bin/sh","-c","trap exit TERM INT; while :; do sleep 86400 & wait; done"]'

  copy_programs "$SCRATCH/proxy" "$programs/kube-proxy" /usr/sbin/iptables{,-save,-restore}
  copy_libraries "$SCRATCH/proxy" /usr/lib/*/xtables/*.so
  import_image scratch_podman "$SCRATCH/proxy" "$proxy"

  copy_programs "$SCRATCH/dns" "$programs/coredns"
  import_image scratch_podman "$SCRATCH/dns" "$dns" 'ENTRYPOINT ["coredns"]'

  copy_programs "$SCRATCH/control-plane" "$programs"/kube-{apiserver,controller-manager,scheduler}
  import_image scratch_podman "$SCRATCH/control-plane" "${control_plane[0]}"
  scratch_podman tag "${control_plane[@]}"

  scratch_podman save --quiet --multi-image-archive --output "$output/every-node.tar" \
    "$busybox" "$pause" "$proxy" "$dns"
  scratch_podman save --quiet --multi-image-archive --output "$output/control-plane.tar" "${control_plane[@]}"
}

# copy_programs ROOT PROGRAM...: each with the shared libraries that it loads.
copy_programs() {
  local root=$1 program
  install -d -m 1777 "$root/tmp"
  # conda-forge's Go programs need the loader, though ldd lists nothing for them.
  install -D {,"$root"}/lib64/ld-linux-x86-64.so.2
  for program in "${@:2}"; do
    install -D "$program" "$root/usr/local/bin/${program##*/}"
    copy_dependencies "$root" "$program"
  done
}

# copy_libraries ROOT LIBRARY...: each to its own path, with those that it loads.
copy_libraries() {
  local library
  for library in "${@:2}"; do
    install -D "$library" "$1$library"
    copy_dependencies "$1" "$library"
  done
}

copy_dependencies() {
  local library
  for library in $(ldd "$2" 2>/dev/null | grep -oE '/[^ ]+'); do install -D "$library" "$1$library"; done
}
