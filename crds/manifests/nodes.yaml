# Generated from crds/src. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodes.tallyard.dev
spec:
  group: tallyard.dev
  names:
    categories:
    - tallyard
    kind: Node
    plural: nodes
    shortNames:
    - tnode
    singular: node
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.allocated
      name: Allocated
      type: string
    - jsonPath: .status.summary.capacity
      name: Capacity
      type: string
    - jsonPath: .status.summary.releasing
      name: Releasing
      type: string
    - jsonPath: .status.summary.reserved
      name: Reserved
      type: string
    - jsonPath: .status.conditions[?(@.type=="Schedulable")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Tallyard's ledger for the core Node of the same name. The controller makes one
          for each node.
        properties:
          spec:
            default: {}
            description: What Tallyard may do on a node.
            properties:
              capacity:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  Lowers the node's allocatable resources, which the pods of all schedulers count
                  against. It never raises them.
                maxProperties: 64
                type: object
              confirmedReleases:
                description: >-
                  The UIDs of pods in `status.unconfirmedReleases` whose processes you know to
                  have ended. Their holds end now.
                items:
                  pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                  type: string
                maxItems: 1000
                type: array
              drainTimeoutSeconds:
                description: "How long after a drain starts Tallyard evicts its pods that are left. Omitted: 3600."
                maximum: 31536000.0
                minimum: 0.0
                nullable: true
                type: integer
              state:
                default: Active
                description: "Draining: Tallyard places nothing new here."
                enum:
                - Active
                - Draining
                type: string
            type: object
          status:
            nullable: true
            properties:
              allocated:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: What the pods of all schedulers hold, `releasing` included.
                type: object
              capacity:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: What Tallyard may use here.
                type: object
              conditions:
                description: |-
                  Schedulable: whether new pods may come. ReleasesOnTime: false while a pod overstays its grace period.
                  Drained, during a drain: whether Tallyard's pods are gone.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              drainStartedAt:
                description: When the current drain started.
                format: date-time
                nullable: true
                type: string
              releasing:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The part of `allocated` held by pods that were told to stop and are not yet
                  confirmed to have ended.
                type: object
              reserved:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: What the reservation on this node asks for.
                type: object
              summary:
                additionalProperties:
                  type: string
                description: The figures above as rounded text, for `kubectl get`.
                type: object
              unconfirmedReleases:
                description: >-
                  Pods whose object vanished before the kubelet confirmed their end. They stay
                  charged for a while.
                items:
                  properties:
                    pod:
                      description: "What the ledger needs of the pod, in a pod's own form: its identity, labels, size, ports and anti-affinity."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    seconds:
                      description: How long the hold lasts once the node is Ready again.
                      minimum: 0.0
                      type: integer
                    until:
                      description: >-
                        When the hold ends. Absent while the node is not Ready, since only Ready time
                        counts.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - pod
                  - seconds
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Node
        type: object
    served: true
    storage: true
    subresources:
      status: {}
