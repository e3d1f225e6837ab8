apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: workloads, labels: {scenario: workloads}}
spec: {}
