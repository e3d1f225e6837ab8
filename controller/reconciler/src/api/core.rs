//! The fields that Tallyard reads of the built-in kinds other than pods.

use k8s_openapi::{
    api::core::v1::{Taint, TopologySelectorTerm, VolumeNodeAffinity},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time as Timestamp},
};
use serde::Deserialize;
use tallyard_crds::quantity::{Quantities, Quantity};

use super::{Meta, Specified, Strings, pod::Requirements};

pub type Node = Specified<NodeSpec, NodeStatus>;
pub type Claim = Specified<ClaimSpec, Phase>;
pub type Volume = Specified<VolumeSpec, Phase>;
pub type CsiNode = Specified<CsiNodeSpec>;
pub type CsiDriver = Specified<CsiDriverSpec>;
pub type Budget = Specified<BudgetSpec, BudgetStatus>;

/// Declares structs whose fields are all optional on the wire.
macro_rules! partial {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $(pub $field: $type,)* }
    )*};
}

partial! {
    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { allocatable: Quantities, conditions: Vec<NodeCondition> }
    NodeCondition { r#type: String, status: String, last_transition_time: Option<Timestamp> }

    ConfigMap { metadata: Meta, data: Strings }

    BudgetSpec { selector: Option<LabelSelector> }
    BudgetStatus { disruptions_allowed: i32 }

    Phase { phase: String }
    ClaimSpec {
        volume_name: String,
        storage_class_name: Option<String>,
        access_modes: Vec<String>,
        volume_mode: Option<String>,
        volume_attributes_class_name: Option<String>,
        selector: Option<LabelSelector>,
        resources: Requirements,
    }
    VolumeSpec {
        storage_class_name: Option<String>,
        access_modes: Vec<String>,
        volume_mode: Option<String>,
        volume_attributes_class_name: Option<String>,
        capacity: Quantities,
        claim_ref: Option<ClaimReference>,
        node_affinity: Option<VolumeNodeAffinity>,
        csi: Option<CsiSource>,
    }
    ClaimReference { namespace: String, name: String, uid: String }
    CsiSource { driver: String, volume_handle: String }

    StorageClass {
        metadata: Meta,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologySelectorTerm>,
    }
    CsiNodeSpec { drivers: Option<Vec<CsiNodeDriver>> }
    CsiNodeDriver { name: String, allocatable: Option<AttachLimit> }
    AttachLimit { count: Option<u32> }
    CsiDriverSpec { storage_capacity: bool }
    StorageCapacity {
        metadata: Meta,
        storage_class_name: String,
        node_topology: Option<LabelSelector>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
    }
}
