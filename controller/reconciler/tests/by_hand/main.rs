//! Objects and answers that the simulated cluster does not produce, fed to the reconciler by hand.

mod ends;
mod odd_input;
mod preemption;

use serde_json::{Value, json};
use tallyard_reconciler::{
    Reconciler, Settings,
    api::{Action, Event, Kind, Outcome, Uid, Write},
};
use tallyard_scheduler::Time;

struct Fed {
    reconciler: Reconciler,
    now: Time,
    version: u128,
}

impl Fed {
    /// With the queue `default` and the nodes `a` and `b`.
    fn standby() -> Self {
        let mut fed = Self { reconciler: Reconciler::new(Settings::default()), now: Time(1 << 40), version: 0 };
        Kind::ALL
            .iter()
            .for_each(|&kind| fed.reconciler.handle_event(Event::ListEnded(kind, Default::default()), fed.now));
        fed.see(Kind::Queue, "", "default", json!({"spec": {}}));
        for name in ["a", "b"] {
            fed.see(Kind::Node, "", name, json!({"status": {"allocatable": {"memory": "8Gi", "pods": "110"}}}));
        }
        fed
    }

    fn leader() -> Self {
        let mut fed = Self::standby();
        fed.reconciler.lead(0);
        fed.writes_within(1);
        fed
    }

    fn event(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &str,
        mut object: Value,
    ) -> tallyard_reconciler::api::Object {
        self.version += 1;
        let uid = format!("{kind:?}{namespace}{name}")
            .bytes()
            .fold(1u128, |uid, byte| uid.wrapping_mul(131) + u128::from(byte));
        for (field, value) in [
            ("namespace", json!(namespace)),
            ("name", json!(name)),
            ("uid", json!(Uid::from_u128(uid))),
            ("resourceVersion", json!(self.version.to_string())),
        ] {
            object["metadata"][field] = value;
        }
        kind.parse(&mut serde_json::Deserializer::from_str(&object.to_string())).unwrap()
    }

    fn see(&mut self, kind: Kind, namespace: &str, name: &str, object: Value) {
        let object = self.event(kind, namespace, name, object);
        self.reconciler.handle_event(Event::Seen(object), self.now);
    }

    /// Status is refused as gone, which frees its slots. No other write is answered.
    fn writes_within(&mut self, seconds: u64) -> Vec<Write> {
        let mut writes = Vec::new();
        for _ in 0..seconds * 10 {
            self.now = Time(self.now.0 + 100);
            self.reconciler.advance(self.now);
            while let Some(write) = self.reconciler.poll_write(self.now) {
                if write.target.kind == Kind::LedgerNode
                    || matches!(write.action, Action::ReplaceStatus | Action::Report)
                {
                    self.answer(&write, Outcome::Refused { code: 404, message: String::new() });
                }
                writes.push(write);
            }
        }
        writes
    }

    fn answer(&mut self, write: &Write, outcome: Outcome) {
        self.reconciler.handle_outcome(write.id, outcome, self.now);
    }
}

fn pod(memory: &str) -> Value {
    json!({"spec": {"schedulerName": "tallyard", "containers": [{"resources": {"requests": {"memory": memory}}}]}})
}

fn request(count: u32, min_count: u32) -> Value {
    let template = json!({"spec": {"containers": [{"name": "main"}]}});
    json!({"spec": {"count": count, "minCount": min_count, "resources": {"memory": "1Mi"}, "template": template}})
}

fn find<'a>(writes: &'a [Write], action: Action, name: &str) -> &'a Write {
    writes.iter().rfind(|write| write.action == action && write.target.name.starts_with(name)).expect(name)
}

fn reason(write: &Write) -> (&str, &str) {
    let condition = &write.body["status"]["conditions"][0];
    (condition["reason"].as_str().unwrap(), condition["message"].as_str().unwrap())
}
