# shellcheck shell=bash
# Creates and deletes the kind cluster $TALLYARD_CLUSTER.

source hack/lib/network.sh
source hack/lib/node-image.sh
source hack/lib/pod-images.sh
source hack/lib/runtime.sh

cluster_nodes() { kind get nodes --name "$TALLYARD_CLUSTER" 2>/dev/null; }

cluster_is_running() {
  local nodes node
  [[ -f $CLUSTER_STATE/complete ]] && nodes=$(cluster_nodes) && [[ $nodes ]] || return 1
  for node in $nodes; do
    [[ $("$TALLYARD_RUNTIME" inspect --format '{{.State.Running}}' "$node") == true ]] || return 1
  done
}

ensure_cluster() {
  if cluster_is_running; then
    step "Using the running cluster $TALLYARD_CLUSTER"
    if cluster_is_offline; then locked network raise_fence; fi
    return 0
  fi
  if [[ -d $CLUSTER_STATE ]]; then
    step "The cluster $TALLYARD_CLUSTER has stopped or was never finished, so it is made again"
    delete_cluster
  fi
  choose_runtime
  if [[ $(cluster_nodes) ]]; then
    # Forgetting it keeps hack/down, and the next hack/up, from deleting it.
    rm -rf "$CLUSTER_STATE"
    die "hack/up did not make the kind cluster $TALLYARD_CLUSTER; delete it, or set TALLYARD_CLUSTER to another name"
  fi
  if cluster_is_offline; then create_offline_cluster; else create_cluster "$KIND_NODE_IMAGE"; fi
  settle_dns
  touch "$CLUSTER_STATE/complete"
}

create_offline_cluster() {
  local image
  image=$(node_image_name)
  locked node-image build_node_image "$image"
  locked network raise_fence
  create_cluster "$image" hack/kind/offline.yaml
  route_pod_networks
  replace_corefile
}

# create_cluster IMAGE [EXTRA_CONFIG]
create_cluster() {
  step "Creating the cluster $TALLYARD_CLUSTER: a control plane and two workers"
  # Left out: kind's warnings about our own settings, and its closing advice, which does not work without hack/env.
  cat hack/kind/cluster.yaml "${@:2}" |
    kind create cluster --name "$TALLYARD_CLUSTER" --image "$1" --kubeconfig "$KUBECONFIG" --retain --config - 2>&1 |
    awk '/^Set kubectl context/ { done = 1 } !done && !/dragons|KIND_EXPERIMENTAL|experimental/ { print; fflush() }' >&2 ||
    die "kind failed. Any nodes are kept until hack/down; try:" \
      "$TALLYARD_RUNTIME exec $TALLYARD_CLUSTER-control-plane journalctl --unit kubelet"
  step "Waiting for the nodes and DNS"
  quietly kubectl wait --for=condition=Ready node --all --timeout=180s
}

settle_dns() {
  quietly kubectl --namespace kube-system patch deployment coredns --patch-file hack/kind/coredns.yaml
  quietly kubectl --namespace kube-system rollout status deployment/coredns --timeout=180s
}

delete_cluster() {
  step "Deleting the cluster $TALLYARD_CLUSTER"
  quietly kind delete cluster --name "$TALLYARD_CLUSTER" --kubeconfig "$KUBECONFIG"
  if cluster_is_offline; then
    rm "$CLUSTER_STATE/offline"
    locked network remove_unused_fence
  fi
  rm -rf "$CLUSTER_STATE"
}
