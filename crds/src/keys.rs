//! The names, labels and annotations that Tallyard reads and writes on objects of other kinds.

/// The `schedulerName` of Tallyard's pods.
pub const SCHEDULER_NAME: &str = "tallyard";
/// The queue of work that names none.
pub const DEFAULT_QUEUE: &str = "default";
/// The ConfigMap, in the controller's namespace, that pauses placement or preemption.
pub const BRAKE: &str = "tallyard-brake";
/// The Lease, in the controller's namespace, that the leader holds.
pub const LEASE: &str = "tallyard";

/// What every key below starts with.
pub const PREFIX: &str = "tallyard.dev/";

/// Label on a pod or a namespace: the queue to charge.
pub const QUEUE: &str = "tallyard.dev/queue";
/// Label on a pod: the application that it belongs to.
pub const APPLICATION: &str = "tallyard.dev/application";
/// Label on a pod: `driver` marks its application's driver.
pub const ROLE: &str = "tallyard.dev/role";
/// Label on a pod: how many pods of its application must start together.
pub const MIN_COUNT: &str = "tallyard.dev/min-count";
/// Label on a request's pod: the request's name.
pub const REQUEST: &str = "tallyard.dev/request";
/// Label on a request's pod: its index.
pub const INDEX: &str = "tallyard.dev/index";
/// Prefix of the label that an allocation tag becomes.
pub const TAG_PREFIX: &str = "tag.tallyard.dev/";

/// Annotation that users set on a plain pod: the size wanted for its first container, as `cpu=2,memory=3Gi`.
pub const RESIZE: &str = "tallyard.dev/resize";
/// Annotation that users set on a plain pod: how long an increase may stay unconfirmed.
pub const RESIZE_TIMEOUT: &str = "tallyard.dev/resize-timeout-seconds";

/// Annotation written by the Binding: the path of the queue charged, as `research/ml`.
pub const CHARGED_TO: &str = "tallyard.dev/charged-to";
/// Annotation written by the Binding: the term of the leader that sent it, by which a former leader is refused.
pub const TERM: &str = "tallyard.dev/leader-term";
/// Annotation on a request's pod: which container of which request it is, as JSON.
pub const CONTAINER: &str = "tallyard.dev/container";
/// Annotation stored before the controller stops a request's pod: why.
pub const CAUSE: &str = "tallyard.dev/cause";
/// Annotation on a pod of an expired node: its queue has been refunded without the kubelet's word.
pub const ASSUMED: &str = "tallyard.dev/assumed-released";
/// Annotation on a pod that has been resized: its confirmed and granted sizes and the deadline, as JSON.
pub const RESIZE_STATE: &str = "tallyard.dev/resize-state";

/// Finalizer on a request's pod, until its end is recorded.
pub const FINALIZER: &str = "tallyard.dev/record-end";
