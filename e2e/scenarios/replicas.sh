# shellcheck shell=bash
# For the scenarios that act on the controller's replicas. Source it after shell.sh.

two_replicas() {
  eventually '*' controller scale deployment/tallyard --replicas 2
  # Not the Deployment's status: after a restart of the API server, that can count a deleted pod for a minute.
  eventually 'True True' controller get pods -l app.kubernetes.io/component=controller \
    -o 'jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}'
  eventually '?*' leader
}

term() { controller get lease/tallyard -o 'jsonpath={.spec.leaseTransitions}'; }

# The Lease's holder, as pod/NAME, if that pod exists.
leader() {
  local holder
  holder=$(controller get lease/tallyard -o 'jsonpath={.spec.holderIdentity}') || return 1
  controller get "pod/${holder%_*}" -o name
}

# process_of POD [NAMESPACE]: its node and container, for the two commands below. They need no API server.
process_of() {
  field "$1" '{.spec.nodeName}/{.status.containerStatuses[0].containerID}' --namespace "${2:-tallyard-system}"
}

# signal_process SIGNAL PROCESS
signal_process() { on_node "${2%%/*}" ctr --namespace k8s.io tasks kill --signal "$1" "${2##*/}"; }

# signal_leader SIGNAL: prints the term, the pod and the process that it hit.
signal_leader() {
  local old pod process
  old=$(term) && pod=$(leader) && process=$(process_of "$pod") && signal_process "$1" "$process" &&
    echo "$old $pod $process"
}

# The leader's resident memory, in KiB.
leader_memory() {
  local process id
  process=$(process_of "$(leader)") || return 1
  id=$(on_node "${process%%/*}" ctr --namespace k8s.io tasks list | awk -v id="${process##*/}" '$1 == id { print $2 }')
  on_node "${process%%/*}" cat "/proc/$id/status" | awk '$1 == "VmRSS:" { print $2 }'
}

# await_term_after TERM
await_term_after() { eventually '?*' within "$(($1 + 1))" 2147483647 term; }

# replace POD: the kubelet would wait longer each time before it started that pod's container again.
replace() {
  eventually '*' controller delete "$1" --ignore-not-found
  two_replicas
}
