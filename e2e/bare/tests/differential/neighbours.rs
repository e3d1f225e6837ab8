//! Features that depend on which other pods are on a node or near it.

use serde_json::{Value, json};
use tallyard_bare::objects::{HOSTNAME, IMAGE};

use crate::{
    case::{Case, push},
    nodes,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn host_ports(case: &mut Case) {
    case.edit_pod(open_port);
    case.edit_running(0.9, open_port);
}

pub fn affinity(case: &mut Case) {
    case.edit_pod(|case, pod| add_terms(case, pod, "podAffinity"));
    // What running pods are drawn to never rules a node out.
    case.edit_running(0.2, |case, pod| add_terms(case, pod, "podAffinity"));
}

pub fn anti_affinity(case: &mut Case) {
    case.edit_pod(|case, pod| add_terms(case, pod, "podAntiAffinity"));
}

pub fn anti_affinity_of_others(case: &mut Case) {
    case.edit_running(0.6, |case, pod| add_terms(case, pod, "podAntiAffinity"));
}

pub fn spread(case: &mut Case) {
    let mut constraints = Value::Null;
    for key in case.few(&[HOSTNAME.into(), case.key("zone"), case.key("rack")]) {
        // Without this, the nodes of other cases are empty domains and the least count is always zero.
        if key == HOSTNAME && case.chance(0.7) {
            let member = case.key("member");
            case.pod["spec"]["nodeSelector"][member] = json!("true");
        }
        let when = if case.chance(0.9) { "DoNotSchedule" } else { "ScheduleAnyway" };
        let mut constraint = json!({"topologyKey": key, "maxSkew": case.pick(&[1, 1, 2]), "whenUnsatisfiable": when});
        add_selector(case, &mut constraint, &["matchLabelKeys"]);
        if when == "DoNotSchedule" && case.chance(0.3) {
            constraint["minDomains"] = json!(case.between(1, 4));
        }
        push(&mut constraints, constraint);
    }
    case.pod["spec"]["topologySpreadConstraints"] = constraints;
}

/// The policies decide whether nodes that the pod cannot use still count as domains.
pub fn spread_policies(case: &mut Case) {
    spread(case);
    if case.nodes.iter().all(|node| node["spec"]["taints"].is_null()) {
        nodes::taints(case);
    }
    if case.chance(0.6) {
        case.pick(&[nodes::selector, nodes::affinity])(case);
    }
    case.edit_pod(|case, pod| {
        for constraint in pod["spec"]["topologySpreadConstraints"].as_array_mut().unwrap() {
            for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
                constraint[policy] = json!(case.pick(&[Some("Honor"), Some("Ignore"), None]));
            }
        }
    });
}

fn open_port(case: &mut Case, pod: &mut Value) {
    let number = case.pick(&[80, 80, 80, 443]);
    let mut port = json!({
        "containerPort": number, "hostPort": number,
        "protocol": case.pick(&["TCP", "TCP", "TCP", "UDP"]),
        "hostIP": case.pick(&["", "0.0.0.0", "192.0.2.1", "192.0.2.2"]),
    });
    if case.chance(0.2) {
        port["hostPort"] = Value::Null;
        pod["spec"]["hostNetwork"] = json!(case.chance(0.7));
    }
    let mut container = json!({"name": "server", "image": IMAGE, "ports": [port]});
    let list = case.pick(&["containers", "containers", "initContainers"]);
    if list == "initContainers" && case.chance(0.6) {
        container["restartPolicy"] = json!("Always");
    }
    push(&mut pod["spec"][list], container);
}

fn add_terms(case: &mut Case, pod: &mut Value, kind: &str) {
    pod["spec"]["affinity"][kind][REQUIRED] = case.several(term);
    if case.chance(0.2) {
        pod["spec"]["affinity"][kind][PREFERRED] = json!([{"weight": 100, "podAffinityTerm": term(case)}]);
    }
}

fn term(case: &mut Case) -> Value {
    let key = case.pick(&[HOSTNAME.into(), case.key("zone"), case.key("rack")]);
    let mut term = json!({"topologyKey": key});
    add_selector(case, &mut term, &["matchLabelKeys", "mismatchLabelKeys"]);
    if case.chance(0.25) {
        term["namespaces"] = json!(case.few(&[case.name("main"), case.name("other")]));
    }
    match case.between(0, 9) {
        // With a key that all nodes have, this would reach the pods of other cases.
        0 | 1 if key != HOSTNAME => term["namespaceSelector"] = json!({}),
        2 => term["namespaceSelector"] = json!({"matchLabels": {case.key("team"): case.pick(&["main", "other"])}}),
        3 => term["namespaceSelector"] = json!({"matchExpressions": [{"key": case.key("team"), "operator": "Exists"}]}),
        _ => {}
    }
    term
}

fn add_selector(case: &mut Case, term: &mut Value, key_lists: &[&str]) {
    let values = case.few(&["web", "db"]);
    let on_app = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    term["labelSelector"] = match case.between(0, 15) {
        0 => return,
        1 => json!({}),
        2 => on_app("DoesNotExist", &[]),
        3..=5 => on_app("Exists", &[]),
        6 | 7 => on_app("NotIn", &values),
        8..=10 => on_app("In", &values),
        _ => json!({"matchLabels": {"app": values[0]}}),
    };
    if case.chance(0.3) {
        term[case.pick(key_lists)] = json!(["version"]);
    }
}
