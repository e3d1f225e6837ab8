apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: shared, labels: {scenario: bad-input}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: chicken, labels: {scenario: bad-input}}
spec:
  parent: egg
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: egg, labels: {scenario: bad-input}}
spec:
  parent: chicken
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: orphan, labels: {scenario: bad-input}}
spec:
  parent: nobody
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: boundless, labels: {scenario: bad-input}}
spec:
  max: {memory: 9999999Ei}
