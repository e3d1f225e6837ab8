# shellcheck shell=bash
# Source this in bash to follow a scenario. README.md describes what it defines.

scenarios=$(cd "$(dirname "${BASH_SOURCE[0]}")" >/dev/null && pwd)
# shellcheck source=hack/env
source "$scenarios/../../hack/env"
# shellcheck source=e2e/scenarios/checks.sh
source "$scenarios/checks.sh"

cluster_state=$TALLYARD_STATE/clusters/$TALLYARD_CLUSTER
# Holds the recordings, and exists from `begin` until the cluster has been cleaned up.
notes=$cluster_state/scenario
node1=$TALLYARD_CLUSTER-worker
node2=$TALLYARD_CLUSTER-worker2

if [[ ! -f $KUBECONFIG ]]; then
  echo "there is no cluster $TALLYARD_CLUSTER; run hack/up, or set TALLYARD_CLUSTER" >&2
  return 1
fi
# A context of its own sets the namespace for this shell alone.
[[ -f $cluster_state/scenario.kubeconfig ]] || cat >"$cluster_state/scenario.kubeconfig" <<END
current-context: scenario
contexts:
  - name: scenario
    context: {cluster: kind-$TALLYARD_CLUSTER, user: kind-$TALLYARD_CLUSTER, namespace: scenario}
END
export KUBECONFIG=$cluster_state/scenario.kubeconfig:$KUBECONFIG

# By default `kubectl wait` gives up too soon for a busy machine, and the other two never do.
kubectl() {
  case $1 in
    wait | delete) command kubectl "$1" --timeout=2m "${@:2}" ;;
    rollout) command kubectl "$@" --timeout=2m ;;
    *) command kubectl "$@" ;;
  esac
}

# Reading

# field OBJECT JSONPATH [FLAG...]
field() { kubectl get "$1" -o "jsonpath=$2" "${@:3}"; }

# pods REQUEST [NODE]
pods() { kubectl get pods -l "tallyard.dev/request=$1" --field-selector "${2:+spec.nodeName=$2}" -o name; }

count() { "$@" | awk 'END { print NR }'; }

# memory_limit POD
memory_limit() {
  kubectl exec "$1" -- sh -c 'cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes' |
    awk '{ print $1 / 1024 / 1024 "Mi" }'
}

# record NAME OBJECT JSONPATH [FLAG...]
record() {
  env kubectl get "$2" --watch -o "jsonpath=$3{\"\\n\"}" "${@:4}" >"$notes/$1" &
  # A named object prints at once, which shows that the watch has missed nothing.
  [[ $2 != */* ]] || eventually '?*' cat "$notes/$1" >/dev/null
}

# readings NAME
readings() { uniq "$notes/$1" | paste -s -d ' ' -; }

# highest NAME: in Mi. A reading in any other unit is an error.
highest() {
  awk '!/^(0|[0-9]+Mi)?$/ { exit 1 } $1 + 0 > most { most = $1 + 0 } END { print most + 0 }' "$notes/$1"
}

# Acting

# size_nodes MEMORY
size_nodes() {
  kubectl patch tnode "$node1" "$node2" --type merge -p "{\"spec\": {\"capacity\": {\"memory\": \"$1\"}}}"
  kubectl wait tnode "$node1" "$node2" --for=jsonpath='{.status.capacity.memory}'="$1"
}

# add_gpus COUNT
add_gpus() {
  set_gpus "\"$1\""
  kubectl wait tnode "$node1" "$node2" --for=jsonpath='{.status.capacity.nvidia\.com/gpu}'="$1"
}

set_gpus() {
  kubectl patch node "$node1" "$node2" --subresource status --type merge \
    -p "{\"status\": {\"capacity\": {\"nvidia.com/gpu\": $1}, \"allocatable\": {\"nvidia.com/gpu\": $1}}}"
}

# on_node NODE COMMAND...
on_node() { "$TALLYARD_RUNTIME" exec "$@"; }

# signal SIGNAL POD...: goes through the container runtime, so it works while the kubelet is down.
signal() {
  local pod place
  for pod in "${@:2}"; do
    place=$(field "$pod" '{.spec.nodeName} {.status.containerStatuses[0].containerID}')
    on_node "${place% *}" ctr --namespace k8s.io tasks kill --signal "$1" "${place##*/}"
  done
}

# await_sigterm POD: a kubelet keeps only the latest update of a pod, so a forced delete that follows a graceful one too
# closely takes its place, and the process is killed at once.
await_sigterm() {
  eventually '?*' kubectl get events -o name \
    --field-selector "reason=Killing,involvedObject.uid=$(field "$1" '{.metadata.uid}')" >/dev/null
}

controller() { kubectl "$@" --namespace tallyard-system; }

stop_controller() {
  [[ -f $notes/replicas ]] || field deployment/tallyard '{.spec.replicas}' -n tallyard-system >"$notes/replicas"
  controller scale deployment/tallyard --replicas 0
  controller wait pods -l app.kubernetes.io/component=controller --for=delete
}

start_controller() {
  [[ ! -f $notes/replicas ]] || controller scale deployment/tallyard --replicas "$(cat "$notes/replicas")"
  controller rollout status deployment/tallyard
}

# Beginning and ending

begin() {
  recover
  mkdir "$notes"
  kubectl create namespace scenario --dry-run=client -o yaml | kubectl apply -f - >/dev/null
  kubectl wait serviceaccount/default --for=create >/dev/null
}

recover() { [[ ! -d $notes ]] || clean_up; }

clean_up() {
  # shellcheck disable=SC2046
  kill $(jobs -l | awk '/kubectl get/ { print $2 }') 2>/dev/null || true
  remove_work
  remove_settings
}

remove_work() {
  on_node "$node1" systemctl start containerd kubelet
  on_node "$node2" systemctl start containerd kubelet
  start_controller
  kubectl delete creq,jobs,deployments,replicasets,statefulsets,poddisruptionbudgets --all
  kubectl delete pods,persistentvolumeclaims --all --wait=false
  eventually '' kubectl get pods,persistentvolumeclaims -o name
}

remove_settings() {
  kubectl delete tq,persistentvolumes,storageclasses,flowschemas -l scenario
  kubectl delete --raw /api/v1/namespaces/scenario/events >/dev/null
  controller delete configmap tallyard-brake --ignore-not-found
  kubectl patch tnode "$node1" "$node2" --type json -p '[{"op": "replace", "path": "/spec", "value": {}}]'
  set_gpus null
  kubectl uncordon "$node1" "$node2"
  eventually '' field nodes '{.items[*].spec.taints[*].key}' -l '!node-role.kubernetes.io/control-plane'
  rm -rf "$notes"
}

# What remove_settings would undo, apart from a tnode's spec.
other_settings() {
  controller get configmap tallyard-brake --ignore-not-found -o 'jsonpath={.metadata.name} exists{"\n"}'
  field nodes '{range .items[?(@.spec.unschedulable)]}{.metadata.name} is cordoned{"\n"}{end}'
  field nodes '{range .items[?(@.status.capacity.nvidia\.com/gpu)]}{.metadata.name} has GPUs{"\n"}{end}'
}

show_state() {
  kubectl get tallyard,pods -o wide
  field creq,pods '{range .items[*]}{.metadata.name}: {.status.conditions[?(@.status=="False")].message}{"\n"}{end}'
  kubectl events | tail -n 30
  controller get pods
  controller logs -l app.kubernetes.io/component=controller --prefix --tail 40
}
