//! What users and administrators do in a seeded run, apart from the faults.

use serde_json::{Value, json};
use tallyard_crds::keys;
use tallyard_reconciler::api::Kind;

use crate::{
    Cluster, SECOND,
    objects::{self, EXITS_WITH, RUNS_FOR, STOPS_IN, Size},
};

pub(crate) const NODE_SIZES: [Size; 4] = [Size::new(4, 8), Size::new(4, 8), Size::new(8, 8), Size::new(4, 6)];
/// `team` stands above `red` and `blue`.
pub(crate) const QUEUES: [&str; 4] = ["team", "red", "blue", "solo"];

impl Cluster {
    pub(crate) fn set_up(&mut self) {
        for number in 0..self.pick(&[1, 2, 2, 2, 3]) {
            let size = self.pick(&NODE_SIZES);
            self.add_node(&format!("n{number}"), size);
        }
        if !self.one_in(3) {
            QUEUES.iter().for_each(|name| self.add_queue(name));
        }
        if self.one_in(2) {
            // Work that is there first and borrows, so that what comes later has to reserve or preempt.
            self.submit_request("early");
            let (size, queue) = (Size::new(1, self.pick(&[2, 3, 5])), self.pick_queue());
            let lasting = json!({"metadata": {"annotations": {RUNS_FOR: "150000"}}});
            let spec = json!({"count": 4, "resources": size.to_json(), "queue": queue, "template": lasting});
            self.patch(Kind::Request, "early", json!({"spec": spec}));
        }
        if self.one_in(4) {
            self.create(objects::budget("guard", 1));
        }
    }

    pub(crate) fn add_queue(&mut self, name: &str) {
        let mut queue = objects::object(Kind::Queue, name, json!({}));
        let Value::Object(mut spec) = self.queue_spec(name) else { return };
        spec.retain(|_, field| !field.is_null());
        queue["spec"] = spec.into();
        self.create(queue);
    }

    /// Null fields are those that a patch removes.
    pub(crate) fn queue_spec(&mut self, name: &str) -> Value {
        let is_in_team = ["red", "blue"].contains(&name) || (name == "solo" && self.one_in(6));
        let share = self.pick(&["25%", "50%", "50%", "100%"]);
        let max = format!("{}Gi", self.pick(&[6, 8, 10, 12]));
        json!({
            "parent": is_in_team.then_some("team"),
            "guaranteed": (!self.one_in(5)).then(|| json!({"*": share})),
            "max": self.one_in(3).then(|| json!({"memory": max})),
            "ordering": self.pick(&["Fifo", "Fair"]),
        })
    }

    pub(crate) fn use_the_cluster(&mut self) {
        let name = format!("w{}", self.server.version());
        match self.within(0..20) {
            0..6 => self.submit_request(&name),
            6..10 => self.submit_pods(&name),
            10..12 => self.edit_request(|cluster| json!({"count": cluster.within(0..5)})),
            12..16 => self.resize_something(),
            16 => self.edit_request(|cluster| json!({"queue": cluster.pick_queue()})),
            17 => drop(self.pick_name(Kind::Request).map(|name| self.delete(Kind::Request, &name))),
            _ => drop(self.pick_name(Kind::Pod).map(|name| self.delete(Kind::Pod, &name))),
        }
    }

    /// With a size, a life and perhaps a port and a tag.
    pub(crate) fn random_pod(&mut self, name: &str) -> Value {
        let mut pod = objects::pod(name, self.random_size());
        let life = [
            (RUNS_FOR, (!self.one_in(3)).then(|| self.within(100..60 * SECOND))),
            (EXITS_WITH, self.one_in(6).then_some(1)),
            (STOPS_IN, self.one_in(2).then(|| self.within(0..40 * SECOND))),
        ];
        pod["metadata"]["annotations"] =
            life.into_iter().filter_map(|(key, number)| Some((key, number?.to_string()))).collect();
        pod["metadata"]["labels"] = json!({"guarded": self.one_in(2).to_string()});
        pod["spec"]["terminationGracePeriodSeconds"] = json!(self.pick(&[0, 5, 30, 30]));
        if self.one_in(5) {
            pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        }
        pod
    }

