//! Why each setting that nothing has read is left out, and what takes its place.

use std::collections::HashSet;

use super::{
    report::Report,
    settings::{PREFIX, Setting, Settings},
    tree::YarnQueue,
};

const ACCESS: &str = "anyone who may create pods may use any queue; set the Queue's namespaceSelector to restrict it";
const PLACEMENT: &str = "label each namespace with tallyard.dev/queue instead";
const PARTITIONS: &str = "only the default partition's shares are kept, on all nodes; see --partition-label";

/// The first row with a fragment of the key gives the reason.
const REASONS: &[(&[&str], &str)] = &[
    (&["auto-create-child-queue", "leaf-queue-template", "auto-queue-creation"], "queues are not made on demand"),
    (&["acl_submit_applications", "yarn.acl.enable"], ACCESS),
    (&["acl_administer", "yarn.admin.acl"], "Kubernetes RBAC says who may edit queues and delete work"),
    (&["queue-mappings", "mapping-rule", "queue-placement-rules"], PLACEMENT),
    (&["application-priority", "max_priority", "workflow-priority"], "give pods a PriorityClass instead"),
    (&["node-label-expression"], "work names the queue of the partition that it wants; see --partition-label"),
    (&["node-labels"], PARTITIONS),
    (&["maximum-applications", "max-application"], "waiting work is never refused; a ResourceQuota can count pods"),
    (&["max-parallel-apps"], "applications are limited by queue, not by user"),
    (&["maximum-allocation"], "a LimitRange in the namespace bounds the size of containers"),
    (&["application-lifetime"], "set activeDeadlineSeconds on pods instead"),
    (&["intra-queue-preemption"], "nothing is preempted within a queue"),
    (&["preemption", "scheduler.monitor"], "the controller's --preemption-delay is the only setting of preemption"),
    (&["size-based-weight"], "Fair ordering looks at what applications use, not at what they ask for"),
    (&["ordering-policy", "priority"], "sibling queues are served by their shares, and have no priority"),
    (&["user-limit", "user-settings", "am-resource-percent"], "YARN too reads it only on leaves"),
    (&["continue-look", "reserved-containers"], "a reservation is always handed off to a node that has room"),
    (&["reserva", "average-capacity", "instantaneous-max"], "capacity cannot be booked for a later time"),
    (
        &[
            "locality",
            "heartbeat",
            "asynchronously",
            "multi-node",
            "metrics",
            "fail-fast",
            "auto.refresh",
            "zero-capacity",
        ],
        "it tunes YARN's own machinery",
    ),
];

pub fn explain(root: &YarnQueue, settings: &Settings, report: &mut Report) {
    let paths: HashSet<&str> = root.all().into_iter().map(|queue| &*queue.path).collect();
    for setting in settings.unread() {
        let Some(name) = setting.name.strip_prefix(PREFIX) else {
            explain_other(setting, report);
            continue;
        };
        let mut splits = name.rmatch_indices('.').map(|(end, _)| (&name[..end], &name[end + 1..]));
        let (queue, key) = splits.find(|(queue, _)| paths.contains(queue)).unwrap_or(("", name));
        if says_nothing(key, &setting.value) {
            continue;
        }
        match reason(key) {
            Some(reason) if !is_of_unlisted_queue(queue, key) => report.dropped(key, queue, reason),
            _ => report.dropped(name, &setting.place, "it is no known setting of a queue that is listed in `queues`"),
        }
    }
}

/// A whole yarn-site.xml has hundreds of settings that have nothing to do with scheduling. They share one line.
fn explain_other(setting: &Setting, report: &mut Report) {
    let name = &setting.name;
    let is_about_scheduling =
        ["yarn.scheduler.", "preemption", "scheduler.monitor", "yarn.acl", "node-label", "application-priority"];
    match reason(name).filter(|_| is_about_scheduling.iter().any(|fragment| name.contains(fragment))) {
        _ if name.to_lowercase().starts_with(PREFIX) => {
            report.dropped(name, &setting.place, &format!("the scheduler's keys start with {PREFIX}, in lower case"))
        }
        Some(reason) => report.dropped(name, "", reason),
        None => report.dropped("other settings", name, "they do not configure queues"),
    }
}

fn reason(key: &str) -> Option<&'static str> {
    let row = REASONS.iter().find(|(fragments, _)| fragments.iter().any(|fragment| key.contains(fragment)));
    row.map(|&(_, reason)| reason)
}

/// Whether the key goes on with what can only be the name of a child.
fn is_of_unlisted_queue(queue: &str, key: &str) -> bool {
    !queue.is_empty() && key.split_once('.').is_some_and(|(first, _)| reason(first).is_none())
}

/// Whether leaving it out changes nothing. An empty list of who may submit lets no one in.
fn says_nothing(key: &str, value: &str) -> bool {
    match key {
        "acl_submit_applications" => value == "*",
        "ordering-policy" => value.is_empty() || value.eq_ignore_ascii_case("utilization"),
        _ => value.is_empty() && !key.starts_with("acl_") && key != "accessible-node-labels",
    }
}
