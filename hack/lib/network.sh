# shellcheck shell=bash
# Networking for clusters on the built node image, which has neither kind's network add-on nor kubeadm's CoreDNS.

# Not kind's default network, so that the fence leaves the user's other clusters alone.
FENCED_NETWORK=tallyard

# Nothing that a node or a pod sends is forwarded beyond the clusters' bridge.
raise_fence() {
  local bridge
  podman network exists "$FENCED_NETWORK" || podman network create "$FENCED_NETWORK" >/dev/null
  bridge=$(podman network inspect "$FENCED_NETWORK" --format '{{.NetworkInterface}}')
  nft --file - <<END
table inet tallyard
flush table inet tallyard
table inet tallyard {
  chain forward {
    type filter hook forward priority -10
    iifname "$bridge" oifname != "$bridge" reject
  }
}
END
}

# The fence stays while any cluster, even one still being created, may be behind it.
remove_unused_fence() {
  compgen -G "$TALLYARD_STATE/clusters/*/offline" >/dev/null && return 0
  podman network exists "$FENCED_NETWORK" || return 0
  # Podman refuses while a container is attached.
  podman network rm "$FENCED_NETWORK" >/dev/null 2>&1 || return 0
  printf 'table inet tallyard\ndelete table inet tallyard\n' | nft --file -
}

route_pod_networks() {
  local routes node peer cidr address
  routes=$(kubectl get nodes --no-headers --output \
    'custom-columns=NAME:.metadata.name,CIDR:.spec.podCIDR,IP:.status.addresses[?(@.type=="InternalIP")].address')
  for node in $(cluster_nodes); do
    while read -r peer cidr address; do
      [[ $peer == "$node" ]] || podman exec "$node" ip route replace "$cidr" via "$address"
    done <<<"$routes"
  done
}

# The pinned CoreDNS is too old for kubeadm's Corefile. This one answers for the cluster and forwards nothing.
replace_corefile() {
  quietly kubectl --namespace kube-system patch configmap coredns --patch \
    '{"data": {"Corefile": ".:53 {\n errors\n health\n ready\n kubernetes cluster.local in-addr.arpa\n}\n"}}'
}
