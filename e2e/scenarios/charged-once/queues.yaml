apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: open, labels: {scenario: charged-once}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: capped, labels: {scenario: charged-once}}
spec:
  max: {memory: 600Mi}
