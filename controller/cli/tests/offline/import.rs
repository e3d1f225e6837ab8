//! `import`. Shares are read back from the real scheduler, on a cluster of 1000 cores and 1000 GiB.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};
use tallyard_crds::queue::Queue;
use tallyard_reconciler::{Names, queue_spec};
use tallyard_scheduler::{NodeSpec, Resource, Scheduler, Settings, Time};

use crate::{Printed, plugin, savings};

const PREFIX: &str = "yarn.scheduler.capacity.";
const XML: &str = include_str!("../fixtures/capacity-scheduler.xml");
const GIBIBYTE: u128 = 1 << 30;

fn import(flags: &str, bytes: impl AsRef<[u8]>) -> Printed {
    plugin(&format!("import file {flags}"), &[("file", bytes.as_ref())])
}

/// Takes keys without their prefix, with spaces between the properties.
fn text(properties: &str) -> String {
    properties.split_whitespace().map(|property| format!("{PREFIX}{property}\n")).collect()
}

fn queues(printed: &Printed) -> Vec<Queue> {
    assert!(printed.succeeded, "{}", printed.stderr);
    serde_saphyr::from_multiple(&printed.stdout).unwrap()
}

fn spec(printed: &Printed, name: &str) -> Value {
    json!(queues(printed).iter().find(|queue| queue.metadata.name.as_deref() == Some(name)).unwrap().spec)
}

/// By path: the GiB that each queue is guaranteed and may reach. A fifth of the cluster is the partition `gpu`.
fn shares(printed: &Printed) -> String {
    let (mut scheduler, mut names) = (Scheduler::new(Settings::default()), Names::default());
    for (partition, size) in [("default", 800), ("gpu", 200)] {
        let capacity = [(Resource::CPU, size * 1000), (Resource::MEMORY, size * GIBIBYTE)].into_iter().collect();
        let labels = [("pool".into(), partition.into())].into_iter().collect();
        scheduler.set_node(&partition.into(), Some(NodeSpec { capacity, labels, ..NodeSpec::default() }));
    }
    for queue in queues(printed) {
        scheduler.set_queue(&queue.metadata.name.unwrap().into(), Some(queue_spec(&mut names, &queue.spec).unwrap()));
    }
    scheduler.schedule(Time(0), 1);
    let shares = scheduler.ledger().queues().map(|(_, queue)| {
        assert_eq!((queue.fault, &queue.scaled_down[..]), (None, &[][..]), "{}", queue.path);
        let max = queue.cap(Resource::MEMORY).map_or(queue.capacity.get(Resource::MEMORY), |cap| cap.amount);
        let [guaranteed, max] = [queue.guaranteed.get(Resource::MEMORY), max].map(|bytes| (bytes + GIBIBYTE / 2) >> 30);
        format!("{}={guaranteed}..{max}", queue.path)
    });
    shares.sorted().join(" ")
}

#[test]
fn percentages_multiply_down_the_tree() {
    assert_eq!(
        shares(&import("", XML)),
        "default=100..250 reports=300..1000 research/model-training=525..800 research/notebooks=75..400 \
         research=600..800"
    );
}

#[test]
fn every_mode_of_capacity_gives_yarns_shares() {
    let size = "--cluster-size cpu=1000,memory=1000Gi";
    for (flags, [a, b, c], expected) in [
        ("", ["1w", "1w", "1.0W"], "a=333..1000 b=333..1000 c=333..1000"),
        ("", ["70.005", "30", "0"], "a=700..1000 b=300..1000 c=0..1000"),
        ("", ["40", "2w", "1w"], "a=400..1000 b=400..1000 c=200..1000"),
        ("", ["[memory=102400,vcores=1]", "[memory=5Gi]", "[memory-mb=100G]"], "a=100..1000 b=5..1000 c=93..1000"),
        (size, ["[memory=200Gi,vcores=2]", "[memory=25%,vcores=1w]", "3w"], "a=200..1000 b=200..1000 c=600..1000"),
    ] {
        let file = text(&format!("root.queues=a,b,c root.a.capacity={a} root.b.capacity={b} root.c.capacity={c}"));
        assert_eq!(shares(&import(flags, file)), expected);
    }
}

#[test]
fn what_absolute_siblings_leave_is_known_below_an_absolute_parent() {
    let file = "root.queues=a root.a.capacity=[memory=100Gi] root.a.maximum-capacity=[memory=400Gi] \
        root.a.queues=b,c,d root.a.b.capacity=[memory=60Gi] root.a.c.capacity=25 root.a.d.capacity=1w \
        root.a.d.maximum-capacity=50";
    assert_eq!(shares(&import("", text(file))), "a/b=60..400 a/c=10..400 a/d=30..200 a=100..400");
}

