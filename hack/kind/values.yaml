image:
  pullPolicy: Never

# Scenarios stop the workers' kubelets, and the controller has to outlast that.
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
