//! `run`: makes a ContainerRequest from flags.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use tallyard_crds::{
    API_VERSION, ContainerRequest,
    quantity::{Quantities, Quantity},
    request::{MAX_COUNT, MAX_MIN_COUNT, Phase},
};
use tallyard_feed::Source;
use tallyard_reconciler::api::Kind;

use crate::{
    amounts::{quantity, seconds},
    cluster::{Cluster, Connection, object_name},
    output::{self, Output, Progress},
    snapshot::Mirror,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's name
    #[arg(value_parser = object_name)]
    name: String,
    #[arg(long)]
    image: String,
    /// [default: the namespace's label tallyard.dev/queue, or else `default`]
    #[arg(short, long, value_parser = object_name)]
    queue: Option<String>,
    /// How many containers
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_COUNT)))]
    count: u32,
    /// A gang: none starts until this many can
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_MIN_COUNT)))]
    min_count: Option<u32>,
    /// For each container
    #[arg(long, default_value = "100m", value_parser = |text: &str| quantity("cpu", text))]
    cpu: Quantity,
    /// For each container. It is the limit too
    #[arg(long, default_value = "128Mi", value_parser = |text: &str| quantity("memory", text))]
    memory: Quantity,
    /// Of nvidia.com/gpu, for each container
    #[arg(long, value_name = "COUNT")]
    gpu: Option<u32>,
    /// Any other resource; repeat it for more
    #[arg(long = "resource", value_name = "NAME=QUANTITY", value_parser = resource)]
    resources: Vec<(String, Quantity)>,
    /// Groups requests for ordering and limits
    #[arg(long, value_name = "NAME")]
    application: Option<String>,
    /// An allocation tag; repeat it for more
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Never share a node with a container that has this tag; repeat it for more
    #[arg(long = "avoid-tag", value_name = "TAG")]
    avoid_tags: Vec<String>,
    /// An environment variable; repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    env: Vec<(String, String)>,
    /// Stop a container that runs for longer. With a deadline it may use a node that is reserved for later
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    deadline: Option<u32>,
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    /// What follows `--` replaces the image's entrypoint, instead of being its arguments
    #[arg(long)]
    command: bool,
    /// Create nothing. `client` needs no cluster
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// Wait until every container has ended, and fail if any did
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    #[command(flatten)]
    output: Output,
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRun {
    Client,
    Server,
}

pub async fn run(connection: Connection, arguments: Arguments) -> Result<()> {
    let (mut request, name) = (arguments.request()?, &arguments.name);
    let told = |done: &str| format!("containerrequest.tallyard.dev/{name} {done}");
    if arguments.dry_run == Some(DryRun::Client) {
        connection.namespace.iter().for_each(|namespace| request["metadata"]["namespace"] = json!(namespace));
        return arguments.output.print(&request, |_| told("created (dry run)"));
    }
    let cluster = connection.open().await?;
    let api = Api::<ContainerRequest>::namespaced(cluster.client.clone(), &cluster.namespace);
    let parameters = PostParams { dry_run: arguments.dry_run.is_some(), field_manager: None };
    let mut created =
        api.create(&parameters, &serde_json::from_value(request)?).await.context("cannot create the request")?;
    created.metadata.managed_fields = None;
    arguments
        .output
        .print(&created, |_| told(if parameters.dry_run { "created (server dry run)" } else { "created" }))?;
    if let Some(queue) = &arguments.queue
        && let Ok(None) = Api::<tallyard_crds::Queue>::all(cluster.client.clone()).get_metadata_opt(queue).await
    {
        output::warn(format_args!("there is no queue {queue}, so it waits until there is"));
    }
    if arguments.wait { wait(&cluster, name).await } else { Ok(()) }
}

async fn wait(cluster: &Cluster, name: &str) -> Result<()> {
    let mut mirror = Mirror::open(cluster, [Source::of(Kind::Request).within(&cluster.namespace).named(name)]).await?;
    let mut progress = Progress::default();
    let ended = mirror.until(|snapshot| {
        let Ok(status) = &snapshot.requests().next().context("the request was deleted")?.status.0 else {
            progress.tell_if_slow("waiting for the controller".into());
            return Ok(None);
        };
        let blocker = status.conditions.iter().find(|one| one.status == "False" && one.reason != "Starting");
        if let Some(invalid) = blocker.filter(|blocker| blocker.reason == "InvalidSpec") {
            bail!("{name} cannot run: {}", invalid.message);
        }
        let counts = crate::why::counts(status);
        match status.phase {
            Phase::Succeeded => progress.tell(format!("{name} has ended: {counts}")),
            Phase::Failed => bail!("{name} has failed: {counts}"),
            _ => progress
                .tell(blocker.map_or(counts.clone(), |why| format!("{counts} ({}: {})", why.reason, why.message))),
        }
        Ok((status.phase == Phase::Succeeded).then_some(()))
    });
    ended.await
}

impl Arguments {
    fn request(&self) -> Result<Value> {
        let count = self.count;
        ensure!(self.min_count.is_none_or(|least| least <= count), "--min-count is above --count, which is {count}");
        ensure!(self.deadline != Some(0), "--deadline is at least a second");
        let mut resources =
            Quantities::from([("cpu".into(), self.cpu.clone()), ("memory".into(), self.memory.clone())]);
        resources.extend(self.gpu.map(|count| ("nvidia.com/gpu".into(), Quantity(count.to_string()))));
        resources.extend(self.resources.iter().cloned());
        resources.retain(|name, quantity| quantity.amount(name) != Ok(0));

        let env: Vec<_> = self.env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let meta = json!({"name": self.name});
        let words = if self.command { "command" } else { "args" };
        let container = stated(json!({"name": "main", "image": self.image, words: self.arguments, "env": env}));
        let pod = json!({
            "containers": [container], "activeDeadlineSeconds": self.deadline, "priorityClassName": self.priority_class,
        });
        let spec = stated(json!({
            "queue": self.queue, "application": self.application, "count": count, "minCount": self.min_count,
            "resources": resources, "tags": self.tags, "avoidTags": self.avoid_tags, "template": {"spec": stated(pod)},
        }));
        Ok(json!({"apiVersion": API_VERSION, "kind": "ContainerRequest", "metadata": meta, "spec": spec}))
    }
}

/// Without the fields that no flag has set.
fn stated(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != json!([])));
    object
}

fn pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it is not of the form NAME=VALUE")?;
    Ok((pair.0.into(), pair.1.into()))
}

fn resource(text: &str) -> Result<(String, Quantity), String> {
    pair(text).and_then(|(name, amount)| Ok((name.clone(), quantity(&name, &amount)?)))
}
