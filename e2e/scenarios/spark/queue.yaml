apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: analytics, labels: {scenario: spark}}
spec:
  max: {memory: 3000Mi}
  maxRunningApplications: 1
  maxDriverPercent: 50