    fn submit_request(&mut self, name: &str) {
        let (mut pod, count) = (self.random_pod(name), self.pick(&[1, 1, 1, 2, 2, 3, 6]));
        let mut request =
            objects::request(name, count, Size::of_json(&pod["spec"]["containers"][0]["resources"]["requests"]));
        let (spec, metadata) = (&mut request["spec"], &pod["metadata"]);
        spec["template"]["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        spec["template"]["spec"] = pod["spec"].take();
        spec["template"]["spec"]["schedulerName"].take();
        spec["template"]["spec"]["containers"][0]["resources"].take();
        spec["queue"] = json!(self.pick_queue());
        spec["resizeTimeoutSeconds"] = json!(self.pick(&[3, 10, 40]));
        spec["minCount"] = json!(if self.one_in(3) { self.within(2..4) } else { 1 });
        for field in ["tags", "avoidTags"] {
            spec[field] = if self.one_in(4) { json!(["web"]) } else { json!([]) };
        }
        self.create(request);
    }

    fn submit_pods(&mut self, name: &str) {
        let (mut pod, count) = (self.random_pod(name), self.pick(&[1, 1, 1, 2]));
        pod["spec"]["priority"] = json!(self.pick(&[0, 0, 0, 10]));
        pod["metadata"]["annotations"][keys::RESIZE_TIMEOUT] = json!(self.pick(&["3", "10", "40"]));
        let labels = &mut pod["metadata"]["labels"];
        labels[keys::QUEUE] = json!(self.pick_queue());
        labels[keys::APPLICATION] = json!(name);
        labels[keys::MIN_COUNT] = json!(if self.one_in(2) { count } else { 1 }.to_string());
        if self.one_in(4) {
            labels[format!("{}web", keys::TAG_PREFIX)] = json!("true");
        }
        for number in 0..count {
            pod["metadata"]["name"] = json!(format!("{name}p{number}"));
            self.create(pod.clone());
        }
    }

    /// Often several times in a row, and often while the kubelet is slow to follow.
    fn resize_something(&mut self) {
        let running = self.pods.values().filter(|pod| pod.is_ours && pod.running().is_some() && pod.is_open());
        let running: Vec<_> = running.map(|pod| pod.stored.clone()).collect();
        let Some(stored) = (!running.is_empty()).then(|| self.pick(&running)) else { return };
        let (meta, mut delay) = (stored.object.meta(), 0);
        self.trouble_resizes_on(&stored.pod().spec.node_name);
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            let (born, any) = (self.pods[&meta.uid].spec, self.random_size());
            let size = self.pick(&[any, born + Size::new(0, 1), born + Size::new(0, 2), born + Size::new(1, 0)]);
            let (kind, name, patch) = match meta.labels.get(keys::REQUEST) {
                Some(request) => (Kind::Request, request.clone(), json!({"spec": {"resources": size.to_json()}})),
                None => {
                    (Kind::Pod, meta.name.clone(), json!({"metadata": {"annotations": {keys::RESIZE: size.to_list()}}}))
                }
            };
            self.later(delay, move |cluster| drop(cluster.patch(kind, &name, patch)));
            let pause = self.pick(&[200, 4 * SECOND, 4 * SECOND]);
            delay += self.within(0..pause);
        }
    }

    fn edit_request(&mut self, spec: fn(&mut Self) -> Value) {
        if let Some(name) = self.pick_name(Kind::Request) {
            let patch = json!({"spec": spec(self)});
            self.patch(Kind::Request, &name, patch);
        }
    }

    fn pick_queue(&mut self) -> &'static str {
        let has_queues = self.server.list(Kind::Queue).count() > 1;
        if has_queues { self.pick(&["red", "red", "blue", "blue", "solo", "default"]) } else { "default" }
    }

    fn random_size(&mut self) -> Size {
        Size::new(self.pick(&[1, 1, 1, 2]), self.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 5, 5, 6, 7, 9]))
    }
}
