apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: chaos, labels: {scenario: chaos}}
spec:
  max: {pods: 5}
