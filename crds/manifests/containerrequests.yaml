# Generated from crds/src. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: containerrequests.tallyard.dev
spec:
  group: tallyard.dev
  names:
    categories:
    - tallyard
    kind: ContainerRequest
    plural: containerrequests
    shortNames:
    - creq
    singular: containerrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.queue
      name: Queue
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.count
      name: Count
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.releasing
      name: Releasing
      priority: 1
      type: integer
    - jsonPath: .status.released
      name: Released
      priority: 1
      type: integer
    - jsonPath: .status.resize.state
      name: Resize
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].reason
      name: Waiting
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A request for a number of like containers. Each runs as one pod, and is counted
          once when it ends.
        properties:
          spec:
            description: How many containers to run, how large, and in which queue.
            properties:
              application:
                description: "Groups the requests of a namespace for ordering and limits. Omitted: the request stands alone."
                maxLength: 63
                nullable: true
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
              avoidTags:
                description: These containers never share a node with one that has any of these tags.
                items:
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              count:
                default: 1
                description: >-
                  How many containers to run in all. Lowering it withdraws waiting containers
                  first.
                maximum: 100000.0
                minimum: 0.0
                type: integer
              minCount:
                default: 1
                description: "A gang: no container starts until this many can. Above `count`, it means `count`."
                maximum: 10000.0
                minimum: 1.0
                type: integer
              queue:
                description: "The leaf queue to charge. Omitted: the namespace's label tallyard.dev/queue, or else `default`."
                maxLength: 63
                nullable: true
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
              resizeTimeoutSeconds:
                default: 600
                description: >-
                  How long an increase may wait for room, and then for the kubelet, before it is
                  given up.
                maximum: 604800.0
                minimum: 1.0
                type: integer
              resources:
                additionalProperties:
                  maxLength: 64
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  The requests of the template's first container. Limits equal them, except that cpu has none.
                  An edit of cpu or memory resizes running containers in place.
                maxProperties: 64
                minProperties: 1
                type: object
              tagScope:
                default: Namespace
                description: "Whose tags `avoidTags` looks at: this namespace's, or the whole cluster's."
                enum:
                - Namespace
                - Cluster
                type: string
              tags:
                description: Allocation tags, which `avoidTags` refers to.
                items:
                  maxLength: 63
                  pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              template:
                description: >-
                  The pod that each container runs as. An edit applies to containers that have
                  not started.
                properties:
                  metadata:
                    description: The pod's `labels` and `annotations`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: |-
                      A PodSpec, without nodeName, schedulerName or the first container's resources.
                      restartPolicy defaults to Never.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
            required:
            - resources
            - template
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: "Accepted: false if the spec is wrong or its pods are refused. Scheduled: false, with the reason, while any wait."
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
              failed:
                description: Containers that exited with an error, or that kubelets refused too often.
                minimum: 0.0
                type: integer
              indexes:
                description: >-
                  How each container ended, by index, so that an end that is seen twice counts
                  once.
                properties:
                  failed:
                    description: The indexes that failed.
                    type: string
                  released:
                    description: The indexes that a user released.
                    type: string
                  retried:
                    additionalProperties:
                      type: string
                    description: The indexes that were lost and asked for again, by `ATTEMPT/REFUSALS`.
                    type: object
                  succeeded:
                    description: The indexes that succeeded.
                    type: string
                type: object
              pending:
                description: Containers that wait for a node.
                minimum: 0.0
                type: integer
              phase:
                description: Succeeded or Failed once every container has ended; Failed if any did.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
              queue:
                description: The queue that new containers are charged to.
                type: string
              released:
                description: Containers whose pod a user deleted.
                minimum: 0.0
                type: integer
              releasing:
                description: Containers that were told to stop and are not yet confirmed to have ended.
                minimum: 0.0
                type: integer
              resize:
                description: Where the latest edit of cpu or memory stands. Absent before the first.
                nullable: true
                properties:
                  message:
                    description: What the resize waits for, or why it was rolled back.
                    type: string
                  state:
                    description: The state of the container that is furthest from Confirmed.
                    enum:
                    - Confirmed
                    - RolledBack
                    - InProgress
                    - Pending
                    - RollingBack
                    type: string
                required:
                - state
                type: object
              running:
                description: Containers that are bound to a node.
                minimum: 0.0
                type: integer
              succeeded:
                description: Containers that exited with success.
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ContainerRequest
        type: object
        x-kubernetes-validations:
        - message: a request's name is at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.count
        statusReplicasPath: .status.running
      status: {}
