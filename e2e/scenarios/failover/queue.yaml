apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: narrow, labels: {scenario: failover}}
spec:
  max: {memory: 100Mi}
