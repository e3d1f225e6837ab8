//! Times each verb of `kubectl-tallyard`, from `PATH`, on a full cluster with work waiting.

use std::{io::BufRead, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use tallyard_bare::{ControlPlane, PATIENCE, User, objects};
use tallyard_crds::keys;

const RUNS: usize = 3;
const LEAVES: [&str; 4] = ["vision", "language", "etl", "reports"];
const VERBS: [&str; 13] = [
    "queues",
    "nodes",
    "why -A",
    "why train",
    "check",
    "run more --image busybox --dry-run=server",
    "resize pod/work-0 --memory 100Gi --wait=false",
    "drain node-0000 --wait=false",
    "drain node-0000 --undo",
    "pause",
    "resume",
    "cleanup -A --dry-run",
    "__complete drain node-",
];

#[derive(Parser)]
struct Arguments {
    /// Each runs two pods
    nodes: usize,
    /// Keep the cluster until Enter is pressed, to look at `ui`
    #[arg(long)]
    stay: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { nodes, stay } = Arguments::parse();
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create_all(LEAVES.map(|name| objects::queue(name, json!({})))).await?;
    api.create_all((0..nodes).map(|number| objects::node(&format!("node-{number:04}"), 32, 256))).await?;
    api.create_all((0..2 * nodes).map(bound_pod)).await?;
    let mut request = objects::request("train", 4, "24", "64Gi");
    request["spec"]["queue"] = json!(LEAVES[0]);
    api.create(&request).await?;

    let mut tallyard = plane.tallyard(&[])?;
    let plugin = |words: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", r#"TIMEFORMAT='%R %U %S'; time kubectl-tallyard "$@" >/dev/null"#, "bash"]);
        bash.args(words.split(' ')).env("KUBECONFIG", plane.kubeconfig(User::Admin)).output()
    };
    // The controller first has to write a tnode for every node.
    let start = Instant::now();
    while !plugin("check")?.status.success() {
        tallyard.check()?;
        ensure!(start.elapsed() < 10 * PATIENCE, "the status never came to agree with the pods");
    }
    println!("| Verb | Seconds | CPU seconds |\n|---|---|---|");
    for verb in VERBS {
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let output = plugin(verb)?;
            let told = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{verb}: {told}");
            let times = told.lines().last().context("bash gave no time")?.split(' ').map(str::parse);
            let times: Vec<f64> = times.collect::<Result<_, _>>()?;
            runs.push((times[0], times[1] + times[2]));
        }
        runs.sort_by(|one, other| one.0.total_cmp(&other.0));
        println!("| `{verb}` | {:.2} | {:.2} |", runs[RUNS / 2].0, runs[RUNS / 2].1);
    }
    if stay {
        println!("export KUBECONFIG={}", plane.kubeconfig(User::Admin).display());
        std::io::stdin().lock().lines().next();
    }
    Ok(())
}

fn bound_pod(number: usize) -> Value {
    let mut pod = objects::pod(&format!("work-{number}"), &(5 + number * 7 % 11).to_string(), "96Gi");
    pod["metadata"]["labels"] = json!({keys::QUEUE: LEAVES[number % LEAVES.len()]});
    pod["spec"]["nodeName"] = json!(format!("node-{:04}", number / 2));
    pod
}
