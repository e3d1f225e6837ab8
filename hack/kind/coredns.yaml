# One replica, away from the workers: scenarios count what runs on them, and stop their kubelets.
spec:
  replicas: 1
  template:
    spec:
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
