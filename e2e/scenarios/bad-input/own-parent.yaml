apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: selfish, labels: {scenario: bad-input}}
spec:
  parent: selfish
