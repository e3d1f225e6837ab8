//! Each case is a cluster whose statuses the real reconciler has written.

use serde_json::{Value, json};
use tallyard_reconciler::{
    Reconciler, Settings,
    api::{Action, Event, Kind, Outcome},
};
use tallyard_scheduler::Time;

use super::*;
use crate::fixtures::{Fixture, pod, queue, snapshot, with};

const NOW: Time = Time(70_000);

fn node(name: &str, memory: &str) -> Fixture {
    (Kind::Node, json!({"metadata": {"name": name}, "status": {"allocatable": {"memory": memory, "pods": "110"}}}))
}

fn running(name: &str, queue: &str, memory: &str, node: &str) -> Fixture {
    let status = json!({"phase": "Running", "startTime": "1970-01-01T00:01:00Z"});
    with(with(pod(name, queue, memory), "spec.nodeName", json!(node)), "status", status)
}

fn of_others(pod: Fixture) -> Fixture {
    with(pod, "metadata.namespace", json!("others"))
}

/// Adds what a controller publishes. Three run in a row, each from what the last wrote. None may place a pod.
fn published(mut objects: Vec<Fixture>) -> Vec<Fixture> {
    objects.push((Kind::Namespace, json!({"metadata": {"name": "team"}})));
    for now in [1, 2, 3].map(|_| Time(NOW.0 - 5000)) {
        let mut reconciler = Reconciler::new(Settings { creates_default_queue: false, ..Settings::default() });
        snapshot(objects.clone()).all().for_each(|object| reconciler.handle_event(Event::Seen(object.clone()), now));
        for kind in Kind::ALL.iter().copied() {
            reconciler.handle_event(Event::ListEnded(kind, Default::default()), now);
        }
        reconciler.lead(0);
        for now in (0..=50).map(|step| Time(now.0 + 100 * step)) {
            reconciler.advance(now);
            // It never sees its writes, so it would repeat them without end.
            for _ in 0..20 {
                let Some(write) = reconciler.poll_write(now) else { break };
                reconciler.handle_outcome(write.id, Outcome::Done(None), now);
                let is_target =
                    |one: &Fixture| one.0 == write.target.kind && one.1["metadata"]["name"] == *write.target.name;
                match (write.action, objects.iter().position(is_target)) {
                    (Action::Create, None) => objects.push((write.target.kind, write.body)),
                    (Action::ReplaceStatus | Action::PatchStatus, Some(at)) => {
                        objects[at].1["status"] = write.body["status"].clone()
                    }
                    (Action::Bind | Action::Evict, _) => panic!("{write:?}"),
                    _ => {}
                }
            }
        }
    }
    objects
}

fn ask(snapshot: &Snapshot, name: &str) -> (Value, String) {
    let explanation = explain(snapshot, "team", &name.parse().unwrap(), Some(true), NOW).unwrap();
    let text = anstream::adapter::strip_str(&sections::text(&explanation)).to_string();
    println!("{text}\n");
    (json!(explanation), text)
}

fn as_tenant(objects: Vec<Fixture>) -> Snapshot {
    let may_read = |(kind, object): &Fixture| {
        [Kind::Queue, Kind::LedgerNode].contains(kind) || object["metadata"]["namespace"] == "team"
    };
    let mut snapshot = snapshot(objects.into_iter().filter(may_read));
    snapshot.forbidden = [(Kind::Pod, Some("team".into())), (Kind::Node, None), (Kind::Namespace, None)].into();
    snapshot
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|one| one[field].clone()).collect()
}

fn full_cluster() -> Vec<Fixture> {
    let deadline = |pod, seconds: u32| with(pod, "spec.activeDeadlineSeconds", json!(seconds));
    published(vec![
        node("one", "8Gi"),
        queue("ml", json!({})),
        deadline(running("mine", "ml", "2Gi", "one"), 600),
        deadline(of_others(running("theirs", "ml", "4Gi", "one")), 100),
        pod("hopeless", "ml", "100Gi"),
        pod("first", "ml", "5Gi"),
        pod("second", "ml", "6Gi"),
        of_others(pod("third", "ml", "7Gi")),
    ])
}

