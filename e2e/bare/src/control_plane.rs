//! etcd and kube-apiserver, in a temporary directory.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Process, free_port, objects, wait_for};

pub struct ControlPlane {
    api: Api,
    // Fields drop in order: the servers go before their files.
    api_server: Process,
    etcd: Process,
    directory: TempDir,
}

/// The stored objects of a control plane that has stopped.
pub struct Snapshot(TempDir);

/// Each may do anything. They differ so that the audit log tells who wrote what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum User {
    Admin,
    Kubelet,
    Tallyard,
    KubeScheduler,
    ControllerManager,
}

impl User {
    const PROGRAMS: [Self; 3] = [Self::Tallyard, Self::KubeScheduler, Self::ControllerManager];

    fn name(self) -> String {
        if self == Self::Kubelet { "system:node:any".into() } else { format!("{self:?}") }
    }
}

impl ControlPlane {
    /// An empty cluster with Tallyard's kinds and namespace.
    pub async fn start() -> Result<Self> {
        let plane = Self::start_in(private_directory()?).await?;
        plane.api.create(&objects::namespace(Self::NAMESPACE)).await?;
        for manifest in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../crds/manifests"))? {
            let definition: Value = serde_saphyr::from_str(&fs::read_to_string(manifest?.path())?)?;
            plane.api.create(&definition).await?;
            wait_for("a CustomResourceDefinition to be established", async || {
                let stored = plane.api.get(&definition).await?;
                Ok(objects::condition(&stored, "Established").is_some_and(|condition| condition["status"] == "True"))
            })
            .await?;
        }
        Ok(plane)
    }

    /// A new cluster with a copy of the snapshot's objects. That is much quicker than creating them again.
    pub async fn restore(snapshot: &Snapshot) -> Result<Self> {
        let directory = private_directory()?;
        let copy = Command::new("cp").arg("-a").arg(snapshot.0.path().join("etcd")).arg(directory.path()).status()?;
        ensure!(copy.success(), "cannot copy etcd's data to {}", directory.path().display());
        Self::start_in(directory).await
    }

    /// Stops the servers and keeps their data.
    pub async fn into_snapshot(self) -> Result<Snapshot> {
        drop(self.api_server);
        self.etcd.terminate().await?;
        Ok(Snapshot(self.directory))
    }

    /// Acts as [`User::Admin`].
    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn api_as(&self, user: User) -> Result<Api> {
        connect(&self.kubeconfig(user))
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        kubeconfig_path(self.directory(), user)
    }

    /// One line of JSON for each write, other than to a Lease, by a scheduler or a controller.
    pub fn audit_log(&self) -> PathBuf {
        self.directory().join("audit.log")
    }

    pub fn api_server(&self) -> &Process {
        &self.api_server
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    async fn start_in(directory: TempDir) -> Result<Self> {
        let [client_port, peer_port, api_port] = [free_port()?, free_port()?, free_port()?];
        write_credentials(directory.path(), api_port)?;
        let mut etcd = start_etcd(directory.path(), client_port, peer_port)?;
        // The API server backs off for a second if it finds etcd's port closed.
        wait_for("etcd to listen", async || {
            etcd.check()?;
            Ok(tokio::net::TcpStream::connect(("127.0.0.1", client_port)).await.is_ok())
        })
        .await?;
        let mut api_server = start_api_server(directory.path(), client_port, api_port)?;
        let api = connect(&kubeconfig_path(directory.path(), User::Admin))?;
        wait_for("kube-apiserver to be ready", async || {
            etcd.check().and(api_server.check())?;
            Ok(api.text("/readyz").await.is_ok() && api.text("/api/v1/namespaces/default").await.is_ok())
        })
        .await?;
        Ok(Self { api, api_server, etcd, directory })
    }
}

fn private_directory() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("tallyard-bare-").permissions(Permissions::from_mode(0o700)).tempdir()?)
}

fn kubeconfig_path(directory: &Path, user: User) -> PathBuf {
    directory.join(format!("{user:?}.kubeconfig"))
}

fn connect(kubeconfig: &Path) -> Result<Api> {
    let config = Kubeconfig::read_from(kubeconfig)?;
    let mut config = futures::executor::block_on(Config::from_custom_kubeconfig(config, &Default::default()))?;
    config.proxy_url = None;
    Ok(Api::new(Client::try_from(config).context("cannot make a client")?))
}

fn write_credentials(directory: &Path, api_port: u16) -> Result<()> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(directory.join("server.crt"), identity.cert.pem())?;
    fs::write(directory.join("server.key"), identity.signing_key.serialize_pem())?;
    let mut tokens = String::new();
    for user in User::PROGRAMS.into_iter().chain([User::Admin, User::Kubelet]) {
        let token = format!("{:032x}", rand::random::<u128>());
        tokens += &format!("{token},{},{user:?},system:masters\n", user.name());
        let server = format!("https://127.0.0.1:{api_port}");
        let cluster = json!({"server": server, "certificate-authority": directory.join("server.crt")});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "bare",
            "clusters": [{"name": "bare", "cluster": cluster}],
            "users": [{"name": "bare", "user": {"token": token}}],
            "contexts": [{"name": "bare", "context": {"cluster": "bare", "user": "bare"}}],
        });
        fs::write(kubeconfig_path(directory, user), kubeconfig.to_string())?;
    }
    Ok(fs::write(directory.join("tokens.csv"), tokens)?)
}

fn start_etcd(directory: &Path, client_port: u16, peer_port: u16) -> Result<Process> {
    let [client, peer] = [client_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = Command::new("etcd");
    etcd.current_dir(directory).args(["--data-dir=etcd", "--quota-backend-bytes=8000000000"]);
    // A lone member has no rival, and a restart waits out one election.
    etcd.args(["--heartbeat-interval=20", "--election-timeout=200"]);
    etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client, "--listen-peer-urls", &peer]);
    Process::spawn(&mut etcd, directory)
}

fn start_api_server(directory: &Path, etcd_port: u16, port: u16) -> Result<Process> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
            {
                "level": "Metadata",
                "users": User::PROGRAMS.map(User::name),
                "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            },
        ],
    });
    fs::write(directory.join("audit.json"), policy.to_string())?;
    let mut server = Command::new("kube-apiserver");
    server.current_dir(directory);
    server.args([format!("--etcd-servers=http://127.0.0.1:{etcd_port}"), format!("--secure-port={port}")]);
    server.args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=server.crt",
        "--service-account-signing-key-file=server.key",
        // Both count on controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit.log",
        "--audit-log-maxsize=100000",
    ]);
    Process::spawn(&mut server, directory)
}