#[test]
fn mixed_siblings_at_the_top_ask_for_the_clusters_size() {
    let printed =
        import("", text("root.queues=a,b,c root.a.capacity=[memory=9Gi] root.b.capacity=75 root.c.capacity=1w"));
    printed.assert_says("pass --cluster-size");
    assert_eq!(shares(&printed), "a=9..1000 b=0..1000 c=0..1000");
    assert_eq!(["a", "b", "c"].map(|name| spec(&printed, name)["weight"].clone()), [0.0, 75.0, 25.0]);
}

#[test]
fn spare_room_is_weighted_as_the_guarantees_are() {
    for [a, b] in [["25", "75"], ["1w", "3w"], ["[memory=1Gi,vcores=9]", "[memory=3Gi,vcores=1]"]] {
        let printed = import("", text(&format!("root.queues=a,b,c root.a.capacity={a} root.b.capacity={b}")));
        assert_eq!(["a", "b", "c"].map(|name| spec(&printed, name)["weight"].clone()), [25.0, 75.0, 0.0]);
    }
}

#[test]
fn each_partition_gets_a_tree_on_request() {
    let file = text(
        "root.queues=a,b,c root.a.capacity=50 root.b.capacity=25 root.c.capacity=25 root.c.accessible-node-labels= \
         root.a.accessible-node-labels.gpu.capacity=10 root.a.accessible-node-labels.gpu.maximum-capacity=50 \
         root.b.accessible-node-labels.gpu.capacity=90",
    );
    import("", &file).assert_says("dropped accessible-node-labels.gpu.capacity (root.a, root.b)");
    let shares = shares(&import("--partition-label pool", &file));
    assert_eq!(shares, "a-gpu=20..100 a=400..800 b-gpu=180..200 b=200..800 c=200..800");
}

#[test]
fn every_format_reads_the_same_however_it_was_saved() {
    let lines = text("root.queues=a,b root.a.capacity=12.5 root.b.capacity=87.5");
    let map: BTreeMap<_, _> = lines.lines().filter_map(|line| line.split_once('=')).collect();
    let pairs = |key: &str| map.iter().map(|(name, value)| json!({key: name, "value": value})).collect_vec();
    let elements =
        map.iter().map(|(name, value)| format!("<property><name>{name}\n</name><value>{value}</value></property>"));
    let attributes = map.iter().map(|(name, value)| format!("<property name='{name}' value='{value}'/>\n"));
    for file in [
        format!("# a comment\n  {}", lines.replace('=', " = ")),
        format!("<configuration>{}</configuration>", { elements }.join("\n")),
        format!("<configuration>{}</configuration>", { attributes }.join("")),
        format!("{:#}", json!({"property": pairs("name")})),
        format!("{:#}", json!({"properties": pairs("key")})),
        format!("{:#}", json!({"items": [{"type": "capacity-scheduler", "properties": map}]})),
        format!("{:#}", json!([{"Classification": "capacity-scheduler", "Properties": map}])),
    ] {
        for saved in savings(&file) {
            assert_eq!(shares(&import("", saved)), "a=125..1000 b=875..1000", "{file}");
        }
    }
}

#[test]
fn names_become_valid_and_stay_distinct() {
    let long = "x".repeat(70);
    let file =
        format!("root.queues=A_b,a-b,a,A,é,ü,{long}1,{long}2,default root.a.queues=b,default,Only root.A.queues=b");
    let printed = import("", text(&file));
    let names = queues(&printed).into_iter().map(|queue| queue.metadata.name.unwrap()).join(" ");
    let (whole, cut) = (&long[..63], &long[..61]);
    assert_eq!(names, format!("a-b-3 a-b a a-b-4 a-default only a-2 a-b-2 queue queue-2 {whole} {cut}-2 default"));
    printed.assert_says("root.a.Only to only");
}