#[test]
fn a_reserving_pod_is_told_its_node_whom_it_waits_for_and_until_when() {
    let (why, text) = ask(&snapshot(full_cluster()), "first");
    assert_eq!(why["reason"], "Unschedulable");
    assert_eq!(why["ahead"], json!([]), "an ask that can never run is ahead of no one");
    assert_eq!(why["reservations"][0]["lacks"], json!({"memory": "3Gi"}));
    assert_eq!(column(&why["waitsFor"], "pod"), json!(["theirs", "mine"]));
    // `theirs` started 10 s ago with a deadline of 100 s and a grace period of 30 s.
    assert_eq!(why["roomWithinSeconds"], why["waitsFor"][0]["endsWithinSeconds"]);
    assert!((120..135).contains(&why["roomWithinSeconds"].as_u64().unwrap()));
    assert!(text.contains("requests of memory=2Gi, if that is enough.\n    Tried: it starts at once, on one."));
    assert!(text.contains("Add a node like one."));
}

#[test]
fn a_later_pod_is_told_who_is_ahead_and_that_one_more_node_is_not_enough() {
    let (why, text) = ask(&snapshot(full_cluster()), "second");
    assert_eq!(column(&why["ahead"], "name"), json!(["pod/first"]));
    assert_eq!(why["reservations"], json!([]));
    assert!(text.contains("Tried: not enough by itself"));
}

#[test]
fn a_tenant_gets_the_totals_of_what_it_may_not_read_and_no_trials() {
    let (why, text) = ask(&as_tenant(full_cluster()), "first");
    assert_eq!(why["reservations"][0]["node"], "one");
    assert_eq!(column(&why["waitsFor"], "pod"), json!(["mine"]));
    assert_eq!((&why["unseenHeld"], &why["unseenPending"]), (&json!({"memory": "4Gi"}), &json!({"memory": "7Gi"})));
    assert_eq!(why["roomWithinSeconds"], Value::Null);
    assert!(text.contains("memory=2Gi") && text.contains("You may not read pods outside namespace team"));
    assert!(!text.contains("Tried") && !text.contains("theirs"));
}

