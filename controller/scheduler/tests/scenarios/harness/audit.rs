//! Works the ledger out again from the test's own records, and checks each grant against the limits.

use super::*;

/// One line of the test's own books.
struct Entry<'a> {
    record: &'a Record,
    size: Resources,
    allocated: Option<&'a str>,
    reserved: Option<&'a str>,
}

impl Cluster {
    pub(super) fn audit(&self, decisions: &[Decision]) {
        let (ledger, entries) = (self.scheduler.ledger(), self.entries());
        assert_eq!(ledger.containers().count(), entries.len(), "the number of containers");
        let names = entries.iter().filter_map(|entry| entry.allocated.or(entry.reserved));
        for name in names.chain(self.nodes.keys().map(|name| &**name)).collect::<Set<_>>() {
            self.audit_node(name, &entries);
        }
        ledger.queues().for_each(|(id, _)| self.audit_queue(id, &entries));
        for &decision in decisions {
            match decision {
                Decision::Allocated(id) => {
                    self.audit_grant(id, &self.records[&id].size());
                    self.audit_neighbours(id);
                }
                Decision::Granted(id) => self.audit_grant(id, &memory(1)),
                _ => {}
            }
        }
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let ledger = self.scheduler.ledger();
        let mut entries = Vec::new();
        for (&id, record) in &self.records {
            let count = if let Kind::Backlog { count, .. } = record.job.kind { count } else { 1 };
            let (allocated, reserved) = (record.node.as_deref(), record.reserved.as_deref());
            entries.push(Entry { record, size: record.size().times(count), allocated, reserved });
            if let Some(increase) = self.scheduler.resize_of(id).and_then(|resize| resize.increase) {
                let reserved = ledger[increase].reservation().and(allocated);
                entries.push(Entry { record, size: record.increase(), allocated: None, reserved });
            }
        }
        entries
    }

    fn audit_node(&self, name: &str, entries: &[Entry]) {
        let node = self.scheduler.ledger().node(name).expect("a node in use is kept");
        let here = |entry: &Entry| entry.allocated == Some(name);
        let allocated = sum(entries, here);
        let capacity = self.nodes.get(name).map(|spec| spec.capacity.clone()).unwrap_or_default();
        assert_eq!(node.allocated, allocated, "allocated on {name}");
        assert_eq!(node.free, capacity.beyond(&allocated), "free on {name}");
        assert_eq!(node.releasing, sum(entries, |entry| here(entry) && is_releasing(entry)), "releasing on {name}");
        assert_eq!(node.reserved, sum(entries, |entry| entry.reserved == Some(name)), "reserved on {name}");
    }

    fn audit_queue(&self, id: QueueId, entries: &[Entry]) {
        let ledger = self.scheduler.ledger();
        let (name, usage) = (&ledger[id].name, &ledger[id].usage);
        let total = |counts: fn(&Entry) -> bool| {
            sum(entries, |entry| counts(entry) && self.lineage(&entry.record.job).any(|(above, _)| above == id))
        };
        assert_eq!(usage.used, total(|entry| entry.allocated.or(entry.reserved).is_some()), "used in {name}");
        assert_eq!(usage.reserved, total(|entry| entry.reserved.is_some()), "reserved in {name}");
        assert_eq!(usage.releasing, total(is_releasing), "releasing in {name}");
        assert_eq!(usage.pending, total(|entry| entry.allocated.is_none()), "pending in {name}");
    }

    /// Nothing is released during a pass, so a limit that held at the grant still holds.
    fn audit_grant(&self, id: ContainerId, granted: &Resources) {
        let (ledger, record) = (self.scheduler.ledger(), &self.records[&id]);
        let name = record.node.as_ref().expect("it was granted");
        let (node, spec) = (&ledger[self.node_id(name)], &self.nodes[name]);
        assert!(!spec.silent && !spec.draining, "{name} takes nothing new");
        for (resource, _) in granted.iter() {
            assert!(node.allocated.get(resource) <= spec.capacity.get(resource), "{name} is over");
            for (_, queue) in self.lineage(&record.job) {
                let max = self.max_of(&queue.name, resource).unwrap_or(u128::MAX);
                assert!(queue.usage.used.get(resource) <= max, "{} is over its max", queue.name);
            }
        }
        for (_, queue) in self.lineage(&record.job) {
            let parent = queue.parent.map(|parent| &ledger[parent]).filter(|parent| parent.parent.is_some());
            assert_eq!(parent.map(|parent| &parent.name), self.queues[&queue.name].parent.as_ref());
        }
    }

    fn audit_neighbours(&self, id: ContainerId) {
        let record = &self.records[&id];
        for (_, other) in self.records.iter().filter(|&(&other, them)| other != id && them.node == record.node) {
            assert!(!record.job.clashes_with(&other.job), "{id:?} clashes with a neighbour");
        }
    }

    /// A stated amount, or else the ledger's own figure for a share, which the tests of the tree check.
    pub fn max_of(&self, queue: &str, resource: Resource) -> Option<u128> {
        let stated = self.queues[queue].max.named.iter().find_map(|&(named, limit)| match limit {
            Limit::Amount(amount) if named == resource => Some(amount),
            _ => None,
        });
        stated.or(self.queue(queue).cap(resource).map(|cap| cap.amount))
    }

    pub fn lineage(&self, job: &Job) -> impl Iterator<Item = (QueueId, &Queue)> {
        let leaf = job.queue.as_ref().and_then(|path| path.rsplit('/').next()).map(|name| self.queue_id(name));
        leaf.into_iter().flat_map(|leaf| self.scheduler.ledger().lineage(leaf))
    }
}

impl Job {
    /// Whether the two may not share a node.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let avoids = |one: &Self, other: &Self| {
            let labels = other.labels.iter().cloned().collect();
            one.shape.anti_affinity.iter().any(|PodTerm { pods, .. }| {
                pods.labels.matches(&labels)
                    && (pods.namespace_selector.is_some() || pods.namespaces.contains(&other.namespace))
            })
        };
        avoids(self, other)
            || avoids(other, self)
            || self.shape.ports.iter().any(|port| other.shape.ports.contains(port))
    }
}

fn is_releasing(entry: &Entry) -> bool {
    entry.allocated.is_some() && entry.record.life != Life::Running
}

fn sum(entries: &[Entry], counts: impl Fn(&Entry) -> bool) -> Resources {
    entries.iter().filter(|entry| counts(entry)).map(|entry| &entry.size).sum()
}
