//! The protobuf numbers of the fields that are read. Kubernetes never changes or reuses one.
//!
//! A struct that gains a field does not compile until it has its number here. `e2e/bare/tests/feed.rs` checks the
//! numbers against the API server's JSON.

use anyhow::Result;
use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1 as meta};
use tallyard_reconciler::api::{Meta, Owner, core, pod};

use crate::{
    encoding::PageMeta,
    wire::{Field, Wire},
};

macro_rules! messages {
    ($($type:ty { $($number:literal $name:ident),* $(,)? })*) => {$(
        impl Wire for $type {
            fn merge(&mut self, message: Field) -> Result<()> {
                let Self { $($name),* } = self;
                message.each(|number, field| match number {
                    $($number => Wire::merge($name, field),)*
                    _ => Ok(()),
                })
            }
        }
    )*};
}

messages! {
    PageMeta { 2 resource_version, 3 r#continue }
    Meta {
        1 name, 3 namespace, 5 uid, 6 resource_version, 7 generation, 8 creation_timestamp, 9 deletion_timestamp,
        10 deletion_grace_period_seconds, 11 labels, 12 annotations, 13 owner_references, 14 finalizers,
    }
    Owner { 1 kind, 4 uid, 6 controller }

    core::Node { 1 metadata, 2 spec, 3 status }
    core::NodeSpec { 4 unschedulable, 5 taints }
    core::NodeStatus { 2 allocatable, 4 conditions }
    core::NodeCondition { 1 r#type, 2 status, 4 last_transition_time }
    v1::Taint { 1 key, 2 value, 3 effect, 4 time_added }

    pod::Pod { 1 metadata, 2 spec, 3 status }
    pod::Spec {
        1 volumes, 2 containers, 3 restart_policy, 4 termination_grace_period_seconds, 5 active_deadline_seconds,
        7 node_selector, 10 node_name, 18 affinity, 19 scheduler_name, 20 init_containers, 22 tolerations, 25 priority,
        31 preemption_policy, 32 overhead, 33 topology_spread_constraints, 38 scheduling_gates, 39 resource_claims,
        40 resources, 42 workload_ref, 43 scheduling_group,
    }
    pod::Container { 1 name, 6 ports, 8 resources, 24 restart_policy }
    pod::Requirements { 1 limits, 2 requests }
    pod::Port { 2 host_port, 4 protocol, 5 host_ip }
    pod::ClaimSource { 1 claim_name }
    pod::Status {
        1 phase, 2 conditions, 3 message, 4 reason, 7 start_time, 8 container_statuses, 10 init_container_statuses,
        17 observed_generation,
    }
    pod::Condition { 1 r#type, 2 status, 5 reason, 6 message, 7 observed_generation }
    pod::ContainerStatus { 1 name, 2 state, 3 last_state, 10 allocated_resources, 11 resources }
    pod::ContainerState { 2 running, 3 terminated }
    pod::Terminated { 3 reason, 4 message, 6 finished_at }

    v1::Toleration { 1 key, 2 operator, 3 value, 4 effect, 5 toleration_seconds }
    v1::Affinity { 1 node_affinity, 2 pod_affinity, 3 pod_anti_affinity }
    v1::NodeAffinity {
        1 required_during_scheduling_ignored_during_execution, 2 preferred_during_scheduling_ignored_during_execution,
    }
    v1::PodAffinity {
        1 required_during_scheduling_ignored_during_execution, 2 preferred_during_scheduling_ignored_during_execution,
    }
    v1::PodAntiAffinity {
        1 required_during_scheduling_ignored_during_execution, 2 preferred_during_scheduling_ignored_during_execution,
    }
    v1::NodeSelector { 1 node_selector_terms }
    v1::NodeSelectorTerm { 1 match_expressions, 2 match_fields }
    v1::NodeSelectorRequirement { 1 key, 2 operator, 3 values }
    v1::PreferredSchedulingTerm { 1 weight, 2 preference }
    v1::WeightedPodAffinityTerm { 1 weight, 2 pod_affinity_term }
    v1::PodAffinityTerm {
        1 label_selector, 2 namespaces, 3 topology_key, 4 namespace_selector, 5 match_label_keys, 6 mismatch_label_keys,
    }
    v1::TopologySpreadConstraint {
        1 max_skew, 2 topology_key, 3 when_unsatisfiable, 4 label_selector, 5 min_domains, 6 node_affinity_policy,
        7 node_taints_policy, 8 match_label_keys,
    }
    meta::LabelSelector { 1 match_labels, 2 match_expressions }
    meta::LabelSelectorRequirement { 1 key, 2 operator, 3 values }
}

/// JSON has the source's fields beside the name, and protobuf has them in a message of their own.
impl Wire for pod::Volume {
    fn merge(&mut self, message: Field) -> Result<()> {
        let Self { name, persistent_volume_claim, ephemeral, inline_disk } = self;
        message.each(|number, field| match number {
            1 => name.merge(field),
            2 => field.each(|number, source| match number {
                10 => persistent_volume_claim.merge(source),
                29 => ephemeral.merge(source),
                3 | 4 | 8 | 11 | 13 | 20 | 22 | 24 => inline_disk.merge(source),
                _ => Ok(()),
            }),
            _ => Ok(()),
        })
    }
}
