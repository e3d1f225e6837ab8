apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: overflowing}
spec:
  queue: shared
  resources: {memory: 9999999Ei}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: lost}
spec:
  queue: no-such-queue
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: circling}
spec:
  queue: egg
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: garbled}
spec:
  queue: shared
  resources: {memory: 100Mi}
  template: {spec: {containers: [{name: main, image: "busybox:1.35", command: 42}]}}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: huge}
spec:
  queue: shared
  resources: {memory: 100Ti}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: v1
kind: Pod
metadata: {name: lost-pod, labels: {tallyard.dev/queue: no-such-queue}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 100Mi}}
