apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: capped-medium}
spec:
  queue: capped
  count: 4
  resources: {memory: 300Mi}
  template:
    metadata: {labels: {team: capped}}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sleep, "5"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: small}
spec:
  queue: open
  count: 6
  resources: {memory: 100Mi}
  template:
    metadata: {labels: {team: open}}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sleep, "6"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: large}
spec:
  queue: open
  count: 3
  resources: {memory: 900Mi}
  template:
    metadata: {labels: {team: open}}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sleep, "3"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: medium}
spec:
  queue: open
  count: 4
  resources: {memory: 400Mi}
  template:
    metadata: {labels: {team: open}}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sleep, "4"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: capped-small}
spec:
  queue: capped
  count: 6
  resources: {memory: 100Mi}
  template:
    metadata: {labels: {team: capped}}
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sleep, "2"]
