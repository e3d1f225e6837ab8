//! A shape is all that decides where a container may go. Asks of one shape share a verdict.

use std::{
    hash::{Hash, Hasher},
    rc::Rc,
    time::Duration,
};

use crate::{NodeAffinity, Resources, Selector, Text, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub resources: Resources,
    pub lifetime: Lifetime,
    /// All must match.
    pub node_affinity: Vec<NodeAffinity>,
    pub tolerations: Vec<Toleration>,
    pub ports: Vec<Port>,
    /// The node must share a domain, for each term, with a pod that matches every term.
    pub affinity: Vec<PodTerm>,
    /// The node must share no domain with a matching pod. It binds the pods that come later too.
    pub anti_affinity: Vec<PodTerm>,
    pub spread: Vec<Spread>,
    pub preferences: Vec<Preference>,
    pub storage: Storage,
}

/// When a container gives its room back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Lifetime {
    /// At most this long after it starts, its grace period included.
    Bounded(Duration),
    /// When its work is done.
    #[default]
    Batch,
    /// Only when someone stops it.
    Service,
    /// Never: a DaemonSet's pod or a static one.
    Daemon,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub protocol: Text,
    /// None: every address of the node.
    pub address: Option<Text>,
    pub number: u16,
}

/// Some pods, and the node label whose values divide the cluster into domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub pods: PodSelector,
    pub topology_key: Text,
}

/// Matches the pods with these labels, in the namespaces that are named or selected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub labels: Selector,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub term: PodTerm,
    pub max_skew: u32,
    pub min_domains: u32,
    /// Whether only nodes that match the shape's node affinity count.
    pub honor_affinity: bool,
    /// Whether only nodes whose taints the shape tolerates count.
    pub honor_taints: bool,
}

/// A wish, with its weight from 1 to 100.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Preference {
    Node(NodeAffinity, u32),
    Near(PodTerm, u32),
    Apart(PodTerm, u32),
    Spread(Spread),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Storage {
    /// Where the bound volumes can be reached. All must match.
    pub affinity: Vec<NodeAffinity>,
    /// Pairs of driver and volume that count toward a node's attach limit.
    pub attachments: Vec<(Text, Text)>,
    /// Names that one container in the cluster may hold at a time.
    pub exclusive: Vec<Text>,
    pub unbound: Vec<Rc<UnboundClaim>>,
}

/// A volume claim that is bound when its pod is placed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnboundClaim {
    /// The existing volumes that would do, best first, and where each can be reached.
    pub volumes: Vec<(Text, NodeAffinity)>,
    /// Where a new volume can be made: all must match. None: nowhere.
    pub provision: Option<Vec<NodeAffinity>>,
}

/// It may list thousands of volumes, and the name of its claim tells its shape from others anyway.
impl Hash for UnboundClaim {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.volumes.len().hash(hasher);
    }
}

impl Port {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl Storage {
    /// Whether another container's volumes can stand in the way.
    pub(crate) fn is_contended(&self) -> bool {
        !(self.attachments.is_empty() && self.exclusive.is_empty() && self.unbound.is_empty())
    }
}
