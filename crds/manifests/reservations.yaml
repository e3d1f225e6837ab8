# Generated from crds/src. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.tallyard.dev
spec:
  group: tallyard.dev
  names:
    categories:
    - tallyard
    kind: Reservation
    plural: reservations
    shortNames:
    - tres
    singular: reservation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ask.pod
      name: Pod
      type: string
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.summary.resources
      name: Size
      type: string
    - jsonPath: .status.summary.waitingFor
      name: Waiting-For
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Room that is being collected on a node for a waiting ask. Only the controller
          writes it. Deleting it makes the ask choose again.
        properties:
          spec:
            description: Which ask holds which node.
            properties:
              ask:
                description: The ask that waits.
                properties:
                  increase:
                    description: Whether the ask is for an increase of the running pod.
                    type: boolean
                  pod:
                    description: The pod's name.
                    type: string
                  uid:
                    description: The pod's UID.
                    type: string
                required:
                - pod
                - uid
                type: object
              nodeName:
                description: The node that is held. The ask takes any other that has room first.
                type: string
              queue:
                description: The queue that is charged for the reservation.
                type: string
              resources:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: What the ask needs.
                type: object
            required:
            - ask
            - nodeName
            - queue
            - resources
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: "Waiting: what the ask waits for, in words."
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
              handedOffFrom:
                description: The last nodes that this reservation held before, oldest first.
                items:
                  type: string
                type: array
              summary:
                additionalProperties:
                  type: string
                description: The figures as rounded text, for `kubectl get`.
                type: object
              waitingFor:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  What the node still lacks. Empty when the ask waits for a port, a tag or the
                  rest of its gang.
                type: object
            type: object
        required:
        - spec
        title: Reservation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
