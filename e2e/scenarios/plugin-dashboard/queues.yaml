apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: science, labels: {scenario: plugin-dashboard}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: vision, labels: {scenario: plugin-dashboard}}
spec: {parent: science}
