# Generated from crds/src. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.tallyard.dev
spec:
  group: tallyard.dev
  names:
    categories:
    - tallyard
    kind: Queue
    plural: queues
    shortNames:
    - tq
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - jsonPath: .status.summary.used
      name: Used
      type: string
    - jsonPath: .status.summary.guaranteed
      name: Guaranteed
      type: string
    - jsonPath: .status.summary.max
      name: Max
      type: string
    - jsonPath: .status.summary.pending
      name: Pending
      type: string
    - jsonPath: .status.summary.reserved
      name: Reserved
      priority: 1
      type: string
    - jsonPath: .status.summary.releasing
      name: Releasing
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A share of the cluster. Queues form a tree, and only its leaves run work.
        properties:
          spec:
            default: {}
            description: What a queue is guaranteed, how far it may grow, and who may use it.
            properties:
              guaranteed:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  By resource: a quantity, or a share of the parent's guarantee (at the top, of the cluster).
                  The key "*" gives a share of every other resource.
                maxProperties: 64
                type: object
              max:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  The hard cap, by resource: a quantity, or a share of the nearest max above (or of the cluster).
                  The key "*" gives a share of every other resource. Omitted: none.
                maxProperties: 64
                type: object
              maxDriverPercent:
                description: >-
                  The percentage that drivers may hold of what this queue can reach. One driver
                  may always start.
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: number
              maxRunningApplications:
                description: >-
                  How many applications may hold resources at once, in this queue and those below
                  it.
                maximum: 1000000.0
                minimum: 0.0
                nullable: true
                type: integer
              namespaceSelector:
                description: "The namespaces that may submit. Every ancestor's selector must match too. Omitted: all."
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: >-
                  The labels of the nodes that this queue and those below it run on. Its shares
                  are of these nodes.
                maxProperties: 64
                type: object
              ordering:
                default: Fifo
                description: "The order of applications, after pod priority. Fifo: oldest first. Fair: smallest usage first."
                enum:
                - Fifo
                - Fair
                type: string
              parent:
                description: "The queue above this one. Omitted: the top level."
                maxLength: 63
                nullable: true
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
              preemptible:
                default: true
                description: >-
                  Whether work in this queue and those below it may be evicted to restore another
                  queue's guarantee.
                type: boolean
              state:
                default: Open
                description: "Stopped: applications that have started finish, and no new one starts here or below."
                enum:
                - Open
                - Stopped
                type: string
              userLimit:
                description: "How the users of a leaf share it. Omitted: no limit."
                nullable: true
                properties:
                  factor:
                    description: "No user's limit passes the queue's guarantee times this. Omitted, or with no guarantee: no such ceiling."
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    type: number
                  label:
                    description: "The pod label whose value names the user. Omitted, or absent from a pod: the user is the namespace."
                    maxLength: 317
                    nullable: true
                    type: string
                  minimumPercent:
                    default: 100.0
                    description: However many users are waiting, each may reach this percentage of the queue.
                    maximum: 100.0
                    minimum: 0.0
                    type: number
                  step:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-preserve-unknown-fields: true
                    description: "The step that limits are rounded to, as by YARN's minimum allocation. Omitted: limits are not rounded."
                    maxProperties: 64
                    type: object
                  weights:
                    additionalProperties:
                      minimum: 0.001
                      type: number
                    description: "By user: what that user's limit is multiplied by. Others have weight 1."
                    maxProperties: 1000
                    type: object
                type: object
              weight:
                default: 1.0
                description: This queue's part, among its siblings, of what is spare beyond the guarantees.
                maximum: 1000000.0
                minimum: 0.0
                type: number
            type: object
          status:
            description: A queue's figures. A parent's include its children's.
            nullable: true
            properties:
              conditions:
                description: "Ready: whether the queue takes work. GuaranteeFits: false while the guarantee is scaled down."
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
              depth:
                description: "Its level in the tree: 1 at the top. Past 16 it is not Ready."
                minimum: 0.0
                type: integer
              guaranteed:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: The guarantee as quantities, after any scaling.
                type: object
              max:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: The hard cap as quantities, with those of the queues above.
                type: object
              pending:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: What waits to start, reserved or not.
                type: object
              releasing:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The part of `used` held by containers that were told to stop and are not yet
                  confirmed to have ended.
                type: object
              reserved:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: The part of `used` that reservations hold.
                type: object
              summary:
                additionalProperties:
                  type: string
                description: The figures above as rounded text, for `kubectl get`.
                type: object
              used:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: "All that the queue is charged: running, releasing and reserved."
                type: object
            type: object
        required:
        - spec
        title: Queue
        type: object
        x-kubernetes-validations:
        - message: a queue's name is at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: a queue cannot be its own parent
          rule: "!has(self.spec.parent) || self.spec.parent != self.metadata.name"
    served: true
    storage: true
    subresources:
      status: {}
