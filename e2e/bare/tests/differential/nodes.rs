//! Features that depend on a node's own taints and labels, and gates, which rule out every node.

use serde_json::{Value, json};

use crate::case::{Case, LIFTED_GATE, push};

const TAINT_KEYS: [&str; 2] = ["dedicated", "spot"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];

pub fn taints(case: &mut Case) {
    case.edit_nodes(0.6, |case, node| {
        for key in case.few(&TAINT_KEYS) {
            let taint = json!({"key": key, "value": case.pick(&["", "batch"]), "effect": case.pick(&EFFECTS)});
            push(&mut node["spec"]["taints"], taint);
        }
    });
    for _ in 0..case.between(0, 3) {
        let key = case.pick(&TAINT_KEYS);
        let mut toleration = match case.between(0, 7) {
            0 => json!({"operator": "Exists"}),
            1..=3 => json!({"key": key, "operator": "Exists"}),
            _ => json!({"key": key, "operator": case.pick(&["Equal", ""]), "value": case.pick(&["", "batch"])}),
        };
        if case.chance(0.6) {
            toleration["effect"] = json!(case.pick(&EFFECTS));
        }
        if toleration["effect"] == "NoExecute" && case.chance(0.5) {
            toleration["tolerationSeconds"] = json!(60);
        }
        push(&mut case.pod["spec"]["tolerations"], toleration);
    }
}

pub fn cordons(case: &mut Case) {
    case.edit_nodes(0.4, |_, node| node["spec"]["unschedulable"] = json!(true));
    if case.chance(0.4) {
        let effect = case.pick(&["", "NoSchedule", "NoExecute"]);
        let toleration = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect});
        push(&mut case.pod["spec"]["tolerations"], toleration);
    }
}

pub fn selector(case: &mut Case) {
    let labels = [("disk".into(), "ssd"), ("disk".into(), ""), (case.key("zone"), "a"), (case.key("rack"), "1")];
    for (key, value) in case.few(&labels) {
        case.pod["spec"]["nodeSelector"][key] = json!(value);
    }
}

pub fn affinity(case: &mut Case) {
    let terms = case.several(|case| match case.between(0, 9) {
        0 => json!({}),
        1 => json!({"matchFields": [name_field(case)]}),
        2 => json!({"matchFields": [name_field(case)], "matchExpressions": [expression(case)]}),
        _ => label_term(case),
    });
    let mut affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    if case.chance(0.3) {
        let preference = json!({"weight": 100, "preference": label_term(case)});
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = json!([preference]);
    }
    case.pod["spec"]["affinity"]["nodeAffinity"] = affinity;
}

pub fn gates(case: &mut Case) {
    let name = case.pick(&["probe.test/kept", LIFTED_GATE]);
    case.pod["spec"]["schedulingGates"] = json!([{"name": name}]);
}

pub fn label_term(case: &mut Case) -> Value {
    json!({"matchExpressions": case.several(expression)})
}

fn name_field(case: &mut Case) -> Value {
    json!({"key": "metadata.name", "operator": case.pick(&["In", "NotIn"]), "values": [case.any_node_name()]})
}

fn expression(case: &mut Case) -> Value {
    let (key, values) = case.pick(&[("disk".into(), ["ssd", "hdd", ""]), (case.key("zone"), ["a", "b", "c"])]);
    match case.pick(&["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
        operator @ ("In" | "NotIn") => json!({"key": key, "operator": operator, "values": case.few(&values)}),
        operator @ ("Gt" | "Lt") => {
            json!({"key": "generation", "operator": operator, "values": [case.pick(&["1", "2", "3"])]})
        }
        operator => json!({"key": key, "operator": operator}),
    }
}
