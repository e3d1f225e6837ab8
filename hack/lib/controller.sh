# shellcheck shell=bash
# Builds the controller's image, loads it into the cluster and installs the chart.

NAMESPACE=tallyard-system
IMAGE_REPOSITORY=localhost/tallyard

# deploy_controller [HELM_FLAG...]
deploy_controller() {
  local context=$CLUSTER_STATE/image tag
  mkdir -p "$context" "$CLUSTER_STATE/bin"
  step "Building the controller and the plugin (some minutes the first time)"
  build_static_binary "$context/tallyard"
  # A tag that follows the content restarts the controller when it has changed, and only then.
  tag=$(cat hack/Containerfile "$context/tallyard" | digest)
  locked controller-image load_image "$context" "$IMAGE_REPOSITORY:$tag"
  install_chart "$tag" "$@"
  wait_for_ledger
}

# A replica is ready before it leads, and a first leader waits a few seconds before it writes anything.
wait_for_ledger() {
  local node
  for node in $(kubectl get nodes --output jsonpath='{.items[*].metadata.name}'); do
    quietly kubectl wait "tnode/$node" --for=create --timeout=2m
    quietly kubectl wait "tnode/$node" --for=jsonpath='{.status.capacity.cpu}' --timeout=2m
  done
}

# build_static_binary DESTINATION: also installs the plugin, where hack/env's PATH finds it.
build_static_binary() {
  local target directory=${CARGO_TARGET_DIR:-target} flags="-C target-feature=+crt-static"
  have cargo || die "cargo is not on PATH; install Rust and run this again"
  # An explicit --target keeps the flags away from procedural macros, which cannot be linked statically.
  target=$(rustc -vV | sed -n 's/^host: //p')
  if [[ $target == *-linux-* ]]; then
    # In one build, so that the two share their dependencies.
    RUSTFLAGS=$flags cargo build --release --package tallyard --package kubectl-tallyard \
      --target "$target" --target-dir "$directory"
    install -m 755 "$directory/$target/release/kubectl-tallyard" "$CLUSTER_STATE/bin"
  else
    cargo build --release --package kubectl-tallyard --target-dir "$directory"
    install -m 755 "$directory/release/kubectl-tallyard" "$CLUSTER_STATE/bin"
    # This host has no linker for Linux, and its container runtime does.
    target=${target%%-*}-unknown-linux-gnu directory=target/linux
    "$TALLYARD_RUNTIME" run --rm --volume "$PWD:/source" --workdir /source \
      --env "RUSTFLAGS=$flags" --env "CARGO_HOME=/source/$directory/cargo" "$RUST_IMAGE" \
      cargo build --release --package tallyard --target "$target" --target-dir "$directory"
  fi
  install -m 755 "$directory/$target/release/tallyard" "$1"
}

load_image() {
  local context=$1 image=$2
  every_node_has "$image" && return 0
  step "Loading $image into the nodes"
  quietly "$TALLYARD_RUNTIME" build --file hack/Containerfile --tag "$image" "$context"
  rm -f "$context.tar"
  quietly "$TALLYARD_RUNTIME" save --output "$context.tar" "$image"
  quietly "$TALLYARD_RUNTIME" rmi "$image"
  quietly kind load image-archive --name "$TALLYARD_CLUSTER" "$context.tar"
  rm "$context.tar"
}

every_node_has() {
  local node
  for node in $(cluster_nodes); do
    [[ $("$TALLYARD_RUNTIME" exec "$node" ctr --namespace k8s.io images list --quiet "name==$1") ]] || return 1
  done
}

# install_chart TAG [HELM_FLAG...]
install_chart() {
  step "Installing the chart"
  # --force-conflicts takes back what was changed by hand, such as a Deployment scaled to zero.
  quietly helm upgrade --install tallyard charts/tallyard --namespace "$NAMESPACE" --create-namespace \
    --values hack/kind/values.yaml --set-string "image.repository=$IMAGE_REPOSITORY,image.tag=$1" \
    "${@:2}" --force-conflicts --wait --timeout 3m && return 0
  print_controller_logs
  die "the chart did not install"
}

# Best effort: it runs when something is already wrong.
print_controller_logs() {
  local kubectl=(kubectl --namespace "$NAMESPACE" --request-timeout=20s)
  local replicas=(--selector app.kubernetes.io/component=controller --prefix)
  step "The controller's pods, events and logs"
  {
    "${kubectl[@]}" get pods --output wide
    "${kubectl[@]}" get events --field-selector type=Warning
    "${kubectl[@]}" logs "${replicas[@]}" --previous --tail=200 2>/dev/null
    "${kubectl[@]}" logs "${replicas[@]}" --tail=500
  } >&2 || true
}