#[test]
fn the_max_that_is_proposed_is_the_binding_one_and_leaves_room_for_those_ahead() {
    let cluster = published(vec![
        node("one", "64Gi"),
        queue("research", json!({"max": {"memory": "10Gi"}})),
        queue("ml", json!({"parent": "research"})),
        running("old", "ml", "8Gi", "one"),
        pod("first", "ml", "3Gi"),
        pod("second", "ml", "4Gi"),
    ]);
    let (why, text) = ask(&snapshot(cluster), "second");
    assert_eq!((&why["reason"], &why["queue"]), (&json!("QueueFull"), &json!("research/ml")));
    assert_eq!(column(&why["waitsFor"], "pod"), json!(["old"]));
    assert!(text.contains(r#"patch tq research --type merge -p '{"spec":{"max":{"memory":"15Gi"}}}'"#));
    assert!(!text.contains("patch tq ml") && text.ends_with("Tried: it starts at once, on one."));
}

#[test]
fn each_kind_of_bar_gets_a_remedy_that_works() {
    let (open, big) = (|| queue("ml", json!({})), || node("one", "8Gi"));
    let late = || pod("late", "ml", "1Gi");
    let taint = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
    let brake = (Kind::Brake, json!({"metadata": {"name": "tallyard-brake"}, "data": {"placement": "Paused"}}));
    let limited = queue("ml", json!({"maxRunningApplications": 1}));
    for (objects, expected) in [
        (vec![big(), queue("ml", json!({"state": "Stopped"})), late()], r#"{"state":"Open"}"#),
        (vec![big(), limited, running("old", "ml", "1Gi", "one"), late()], r#"{"maxRunningApplications":2}"#),
        (vec![big(), queue("ml", json!({"max": {"memory": "64Mi"}})), late()], r#"{"max":{"memory":"1Gi"}}"#),
        (vec![with(big(), "spec.unschedulable", json!(true)), open(), late()], "kubectl uncordon one"),
        (vec![with(big(), "spec.taints", taint), open(), late()], "Tolerate the taint dedicated"),
        (vec![big(), open(), with(late(), "spec.nodeSelector", json!({"disk": "ssd"}))], "nodeSelector (disk=ssd)"),
        (vec![big(), open(), brake, late()], "kubectl tallyard resume"),
    ] {
        let (why, _) = ask(&snapshot(published(objects)), "late");
        let tells = |one: &&Value| {
            format!("{} {}", one["advice"], one["commands"][0].as_str().unwrap_or("")).contains(expected)
        };
        let remedy = why["remedies"].as_array().unwrap().iter().find(tells).expect(expected);
        assert_eq!(remedy["trial"], json!({"result": "Starts", "nodes": ["one"]}), "{expected}");
    }
}

#[test]
fn a_guess_that_would_not_help_is_not_told() {
    let small = with(node("small", "1Gi"), "spec.unschedulable", json!(true));
    let (_, text) = ask(&snapshot(published(vec![small, queue("ml", json!({})), pod("late", "ml", "4Gi")])), "late");
    assert!(!text.contains("uncordon") && text.contains("Add a node that it may use, with memory=4Gi free."));
    assert!(text.contains("No node has more than memory=1Gi."));
}

#[test]
fn a_pod_that_only_a_reservation_keeps_out_is_told_the_deadline_that_lets_it_in() {
    let old = with(running("old", "ml", "6Gi", "one"), "spec.activeDeadlineSeconds", json!(3600));
    let mut cluster = published(vec![node("one", "8Gi"), queue("ml", json!({})), old, pod("large", "ml", "8Gi")]);
    cluster.push(pod("small", "ml", "1Gi"));
    let (_, text) = ask(&snapshot(cluster), "small");
    let advice = text.split_once("If it ends within 58m").unwrap().1;
    assert_eq!(advice.lines().nth(1), Some("    Tried: it starts at once, on one."));
}

#[test]
fn a_gang_is_explained_as_one() {
    let member = |name| {
        let labels = json!({keys::QUEUE: "ml", keys::APPLICATION: "gang", keys::MIN_COUNT: "2"});
        with(pod(name, "ml", "6Gi"), "metadata.labels", labels)
    };
    let cluster =
        vec![node("one", "8Gi"), node("two", "8Gi"), queue("ml", json!({})), running("old", "ml", "4Gi", "one")];
    let (why, text) = ask(&snapshot(published([cluster, vec![member("a"), member("b")]].concat())), "b");
    assert_eq!((&why["together"], &why["ahead"]), (&json!(2), &json!([])));
    assert_eq!(why["reservations"].as_array().unwrap().len(), 2);
    assert!(text.contains("memory=4Gi, if that is enough.\n    Tried: it starts at once, on one, two."));
}

#[test]
fn a_claim_under_a_guarantee_is_told_whom_preemption_will_evict() {
    let cluster = vec![
        node("one", "8Gi"),
        queue("ml", json!({"guaranteed": {"memory": "4Gi"}})),
        queue("spare", json!({})),
        running("borrower", "spare", "8Gi", "one"),
        pod("claimant", "ml", "4Gi"),
    ];
    // Nothing is published, so the reason is worked out too.
    let (why, text) = ask(&snapshot(cluster), "claimant");
    assert_eq!(why["reason"], "Unschedulable");
    assert!(text.contains("evicting team/borrower"));
}

#[test]
fn what_does_not_wait_or_does_not_exist_is_said_plainly() {
    let foreign = with(pod("foreign", "ml", "1Gi"), "spec.schedulerName", json!("default-scheduler"));
    let cluster = snapshot([running("busy", "ml", "1Gi", "one"), foreign, of_others(pod("far", "ml", "1Gi"))]);
    assert_eq!(ask(&cluster, "busy").1, "pod/busy is not waiting: it runs on one.");
    assert!(ask(&cluster, "pod/foreign").1.contains("default-scheduler"));
    let error = explain(&cluster, "team", &"far".parse().unwrap(), None, NOW).err().unwrap();
    assert!(error.to_string().ends_with("try -n others"));
}

#[test]
fn an_ask_that_is_larger_than_a_percentage_max_is_not_told_to_wait() {
    let capped = queue("ml", json!({"max": {"memory": "50%"}}));
    let objects = vec![node("one", "8Gi"), capped, running("old", "ml", "1Gi", "one"), pod("huge", "ml", "100Gi")];
    let (why, text) = ask(&snapshot(published(objects)), "huge");
    assert_eq!((&why["reason"], &why["waitsFor"]), (&json!("Unschedulable"), &json!([])));
    assert!(!text.contains("Wait for"));
}
