//! The writes in the API server's audit log, read as they come.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

pub struct Audit {
    log: BufReader<File>,
    /// Kept between reads, since the last line may be half written.
    line: Vec<u8>,
}

pub struct Write {
    /// When the API server had answered, in seconds on the clock of [`now`].
    pub at: f64,
    /// As `create pods/binding`.
    pub what: String,
    pub name: String,
    pub succeeded: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    verb: String,
    object_ref: Object,
    response_status: Response,
    stage_timestamp: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    resource: String,
    subresource: Option<String>,
    name: String,
}

#[derive(Deserialize)]
struct Response {
    code: u16,
}

impl Audit {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { log: BufReader::new(File::open(path)?), line: Vec::new() })
    }

    /// None if there is nothing new yet.
    pub fn read(&mut self) -> Result<Option<Write>> {
        self.log.read_until(b'\n', &mut self.line)?;
        if !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        let event: Event = serde_json::from_slice(&self.line)?;
        self.line.clear();
        let Object { resource, subresource, name } = event.object_ref;
        let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
        Ok(Some(Write {
            at: seconds(event.stage_timestamp.parse()?),
            what: format!("{} {resource}{subresource}", event.verb),
            name,
            succeeded: event.response_status.code < 300,
        }))
    }
}

/// The wall clock, which the API server on this machine shares.
pub fn now() -> f64 {
    seconds(Timestamp::now())
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}
