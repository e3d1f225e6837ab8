# Appended to cluster.yaml for the built node image, so the two must not share a top-level key.
networking:
  disableDefaultCNI: true
  # With Debian's nft, kube-proxy loses a Service's rules at every second full rewrite.
  kubeProxyMode: iptables
  dnsSearch: []
kubeadmConfigPatchesJSON6902:
  # Debian's etcd rejects the flags that kubeadm passes, so it runs as a service of the node.
  # It is also too old for watch lists, into which the API server would turn a watch with no version, such as Spark's.
  - group: kubeadm.k8s.io
    version: v1beta3
    kind: ClusterConfiguration
    patch: |
      - {op: add, path: /etcd, value: {external: {endpoints: ["http://127.0.0.1:2379"]}}}
      - {op: add, path: /apiServer/extraArgs/feature-gates, value: WatchList=false}
  # A negative score takes CAP_SYS_RESOURCE.
  - group: kubeproxy.config.k8s.io
    version: v1alpha1
    kind: KubeProxyConfiguration
    patch: |
      - {op: add, path: /oomScoreAdj, value: 0}
