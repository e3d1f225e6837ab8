//! `simulate`. In the fixture, `distil` reserves the node of `tune`. `score` has a deadline and is let in before it,
//! and `explore` has none and is not.

use serde_json::{Value, json};

use crate::{Printed, plugin, savings};

const NODES: &str = include_str!("../fixtures/nodes.csv");
const JOBS: &str = include_str!("../fixtures/jobs.csv");
const STARTS: [f64; 5] = [0.0, 0.0, 1000.0, 3000.0, 200.5];
const COMMAND: &str = "simulate --nodes nodes.csv --workload jobs.csv";

fn simulate(flags: &str, nodes: impl AsRef<[u8]>, jobs: impl AsRef<[u8]>) -> Printed {
    plugin(&format!("{COMMAND} {flags}"), &[("nodes.csv", nodes.as_ref()), ("jobs.csv", jobs.as_ref())])
}

fn with_queues(nodes: &str, jobs: &str, queues: &str) -> Printed {
    let files = [("nodes.csv", nodes), ("jobs.csv", jobs), ("queues.yaml", queues)];
    plugin(&format!("{COMMAND} --queues queues.yaml -o json"), &files.map(|(name, text)| (name, text.as_bytes())))
}

fn queue(name: &str, spec: &str) -> String {
    format!("---\nkind: Queue\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn report(printed: Printed) -> Value {
    serde_json::from_str(&printed.success().stdout).unwrap()
}

fn starts(printed: Printed) -> Value {
    report(printed)["jobs"].as_array().unwrap().iter().map(|job| job["start_seconds"].clone()).collect()
}

#[test]
fn waits_and_utilisation_are_reported_by_queue_and_size() {
    let text = simulate("", NODES, JOBS).success().stdout;
    let rows: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "5 of 5 jobs started in 75.0 minutes; containers preempted: 0",
        "QUEUE JOBS MEAN WAIT MEDIAN P95 MAX CPU MEMORY NVIDIA.COM/GPU",
        "model-training 3 330s 0s 990s 990s 30.6% 30.6% 61.1%",
        "4 nvidia.com/gpu 2 495s 0s 990s 990s 27.8% 27.8% 55.6%",
    ] {
        assert!(rows.iter().any(|printed| printed == row), "{row:?} is not in:\n{text}");
    }
    let report = report(simulate("-o json", NODES, JOBS));
    assert_eq!((&report["jobs"][2]["name"], &report["jobs"][2]["start_seconds"]), (&json!("distil"), &json!(1000.0)));
}

#[test]
fn the_scheduler_sees_deadlines_and_never_durations() {
    assert_eq!(starts(simulate("-o json", NODES, JOBS)), json!(STARTS));
    let held_back = json!([0.0, 0.0, 1000.0, 3000.0, 3000.0]);
    assert_eq!(starts(simulate("-o json --no-deadlines", NODES, JOBS)), held_back);
    assert_eq!(starts(simulate("-o json", NODES, JOBS.replace("300,600", "300,9000"))), held_back);
}

#[test]
fn a_deadline_stops_a_job() {
    let printed = simulate("-o json", NODES, JOBS.replace("1000,1200", "5000,1200"));
    printed.assert_says("shorter than their duration: 1");
    assert_eq!(report(printed)["jobs"][1]["end_seconds"], 1200.0);
}

#[test]
fn gangs_start_together_and_priority_goes_first() {
    let jobs = "name,submit_seconds,duration_seconds,count,min_count,priority,nvidia.com/gpu\n\
                first,0,100,1,,,4\ngang,1,100,2,2,,4\nlast,2,100,1,,,4\nurgent,0,50,1,,9,4\n";
    assert_eq!(starts(simulate("-o json", NODES, jobs)), json!([0.0, 100.0, 200.0, 0.0]));
}

#[test]
fn a_victim_of_preemption_uses_its_grace_and_runs_again() {
    let jobs =
        "name,queue,submit_seconds,duration_seconds,count,nvidia.com/gpu\nlong,default,0,1000,2,4\nowed,a,10,100,1,4";
    let report = report(with_queues(NODES, jobs, &queue("a", "guaranteed: {'*': 50%}")));
    assert_eq!((&report["preemptions"], &report["jobs"][1]["start_seconds"]), (&json!(1), &json!(70.0)));
    assert_eq!(report["jobs"][0]["end_seconds"], 1170.0);
}

#[test]
fn imported_queues_limit_a_replay() {
    let file = [("file", &include_bytes!("../fixtures/capacity-scheduler.xml")[..])];
    for command in ["import file", "import file -o json"] {
        let queues = plugin(command, &file).success().stdout;
        // Research may reach 6 of the 8 GPUs.
        assert_eq!(report(with_queues(NODES, JOBS, &queues))["jobs"][2]["start_seconds"], 3000.0);
    }
}

