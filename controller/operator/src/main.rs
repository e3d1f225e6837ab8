//! The program `tallyard`: the I/O around the reconciler.
//!
//! One thread runs the watches, the reconciler and the writes. A second keeps the Lease and answers probes, so that
//! a busy moment on the first costs neither.

mod cleanup;
mod control;
mod lease;
mod metrics;
mod probes;
mod self_test;
mod watches;
mod writes;

use std::{io::IsTerminal, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use clap::{Parser, Subcommand, ValueEnum};
use tallyard_reconciler::{Reconciler, Settings};
use tallyard_scheduler::Policy;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

/// A batch scheduler for Kubernetes with the semantics of YARN. It runs against the current kubeconfig.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Where the Lease and the brake are [default: where a Lease is already, or else the kubeconfig's namespace]
    #[arg(long, env = "POD_NAMESPACE", global = true)]
    namespace: Option<String>,
    /// This replica's name, in the Lease and in Events
    #[arg(long, env = "POD_NAME", default_value = "tallyard")]
    name: String,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Which node to choose among those that fit
    #[arg(long, value_enum, default_value = "pack", ignore_case = true)]
    placement: Placement,
    /// How long a node may be silent before the pods being deleted there are refunded to their queues
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    node_expiry: Duration,
    /// How long an ask under its queue's guarantee waits before anything is evicted for it
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    preemption_delay: Duration,
    /// Do not create the queue `default` when it is missing
    #[arg(long)]
    no_default_queue: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Placement {
    /// The fullest
    Pack,
    /// The emptiest
    Spread,
}

#[derive(Subcommand)]
enum Command {
    /// Wait until no controller leads, then remove Tallyard's finalizer from every pod
    Cleanup,
    /// Run one container through the installed controller and see its capacity come back
    SelfTest {
        /// An image with `sh` and `sleep`
        #[arg(long)]
        image: String,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        // Reporting that standard error is closed would panic, as when the node shuts down.
        .log_internal_errors(false)
        .with_ansi(std::io::stderr().is_terminal())
        .init();

    let mut config = kube::Config::infer().await.context("found no kubeconfig and no service account")?;
    // A retry inside the client could land long after its deadline, or after leadership has ended.
    config.default_retry = false;
    let client = kube::Client::try_from(config.clone())?;
    let namespace = match &arguments.namespace {
        Some(namespace) => namespace.clone(),
        // With a Lease of its own, it would lead beside an installed controller.
        None => {
            let lease = tallyard_crds::lease::find(&client).await;
            let lease = lease.context("cannot tell where the Lease is; name its namespace with --namespace")?;
            lease.and_then(|lease| lease.metadata.namespace).unwrap_or_else(|| config.default_namespace.clone())
        }
    };
    match &arguments.command {
        Some(Command::Cleanup) => cleanup::run(client, &namespace).await,
        Some(Command::SelfTest { image }) => self_test::run(client, &namespace, image).await,
        None => {
            let shared = Arc::new(probes::Shared::default());
            let lease = start_side_thread(config, &namespace, &arguments, shared.clone())?;
            control::run(client, &namespace, Reconciler::new(arguments.settings()), lease, &shared).await
        }
    }
}

fn start_side_thread(
    config: kube::Config,
    namespace: &str,
    arguments: &Arguments,
    shared: Arc<probes::Shared>,
) -> anyhow::Result<lease::Handle> {
    let listener = arguments
        .listen
        .map(|address| std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}")));
    let listener = listener.transpose()?;
    let (handle, mut elector) = lease::Elector::new(namespace, &arguments.name);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        let ended = runtime.block_on(async {
            tokio::select! {
                ended = elector.run(kube::Client::try_from(config)?) => ended,
                ended = probes::serve(listener, shared) => ended,
            }
        });
        if let Err(error) = ended {
            // At once, and from here: the other thread must not get one more write out. The elector still lives, so
            // that thread does not see it gone and exit first, without the cause.
            tracing::error!("{error:#}");
            std::process::exit(1);
        }
    });
    Ok(handle)
}

impl Arguments {
    fn settings(&self) -> Settings {
        let policy = match self.placement {
            Placement::Pack => Policy::Pack,
            Placement::Spread => Policy::Spread,
        };
        Settings {
            scheduler: tallyard_scheduler::Settings { policy, preemption_delay: self.preemption_delay },
            node_expiry: self.node_expiry,
            creates_default_queue: !self.no_default_queue,
            instance: self.name.clone(),
        }
    }
}
