//! Reaching the cluster as kubectl would, and finding the controller in it.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Args;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use tallyard_crds::{
    keys::LEASE,
    lease::{self, FindError},
};
use tallyard_scheduler::Time;

/// The flags of kubectl that choose a cluster.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    pub namespace: Option<String>,
    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as; repeat it for more
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Where the controller runs [default: tallyard-system, or else wherever its Lease is]
    #[arg(long, global = true, value_name = "NAME", env = "TALLYARD_NAMESPACE", value_parser = object_name)]
    controller_namespace: Option<String>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub address: String,
    /// The flags that chose this cluster, quoted for a shell, each with a space before it.
    pub flags: String,
    pub controller_namespace: Option<String>,
}

/// What the controller's Lease says.
#[derive(Clone, PartialEq)]
pub struct Controller {
    pub namespace: String,
    pub holder: Option<String>,
    pub renewed: Option<Timestamp>,
    /// Whether the Lease is held and, by this machine's clock, has not run out.
    pub is_running: bool,
}

impl Connection {
    pub async fn open(self) -> Result<Cluster> {
        let chosen = [
            ("kubeconfig", self.kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("context", self.context.clone()),
        ];
        let quoted =
            |(flag, value): (&str, Option<String>)| Some(format!(" --{flag} '{}'", value?.replace('\'', r"'\''")));
        let flags = chosen.into_iter().filter_map(quoted).collect();
        let options = KubeConfigOptions { context: self.context, ..Default::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("--kubeconfig {}", path.display()))?;
                Config::from_custom_kubeconfig(file, &options).await?
            }
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await.context("found no cluster; set KUBECONFIG, or pass --kubeconfig")?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(tallyard_feed::PATIENCE);
        if self.as_user.is_some() || !self.as_group.is_empty() {
            (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (self.as_user, Some(self.as_group));
        }
        Ok(Cluster {
            namespace: self.namespace.unwrap_or_else(|| config.default_namespace.clone()),
            address: config.cluster_url.to_string().trim_end_matches('/').to_owned(),
            client: Client::try_from(config)?,
            flags,
            controller_namespace: self.controller_namespace,
        })
    }
}

impl Cluster {
    /// None if there is no Lease, as before the controller's first start.
    pub async fn controller(&self) -> Result<Option<Controller>> {
        let lease = match &self.controller_namespace {
            Some(namespace) => Api::<Lease>::namespaced(self.client.clone(), namespace).get_opt(LEASE).await?,
            None => match lease::find(&self.client).await {
                Err(several @ FindError::Several(_)) => bail!("{several}; choose one with --controller-namespace"),
                Err(FindError::Api(error)) => return Err(error.into()),
                Ok(lease) => lease,
            },
        };
        Ok(lease.map(Controller::of))
    }

    /// One that the user has named is taken on trust, so that the brake can be set before the controller starts.
    pub async fn controller_namespace(&self) -> Result<String> {
        if let Some(namespace) = &self.controller_namespace {
            return Ok(namespace.clone());
        }
        let hint = "cannot find the controller's Lease; name its namespace with --controller-namespace";
        Ok(self.controller().await.context(hint)?.context(hint)?.namespace)
    }
}

impl Controller {
    fn of(lease: Lease) -> Self {
        Self {
            namespace: lease.namespace().unwrap_or_default(),
            is_running: lease::is_live(&lease),
            holder: lease::holder(&lease).map(String::from),
            renewed: lease::renewed(&lease),
        }
    }
}

pub fn now() -> Time {
    Time(Timestamp::now().as_millisecond().unsigned_abs())
}

/// A name goes into URLs and selectors, so anything that no object could be called is refused first.
pub fn object_name(text: &str) -> Result<String, String> {
    let is_edge = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_name = text.chars().all(|letter| is_edge(letter) || "-.".contains(letter))
        && text.starts_with(is_edge)
        && text.ends_with(is_edge);
    let rule = "a name has lower-case letters, digits, '-' and '.', and starts and ends with a letter or digit";
    if is_name { Ok(text.into()) } else { Err(rule.into()) }
}

/// An error and its causes, with the API server's refusals in its own words.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        let text = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => {
                parts.push(status.message.clone());
                break;
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => "cannot reach the API server".into(),
            _ => cause.to_string(),
        };
        // Many errors repeat their cause in their own text.
        if !parts.last().is_some_and(|last| last.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}
