//! The sizes of a pod that is being resized, as its owner, the API server and its kubelet have them.

use std::time::Duration;

use super::*;

pub const RESIZE_TIMEOUT: u64 = 60;

pub struct Pod {
    facts: ResizeFacts,
    stored: Option<ResizeRecord>,
    /// The largest spec since the kubelet last caught up.
    may_hold: Resources,
    /// Whether the API server refuses to patch it.
    refuses: bool,
}

impl Record {
    /// What it must be charged.
    pub fn size(&self) -> Resources {
        self.pod.as_ref().map_or(self.job.shape.resources.clone(), |pod| pod.facts.footprint.with(&pod.may_hold))
    }

    /// What an increase that waits must ask for.
    pub fn increase(&self) -> Resources {
        self.pod.as_ref().map(|pod| pod.facts.desired.beyond(&pod.may_hold)).unwrap_or_default()
    }
}

impl Cluster {
    pub fn want(&mut self, id: ContainerId, size: u128) {
        self.pod(id).facts.desired = memory(size);
    }

    /// The kubelet reports these sizes as allocated and as actual.
    pub fn report(&mut self, id: ContainerId, allocated: u128, actual: u128) {
        let pod = self.pod(id);
        let facts = &mut pod.facts;
        (facts.allocated, facts.actual) = (memory(allocated), memory(actual));
        facts.seen = facts.allocated == facts.spec && facts.actual == facts.spec;
        if facts.seen {
            pod.may_hold = facts.spec.clone();
        }
    }

    /// The kubelet puts the present spec in force.
    pub fn confirm(&mut self, id: ContainerId) {
        let spec = self.spec(id);
        self.report(id, spec, spec);
    }

    pub fn refuse_patches(&mut self, id: ContainerId) {
        self.pod(id).refuses = true;
    }

    pub fn spec(&mut self, id: ContainerId) -> u128 {
        gigabytes(&self.pod(id).facts.spec)
    }

    pub fn resize_state(&self, id: ContainerId) -> ResizeState {
        self.scheduler.resize_of(id).expect("it is being resized").state
    }

    /// A new scheduler that knows only what the cluster stores. Returns the containers' new ids, in order.
    pub fn restart(&mut self) -> Vec<ContainerId> {
        let old = std::mem::replace(self, Self::of(&[]));
        self.now = old.now;
        let (mut ids, mut reservations) = (Vec::new(), Vec::new());
        for (_, record) in old.records {
            let id = self.enter(record.job, record.node.clone());
            self.records[&id].pod = record.pod;
            if record.node.is_some() {
                self.set_life(id, record.life);
            }
            reservations.extend(record.reserved.map(|node| (id, node, record.since)));
            ids.push(id);
        }
        old.queues.into_iter().for_each(|(name, spec)| self.set_queue(&name, spec));
        old.nodes.into_iter().for_each(|(name, spec)| self.set_node(&name, spec));
        self.report_sizes();
        self.scheduler.restore_reservations(&reservations, self.now);
        self.scheduler.finish_gangs(self.now);
        self.take_decisions();
        ids
    }

    pub(super) fn report_sizes(&mut self) {
        let resized = self.records.iter().filter(|(_, record)| record.pod.is_some());
        for id in resized.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.report_size(id);
            self.patch_size(id);
        }
    }

    /// Stores the record, then sets the spec to what was granted.
    pub(super) fn patch_size(&mut self, id: ContainerId) {
        let record = self.scheduler.resize_of(id).expect("it is being resized").record.clone();
        let pod = self.pod(id);
        let granted = pod.stored.insert(record).granted.clone();
        if granted == pod.facts.spec {
            return;
        }
        if pod.refuses {
            self.scheduler.resize_refused(id);
        } else {
            pod.may_hold = pod.may_hold.max(&granted);
            (pod.facts.spec, pod.facts.seen) = (granted, false);
        }
        self.report_size(id);
    }

    pub(super) fn next_resize_due(&self) -> Option<Time> {
        self.records.keys().filter_map(|&id| self.scheduler.resize_of(id)?.due).min()
    }

    fn report_size(&mut self, id: ContainerId) {
        let pod = self.records[&id].pod.as_ref().expect("it is being resized");
        self.scheduler.resize(id, pod.facts.clone(), pod.stored.as_ref(), self.now);
    }

    fn pod(&mut self, id: ContainerId) -> &mut Pod {
        let record = &mut self.records[&id];
        let whole = &record.job.shape.resources;
        record.pod.get_or_insert_with(|| {
            let size = memory(gigabytes(whole));
            let facts = ResizeFacts {
                stored_claim: Resources::default(),
                desired: size.clone(),
                timeout: Duration::from_secs(RESIZE_TIMEOUT),
                spec: size.clone(),
                allocated: size.clone(),
                actual: size.clone(),
                seen: true,
                footprint: Footprint { rest: whole.beyond(&size), floor: Resources::default() },
            };
            Pod { facts, stored: None, may_hold: size, refuses: false }
        })
    }
}
