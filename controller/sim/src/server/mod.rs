//! A model of the API server: objects as JSON, their versions, and the calls that Tallyard and its users make.
//!
//! The tests of `e2e/bare` make the same calls here and on a real API server, and compare answers and watch events.

mod patch;
mod pods;

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use serde_json::{Value, json};
use tallyard_reconciler::api::{self, Action, Kind, Object, Outcome, Target, Uid};
use tallyard_scheduler::Time;

#[derive(Default)]
pub struct ApiServer {
    /// The server's own clock.
    pub now: Time,
    /// While set, admission refuses new pods and growth in these words.
    pub admission_refusal: Option<String>,
    /// The reason of each Event, and the pod that it is about.
    pub events: Vec<(String, String)>,
    objects: BTreeMap<Target, Rc<Stored>>,
    version: u64,
    changes: VecDeque<Change>,
}

/// One version of an object.
pub struct Stored {
    pub json: Value,
    pub object: Object,
}

/// What a watch is told.
pub struct Change {
    pub stored: Rc<Stored>,
    pub is_deletion: bool,
}

type Refusal = (u16, String);
type Answer = Result<Option<Rc<Stored>>, Refusal>;

impl ApiServer {
    pub fn call(&mut self, target: &Target, action: Action, body: &Value) -> Outcome {
        match self.answer(target, action, body) {
            Ok(stored) => Outcome::Done(stored.filter(|_| action.wants_object()).map(|stored| stored.object.clone())),
            Err((code, message)) => Outcome::Refused { code, message },
        }
    }

    pub fn get(&self, target: &Target) -> Option<&Rc<Stored>> {
        self.objects.get(target)
    }

    pub fn list(&self, kind: Kind) -> impl Iterator<Item = (&Target, &Rc<Stored>)> {
        self.objects.range(Target::new(kind, "", "")..).take_while(move |(target, _)| target.kind == kind)
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn poll_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    /// An update by a part of Kubernetes, which no rule stands in the way of.
    pub fn edit(&mut self, target: &Target, change: impl FnOnce(&mut Value)) {
        if let Some(old) = self.objects.get(target).cloned() {
            let mut json = old.json.clone();
            change(&mut json);
            self.update(target, &old, json);
        }
    }

    fn answer(&mut self, target: &Target, action: Action, body: &Value) -> Answer {
        match action {
            Action::Create => return self.create(target, body.clone()),
            Action::Report => {
                self.events.push((body["reason"].as_str().unwrap_or_default().into(), target.name.clone()));
                return Ok(None);
            }
            _ => {}
        }
        let old = self.objects.get(target).cloned().ok_or_else(|| (404, format!("{} not found", target.name)))?;
        let stated = match action {
            Action::Delete => &body["preconditions"],
            Action::Evict => &body["deleteOptions"]["preconditions"],
            _ => &body["metadata"],
        };
        let differs = |field: &str| !stated[field].is_null() && stated[field] != old.json["metadata"][field];
        let is_patch = matches!(action, Action::Patch | Action::PatchStatus | Action::Resize);
        if differs("resourceVersion") || (differs("uid") && !is_patch) {
            return Err((409, format!("the preconditions on {} do not hold", target.name)));
        }
        if differs("uid") {
            return Err((422, "metadata.uid: field is immutable".into()));
        }
        let changed = |change: &dyn Fn(&mut Value)| {
            let mut json = old.json.clone();
            change(&mut json);
            json
        };
        let json = match action {
            Action::Read | Action::Create | Action::Report => return Ok(Some(old)),
            Action::Delete => return self.delete(target, body["gracePeriodSeconds"].as_u64()),
            Action::Evict => return self.evict(target, &old),
            Action::Bind => pods::bound(&old, body)?,
            Action::Resize => self.resized(&old, body)?,
            Action::Patch => changed(&|json| patch::apply(json, body, target.kind == Kind::Pod)),
            Action::PatchStatus => {
                changed(&|json| patch::apply(&mut json["status"], &body["status"], target.kind == Kind::Pod))
            }
            Action::ReplaceStatus => changed(&|json| json["status"] = body["status"].clone()),
        };
        Ok(Some(self.update(target, &old, json)))
    }

    fn create(&mut self, target: &Target, mut json: Value) -> Answer {
        if target.kind == Kind::Pod {
            self.admit(&mut json)?;
        }
        if self.objects.contains_key(target) {
            return Err((409, format!("{} already exists", target.name)));
        }
        let meta = &mut json["metadata"];
        meta["uid"] =
            json!(Uid::from_u128(u128::from(self.version + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835)));
        meta["creationTimestamp"] = timestamp(self.now);
        meta["generation"] = json!(1);
        Ok(Some(self.store(target, json, false)))
    }

    fn update(&mut self, target: &Target, old: &Rc<Stored>, mut json: Value) -> Rc<Stored> {
        if json == old.json {
            return old.clone();
        }
        let (meta, was) = (old.object.meta(), &old.json["spec"]);
        let has_finalizers = json["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
        if meta.deletion_grace_period_seconds == Some(0) && !has_finalizers {
            // The update that takes the last finalizer off is never stored.
            self.store(target, old.json.clone(), true);
            return Rc::new(Stored::new(target.kind, json));
        }
        if json["spec"] != *was && json["spec"]["nodeName"] == was["nodeName"] {
            json["metadata"]["generation"] = json!(meta.generation + 1);
        }
        self.store(target, json, false)
    }

    fn delete(&mut self, target: &Target, stated_grace: Option<u64>) -> Answer {
        let mut stored = self.objects[target].clone();
        let mut grace = 0;
        if let Object::Pod(pod) = &stored.object {
            let json;
            (json, grace) = pods::marked_for_deletion(&stored.json, pod, stated_grace, self.now);
            if json != stored.json {
                stored = self.store(target, json, false);
            }
        }
        if grace == 0 && stored.object.meta().finalizers.is_empty() {
            self.store(target, stored.json.clone(), true);
        }
        Ok(None)
    }

    fn store(&mut self, target: &Target, mut json: Value, is_deletion: bool) -> Rc<Stored> {
        self.version += 1;
        json["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let stored = Rc::new(Stored::new(target.kind, json));
        match self.objects.get_mut(target) {
            Some(_) if is_deletion => drop(self.objects.remove(target)),
            Some(known) => *known = stored.clone(),
            None => drop(self.objects.insert(target.clone(), stored.clone())),
        }
        self.changes.push_back(Change { stored: stored.clone(), is_deletion });
        stored
    }
}

impl Stored {
    fn new(kind: Kind, json: Value) -> Self {
        Self { object: kind.parse(&json).expect("the model stores only objects that parse"), json }
    }

    pub fn pod(&self) -> &api::pod::Pod {
        let Object::Pod(pod) = &self.object else { panic!("it is not a pod") };
        pod
    }

    pub fn target(&self) -> Target {
        Target::new(self.object.kind(), &self.object.meta().namespace, &self.object.meta().name)
    }

    pub fn version(&self) -> u64 {
        self.object.meta().resource_version.0 as u64
    }
}

/// Cut to the whole second, as Kubernetes stamps its objects.
pub(crate) fn timestamp(time: Time) -> Value {
    json!(api::timestamp(Time(time.0 / 1000 * 1000)))
}

/// Adds a condition to an object's status, or updates the one of its type.
pub(crate) fn set_condition(object: &mut Value, condition: Value) {
    patch::apply(&mut object["status"], &json!({"conditions": [condition]}), true);
}