#[test]
fn what_can_never_start_is_reported_and_blocks_no_one() {
    let nodes = "name,labels,cpu\nlarge,,8\nsmall,pool=small,2\n";
    let jobs =
        "name,queue,submit_seconds,duration_seconds,cpu\nhuge,,0,5,9\nfenced,a,0,5,4\nlate,b,0,5,1\nfine,a,9,5,2";
    let printed =
        with_queues(nodes, jobs, &(queue("a", "nodeSelector: {pool: small}") + &queue("b", "state: Stopped")));
    printed.assert_says("huge, fenced never started in full: no node");
    printed.assert_says("late never started in full: its queue is stopped");
    assert_eq!(starts(printed), json!([null, null, null, 9.0]));
}

#[test]
fn the_chart_is_svg_in_which_names_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("chart.svg");
    simulate(&format!("--chart {}", path.display()), NODES, JOBS.replace("reports", "<b>&")).success();
    let svg = std::fs::read_to_string(path).unwrap();
    let chart = roxmltree::Document::parse(&svg).unwrap();
    assert!(chart.descendants().any(|node| node.text().is_some_and(|text| text.trim() == "<b>&")));
    assert_eq!(chart.descendants().filter(|node| node.tag_name().name() == "polygon").count(), 2 * 3);
}

#[test]
fn tables_read_the_same_however_they_were_saved() {
    let forms: [fn(&str) -> String; 8] = [
        |text| text.replace('\n', ",remark\n"),
        |text| text.replace("\ntune", "\n#2"),
        |text| text.replace(',', ";"),
        |text| text.replace(',', "\t"),
        |text| text.replace(',', " , ").replace('\n', ",,\n,,,\n"),
        |text| text.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        |text| format!("# exported; do not edit\n\n{text}"),
        |text| text.split_once('\n').map(|(top, rest)| top.to_uppercase().replace('_', " ") + "\n" + rest).unwrap(),
    ];
    let saved = |text| savings(text).into_iter().chain(forms.map(|form| form(text).into_bytes()));
    for (nodes, jobs) in saved(NODES).zip(saved(JOBS)) {
        assert_eq!(starts(simulate("-o json", nodes, &jobs)), json!(STARTS), "{}", String::from_utf8_lossy(&jobs));
    }
}

#[test]
fn a_bad_table_gets_its_line_and_its_cause() {
    for (jobs, words) in [
        (format!("Jobs of May\n{JOBS}"), "jobs.csv: line 1: the header has no column name"),
        (JOBS.replace("nvidia.com/gpu", "gpus"), "line 2: the column \"gpus\" is neither a resource"),
        (JOBS.replace("memory", "CPU"), "the column cpu is there twice"),
        (JOBS.replace("\ntune", "\n\n\npretrain"), "line 5: \"pretrain\" is the name on line 2 too"),
        (JOBS.replace("200.5", "-1"), "line 6: submit_seconds is \"-1\": expected a number of seconds"),
        (JOBS.replace("200.5", "200,5"), "line 6: \"1\" is in column 10"),
        (JOBS.replace(',', ";").replace("200.5", "200,5"), "line 6: submit_seconds is \"200,5\""),
        (JOBS.replace(',', ";").replace("3000", "3.000"), "line 2: duration_seconds is \"3.000\": the point could"),
        (JOBS.replace(",4Gi,1", ""), "line 6: it has 7 cells"),
        (JOBS.replace(",8Gi", ",8"), "line 5: memory is \"8\": that is 8 bytes"),
        (JOBS.replace(",8Gi", ",8GB"), "line 5: memory is \"8GB\""),
        (JOBS.replace("2500m", "2500M"), "line 5: cpu is \"2500M\": M means millions"),
        (JOBS.replace("600,2", "600,0"), "line 6: count is not from 1"),
        (format!("{JOBS}Total,,310,7800,,6,43,172Gi,12"), "line 7: it looks like a row of totals"),
        (JOBS.lines().take(1).collect(), "no rows"),
        (String::new(), "it is empty"),
    ] {
        simulate("", NODES, jobs).assert_fails(words);
    }
    simulate("", NODES.replace("west,32", "west,"), JOBS).assert_fails("nodes.csv: line 3: cpu is empty");
}

#[test]
fn bad_queues_get_their_name_and_their_cause() {
    for (queues, words) in [
        (queue("a", ""), "jobs.csv: line 2: the queue \"model-training\" is not in --queues"),
        (queue("a", "guarantee: {cpu: 1}"), "queues.yaml: queue a: a Queue has no field spec.guarantee"),
        (queue("a", "max: {cpu: lots}"), "queue a: spec.max: cpu"),
        (queue("a", "weight: heavy"), "queue a: weight: invalid type"),
        (queue("a", "parent: b"), "its parent \"b\" is not in the file"),
        (queue("a", "").repeat(2), "queue a is there twice"),
        ("kind: Queue\nspec: [".into(), "line 2"),
    ] {
        with_queues(NODES, JOBS, &queues).assert_fails(words);
    }
}
