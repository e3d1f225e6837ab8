//! Confirmed release and charged once: what really runs stays charged, and nothing is placed on top of it.

use itertools::Itertools;
use tallyard_reconciler::api::{Kind, Uid};
use tallyard_scheduler::{Resource, Resources};

use super::{Heard, is_within_max};
use crate::{Cluster, objects::Size, pods::Pod};

impl Cluster {
    /// The leader's ledger covers all that runs, and has no more places than there are pods to take them.
    pub(crate) fn check_ledger(&self) {
        let (Some(leader), Some(number)) = (self.replicas.active(), self.leader()) else { return };
        let (ledger, knowledge) = (leader.reconciler.scheduler().ledger(), &leader.knowledge);
        let owed = self.pods.values().filter_map(|pod| Some((pod, self.owed_on_node(pod, number, &knowledge.heard)?)));
        let owed = owed.collect_vec();
        for (position, kubelet) in self.kubelets.iter().enumerate() {
            let here = owed.iter().filter(|(pod, _)| pod.node == Some(position));
            let charged = ledger.node(&kubelet.name).map(|node| size(&node.allocated)).unwrap_or_default();
            assert!(
                here.clone().map(|&(_, size)| size).sum::<Size>().fits_in(charged),
                "Confirmed release: node {} is charged {charged:?} and runs {}",
                kubelet.name,
                listed(here)
            );
        }
        let owed =
            owed.iter().filter(|(pod, _)| self.owes_its_queue(pod)).map(|one| (one.0.queue(), one)).collect_vec();
        let mut places = 0;
        for (_, queue) in ledger.queues() {
            let here = owed.iter().filter(|(name, _)| **name == *queue.name).map(|&(_, one)| one);
            let charged = size(&queue.usage.used);
            assert!(
                here.clone().map(|&(_, size)| size).sum::<Size>().fits_in(charged),
                "Confirmed release: queue {} is charged {charged:?} and runs {}",
                queue.name,
                listed(here)
            );
            places = places.max(queue.usage.used.get(Resource::PODS));
        }
        let unended = self.pods.len() - knowledge.ended.len();
        assert!(
            places <= unended as u128,
            "Charged once: a queue is charged for {places} pods, and there are {unended}"
        );
    }

    /// A Binding has landed, or a resize of a pod that was charged `before`.
    pub(super) fn check_room(&self, uid: Uid, replica: usize, heard: &Heard, before: Option<Size>) {
        let pod = &self.pods[&uid];
        let (node, notes) = (&pod.object().spec.node_name, self.node_notes(pod));
        let owed = self.pods.values().filter_map(|pod| Some((pod, self.owed_on_node(pod, replica, heard)?)));
        let here = owed.clone().filter(|(other, _)| other.node == pod.node);
        // Only the resources that this write took more of.
        let before = before.unwrap_or_default();
        let taken = |all: Size| Size {
            cpu: if pod.spec.cpu > before.cpu { all.cpu } else { 0 },
            memory: if pod.spec.memory > before.memory { all.memory } else { 0 },
        };
        if let Some((other, _)) = here.clone().find(|(other, _)| !std::ptr::eq(*other, pod) && other.clashes_with(pod))
        {
            let is_a_resize = before != Size::default();
            assert!(
                is_a_resize,
                "Confirmed release: {} is bound beside the port or tag of {}",
                pod.name(),
                other.name()
            );
        }
        if heard.has(Kind::Node, notes.edited.0) && heard.has(Kind::LedgerNode, notes.edited.1) {
            let capacity = self.capacity(node).unwrap_or_default();
            assert!(
                taken(here.clone().map(|(_, size)| size).sum()).fits_in(capacity),
                "Charged once: {} overbooks node {node}, which has {capacity:?} for {}",
                pod.name(),
                listed(here.collect_vec().iter())
            );
            assert!(
                before != Size::default() || self.is_open(node),
                "Placement: {} is bound to closed {node}",
                pod.name()
            );
        }
        for queue in self.lineage(pod.queue()).filter(|_| heard.has(Kind::Queue, self.checker.queues_edited)) {
            let under = owed.clone().filter(|(pod, _)| self.owes_its_queue(pod) && self.is_under(pod.queue(), queue));
            assert!(
                is_within_max(taken(under.clone().map(|(_, size)| size).sum()), queue),
                "Charged once: {} takes queue {} past its max, with {}",
                pod.name(),
                queue.object.meta().name,
                listed(under.collect_vec().iter())
            );
        }
    }

    /// Whether a node takes new pods.
    pub(super) fn is_open(&self, node: &str) -> bool {
        let core = self.get(Kind::Node, node);
        core["status"]["conditions"][0]["status"] == "True"
            && core["spec"]["unschedulable"] != true
            && self.get(Kind::LedgerNode, node)["spec"]["state"] != "Draining"
    }
}

fn size(resources: &Resources) -> Size {
    Size { cpu: resources.get(Resource::CPU) as u64, memory: resources.get(Resource::MEMORY) as u64 }
}

fn listed<'a>(pods: impl Iterator<Item = &'a (&'a Pod, Size)>) -> String {
    pods.map(|(pod, size)| format!("{} {size:?}", pod.name())).join(", ")
}
