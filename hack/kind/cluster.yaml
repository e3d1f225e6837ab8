kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
  - role: worker
kubeadmConfigPatches:
  # With one control plane there is no one to elect, and a leader starved of CPU by a build would exit.
  # The short grace period lets a scenario see a stopped kubelet's node turn NotReady sooner.
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        leader-elect: "false"
        node-monitor-grace-period: 25s
    scheduler:
      extraArgs:
        leader-elect: "false"
