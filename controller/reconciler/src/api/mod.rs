//! The reconciler's side of the Kubernetes API: the objects that come in and the writes that go out.
//!
//! The object types name only the fields that Tallyard reads, so that parsing skips the rest without storing it.

pub mod core;
pub mod pod;
mod write;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time as Timestamp;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use tallyard_crds::{node, queue, request, reservation};
use tallyard_scheduler::Time;

pub use self::write::{Action, Outcome, Target, Write, WriteId};

pub type Uid = uuid::Uuid;
pub type Strings = BTreeMap<String, String>;

/// A resourceVersion. Those of one kind rise with time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u128);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: Uid,
    pub resource_version: Version,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Strings,
    pub annotations: Strings,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub uid: String,
    pub controller: Option<bool>,
}

/// An object of the usual form.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Specified<Spec: Default, Status: Default = Ignored> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

/// A part of an object that is not read.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ignored {}

/// A part of a custom resource. One that does not parse is reported on that object, and spoils no list.
#[derive(Clone, Debug)]
pub struct Checked<T>(pub Result<T, String>);

type Custom<Spec, Status> = Specified<Checked<Spec>, Checked<Status>>;
pub type Queue = Custom<queue::QueueSpec, queue::QueueStatus>;
pub type Request = Custom<request::ContainerRequestSpec, request::ContainerRequestStatus>;
pub type LedgerNode = Custom<node::NodeSpec, node::NodeStatus>;
pub type Reservation = Custom<reservation::ReservationSpec, reservation::ReservationStatus>;

/// What a watch reports. A list is given whole, at the start and after any gap.
#[derive(Clone, Debug)]
pub enum Event {
    ListStarted(Kind),
    /// Listed, added or modified.
    Seen(Object),
    /// With the version that the list was of.
    ListEnded(Kind, Version),
    /// In its last state.
    Deleted(Object),
}

macro_rules! kinds {
    ($($kind:ident($object:ty) = $api_version:literal $name:literal $plural:literal,)*) => {
        /// The kinds that are watched.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, Deserialize)]
        pub enum Kind { $($kind,)* }

        #[derive(Clone, Debug)]
        pub enum Object { $($kind(Box<$object>),)* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version,)* }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural,)* }
            }

            pub fn parse<'de, D: Deserializer<'de>>(self, json: D) -> Result<Object, D::Error> {
                match self { $(Self::$kind => Deserialize::deserialize(json).map(Object::$kind),)* }
            }
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }

            pub fn meta(&self) -> &Meta {
                match self { $(Self::$kind(object) => &object.metadata,)* }
            }
        }
    };
}

kinds! {
    Pod(pod::Pod) = "v1" "Pod" "pods",
    Node(core::Node) = "v1" "Node" "nodes",
    Namespace(Specified<Ignored>) = "v1" "Namespace" "namespaces",
    Brake(core::ConfigMap) = "v1" "ConfigMap" "configmaps",
    Claim(core::Claim) = "v1" "PersistentVolumeClaim" "persistentvolumeclaims",
    Volume(core::Volume) = "v1" "PersistentVolume" "persistentvolumes",
    StorageClass(core::StorageClass) = "storage.k8s.io/v1" "StorageClass" "storageclasses",
    CsiNode(core::CsiNode) = "storage.k8s.io/v1" "CSINode" "csinodes",
    CsiDriver(core::CsiDriver) = "storage.k8s.io/v1" "CSIDriver" "csidrivers",
    StorageCapacity(core::StorageCapacity) = "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities",
    Budget(core::Budget) = "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets",
    Queue(Queue) = "tallyard.dev/v1alpha1" "Queue" "queues",
    Request(Request) = "tallyard.dev/v1alpha1" "ContainerRequest" "containerrequests",
    LedgerNode(LedgerNode) = "tallyard.dev/v1alpha1" "Node" "nodes",
    Reservation(Reservation) = "tallyard.dev/v1alpha1" "Reservation" "reservations",
}

impl Meta {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn created(&self) -> Time {
        self.creation_timestamp.as_ref().map(time).unwrap_or_default()
    }
}

pub fn time(timestamp: &Timestamp) -> Time {
    Time(timestamp.0.as_millisecond().try_into().unwrap_or(0))
}

/// Rounded up to the whole second that the API keeps, so that nothing stored ends early.
pub fn timestamp(time: Time) -> Timestamp {
    let seconds = time.0.div_ceil(1000).try_into().unwrap_or(i64::MAX);
    Timestamp(k8s_openapi::jiff::Timestamp::from_second(seconds).unwrap_or(k8s_openapi::jiff::Timestamp::MAX))
}

impl std::fmt::Display for Version {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<T> Default for Checked<T> {
    fn default() -> Self {
        Self(Err("it is missing".into()))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Skipping over JSON works at any depth. Parsing it does not, and a template may be nested as deep as it likes.
        let text = Box::<serde_json::value::RawValue>::deserialize(deserializer)?;
        Ok(Self(serde_json::from_str(text.get()).map_err(|error| error.to_string())))
    }
}
