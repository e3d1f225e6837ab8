//! A TCP relay to the API server, which can make the open watches fall silent.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

pub struct Relay(watch::Sender<()>);

impl Relay {
    /// Rewrites the kubeconfig, so that programs that start from now on go through the relay.
    pub async fn start(kubeconfig: &Path) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut config: Value = serde_json::from_str(&fs::read_to_string(kubeconfig)?)?;
        let url = &mut config["clusters"][0]["cluster"]["server"];
        let server = url.as_str().and_then(|url| url.strip_prefix("https://")).context("no server")?.to_owned();
        *url = json!(format!("https://{}", listener.local_addr()?));
        fs::write(kubeconfig, config.to_string())?;
        let silences = watch::Sender::new(());
        let relay = Self(silences.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server.clone(), silences.subscribe()));
            }
        });
        Ok(relay)
    }

    /// Each open connection hears nothing until its client speaks again, which that of a watch never does.
    pub fn silence_watches(&self) {
        self.0.send_replace(());
    }
}

async fn carry(mut client: TcpStream, server: String, mut silences: watch::Receiver<()>) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let (mut asked, mut answered, mut is_silent) = (Vec::new(), Vec::new(), false);
    loop {
        let length = tokio::select! {
            biased;
            _ = silences.changed() => {
                is_silent = true;
                continue;
            }
            length = client.read_buf(&mut asked) => {
                is_silent = false;
                length?
            }
            length = server.read_buf(&mut answered), if !is_silent => length?,
        };
        if length == 0 {
            return Ok(());
        }
        server.write_all(&std::mem::take(&mut asked)).await?;
        client.write_all(&std::mem::take(&mut answered)).await?;
    }
}
