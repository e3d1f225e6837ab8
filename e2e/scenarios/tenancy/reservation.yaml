apiVersion: tallyard.dev/v1alpha1
kind: Reservation
metadata: {name: mine}
spec:
  ask: {pod: plain, uid: 00000000-0000-0000-0000-000000000000}
  queue: ours
  resources: {memory: 100Mi}
  nodeName: any
