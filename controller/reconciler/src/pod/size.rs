//! How large a pod is, counted as the kubelet counts it.

use tallyard_crds::{
    keys,
    quantity::{MAX_AMOUNT, Quantities},
};
use tallyard_scheduler::{Footprint, Resource, Resources, Text};

use crate::{
    Names,
    api::pod::{Container, Pod},
};

/// What a resize needs to know of a pod. The sizes are the cpu and memory of its first container.
pub(crate) struct Sizes {
    pub container: Text,
    pub spec: Resources,
    pub limits: Resources,
    /// As admitted and as in force, once the kubelet has said.
    pub reported: Option<(Resources, Resources)>,
    /// Whether the kubelet has seen the present spec and has nothing left to do about it.
    pub is_seen: bool,
    pub footprint: Footprint,
    /// The annotations of these names.
    pub resize: Option<Box<str>>,
    pub resize_timeout: Option<Box<str>>,
    pub resize_state: Option<Box<str>>,
}

/// The effective request, and a place for the pod.
pub(super) fn effective(pod: &Pod, names: &mut Names) -> Resources {
    let first = pod.spec.containers.first().map(|first| held(pod, first, names)).unwrap_or_default();
    capped(&beside_the_first(pod, names).with(&first))
}

pub(crate) fn resizable(resources: &Resources) -> Resources {
    resources.map(|resource, amount| if [Resource::CPU, Resource::MEMORY].contains(&resource) { amount } else { 0 })
}

impl Sizes {
    pub fn of(pod: &Pod, names: &mut Names) -> Self {
        let fallback = Container::default();
        let first = pod.spec.containers.first().unwrap_or(&fallback);
        let requests = amounts(pod, names, &first.resources.requests);
        let mut footprint = beside_the_first(pod, names);
        footprint.rest += &requests.beyond(&resizable(&requests));
        let status = pod.status.of_container(&first.name);
        let reported =
            status.and_then(|status| Some([&status.allocated_resources, &status.resources.as_ref()?.requests]));
        let is_resizing =
            ["PodResizePending", "PodResizeInProgress"].iter().any(|kind| pod.status.condition(kind).is_some());
        let annotation = |key: &str| pod.metadata.annotations.get(key).map(|text| text.as_str().into());
        Self {
            container: names.text(&first.name),
            spec: resizable(&requests),
            limits: resizable(&amounts(pod, names, &first.resources.limits)),
            reported: reported.map(|sizes| sizes.map(|size| resizable(&amounts(pod, names, size))).into()),
            is_seen: pod.status.observed_generation >= pod.metadata.generation && !is_resizing,
            footprint,
            resize: annotation(keys::RESIZE),
            resize_timeout: annotation(keys::RESIZE_TIMEOUT),
            resize_state: annotation(keys::RESIZE_STATE),
        }
    }
}

/// All of a pod's size but its first container's part.
fn beside_the_first(pod: &Pod, names: &mut Names) -> Footprint {
    let (mut rest, mut floor) = (Resources::default(), Resources::default());
    for init in &pod.spec.init_containers {
        let together = rest.plus(&held(pod, init, names));
        floor = floor.max(&together);
        if init.is_sidecar() {
            rest = together;
        }
    }
    pod.spec.containers.iter().skip(1).for_each(|container| rest += &held(pod, container, names));
    // The API server sees to it that a pod-level request is at least what the containers need.
    floor = floor.max(&amounts(pod, names, &pod.spec.resources.requests));
    let mut overhead = amounts(pod, names, &pod.spec.overhead);
    overhead.set(Resource::PODS, 1);
    Footprint { rest: capped(&rest.plus(&overhead)), floor: capped(&floor.plus(&overhead)) }
}

fn amounts(pod: &Pod, names: &mut Names, quantities: &Quantities) -> Resources {
    let source = if pod.spec.node_name.is_empty() { &pod.metadata.namespace } else { &pod.spec.node_name };
    names.amounts(source, quantities)
}

/// The API server caps each container's request, but not their sum.
fn capped(size: &Resources) -> Resources {
    size.map(|_, amount| amount.min(MAX_AMOUNT))
}

/// The largest of what a container asks for, is admitted with and runs with. What can never be granted does not count.
fn held(pod: &Pod, container: &Container, names: &mut Names) -> Resources {
    let asked = amounts(pod, names, &container.resources.requests);
    let status = pod.status.of_container(&container.name);
    let Some((status, actual)) = status.and_then(|status| Some((status, status.resources.as_ref()?))) else {
        return asked;
    };
    let reported = amounts(pod, names, &status.allocated_resources).max(&amounts(pod, names, &actual.requests));
    let is_infeasible = pod.status.condition("PodResizePending").is_some_and(|pending| {
        pending.reason == "Infeasible" && !(1..pod.metadata.generation).contains(&pending.observed_generation)
    });
    if is_infeasible { reported } else { asked.max(&reported) }
}