#[test]
fn limits_ordering_and_states_carry_over() {
    let file = text(
        "root.queues=a,b root.a.queues=c,d root.a.disable_preemption=TRUE root.a.d.disable_preemption=false \
         root.a.max-parallel-apps=7 root.a.user-settings.first.last.weight=1.5 root.a.c.ordering-policy=FAIR \
         root.a.c.minimum-user-limit-percent=25 root.a.c.user-limit-factor=2 root.a.c.maximum-am-resource-percent=0.35 \
         root.b.state=stopped root.b.user-limit-factor=-1",
    ) + "yarn.resourcemanager.scheduler.monitor.enable=true\nyarn.scheduler.minimum-allocation-mb=512";
    let printed = import("--user-label example.com/user", &file);
    let limit = json!({
        "minimumPercent": 25.0, "factor": 2.0, "label": "example.com/user", "weights": {"first.last": 1.5},
        "step": {"memory": "512Mi"},
    });
    for (name, field, expected) in [
        ("a", "/maxRunningApplications", json!(7)),
        ("a", "/preemptible", json!(true)),
        ("c", "/preemptible", json!(false)),
        ("d", "/preemptible", json!(true)),
        ("c", "/ordering", json!("Fair")),
        ("c", "/userLimit", limit),
        ("d", "/userLimit/factor", json!(1.0)),
        ("b", "/userLimit", Value::Null),
        ("c", "/maxDriverPercent", json!(35.0)),
        ("d", "/maxDriverPercent", json!(10.0)),
        ("b", "/state", json!("Stopped")),
    ] {
        assert_eq!(spec(&printed, name).pointer(field).unwrap_or(&Value::Null), &expected, "{name}{field}");
    }
    assert_eq!(spec(&import("--no-user-limits", &file), "c")["userLimit"], Value::Null);
}

#[test]
fn nothing_is_preemptible_unless_yarn_preempted_or_the_flag_says_so() {
    assert_eq!(spec(&import("", XML), "reports")["preemptible"], false);
    assert_eq!(spec(&import("--preemption", XML), "reports")["preemptible"], true);
}

#[test]
fn whatever_is_dropped_or_changed_is_reported() {
    let file = text(
        "root.queues=a,b root.a.capacity=1 root.a.capacity=90 root.b.capacity=30 root.acl_submit_applications= \
         root.a.acl_submit_applications=* root.a.Maximum-Capacity=5 root.gone.maximum-applications=5 \
         queue-mappings=u:x:a root.b.maximum-capacity=[fpga=1] root.ordering-policy=priority-utilization",
    );
    let printed = import("", file + "yarn.log.server.url=none").success();
    for words in [
        "root.a.capacity (file: line 2): it is set twice",
        "add up to 120%",
        "dropped acl_submit_applications (root): anyone",
        "dropped root.a.Maximum-Capacity (file: line 7)",
        "dropped root.gone.maximum-applications (file: line 8)",
        "dropped queue-mappings: label each namespace",
        "dropped fpga in maximum-capacity (root.b)",
        "dropped ordering-policy (root)",
        "yarn.log.server.url",
        "a user is now a namespace",
    ] {
        printed.assert_says(words);
    }
}

#[test]
fn bad_input_gets_its_line_and_its_cause() {
    let capacity = |value: &str| text(&format!("root.queues=a root.a.capacity={value}"));
    let version = json!({"properties": {format!("{PREFIX}root.queues"): "a"}});
    let deep = (0..20).map(|depth| format!("root{}.queues=q ", ".q".repeat(depth))).join("");
    for (file, words) in [
        (capacity("12,5"), "line 2: yarn.scheduler.capacity.root.a.capacity is \"12,5\": not a capacity"),
        (capacity("NaN"), "not a capacity"),
        (capacity("101"), "from 0 to 100"),
        (capacity("${share}"), "variables are not expanded"),
        (capacity("[memory=4Qi]"), "is not a unit"),
        (capacity("[memory=4"), "] is missing"),
        (text("root.queues=a root.a.state=paused"), "line 2"),
        (text("root.queues=a;b"), "commas between them"),
        (text("ROOT.QUEUES=a"), "line 1: yarn.scheduler.capacity.ROOT.QUEUES must be spelt"),
        (text(&deep), "at most 16 levels"),
        ("a=b".into(), "no queues were found"),
        ("a=b\nwords".into(), "line 2 is not key=value"),
        (" \n".into(), "it is empty"),
        ("<allocations/>".into(), "FairScheduler"),
        ("<configuration>\n<property>".into(), "not well-formed XML"),
        ("{\n\"a\": }".into(), "line 2"),
        (json!({"items": [version, version]}).to_string(), "2 versions"),
        ("\n<!DOCTYPE c [<!ENTITY e SYSTEM 'file'>]><configuration>&e;</configuration>".into(), "line 2: entities"),
    ] {
        import("", file).assert_fails(words);
    }
    import("", b"a=b\n# caf\xe9").assert_fails("line 2 is not UTF-8");
}
