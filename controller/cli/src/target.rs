//! What a user names on the command line: a request, a pod or a Job, with or without its kind.

use crate::cluster::object_name;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// None: whichever has the name, a request first.
    pub kind: Option<TargetKind>,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TargetKind {
    Request,
    Pod,
    Job,
}

impl Target {
    pub fn may_be(&self, kind: TargetKind) -> bool {
        self.kind.is_none_or(|stated| stated == kind)
    }
}

impl std::str::FromStr for Target {
    type Err = String;

    /// It takes what `kubectl get -o name` prints, too.
    fn from_str(text: &str) -> Result<Self, String> {
        let Some((kind, name)) = text.split_once('/') else { return Ok(Self { kind: None, name: object_name(text)? }) };
        let kind = match kind.split('.').next().unwrap_or_default().to_lowercase().trim_end_matches('s') {
            "creq" | "request" | "containerrequest" => TargetKind::Request,
            "po" | "pod" => TargetKind::Pod,
            "job" => TargetKind::Job,
            _ => return Err(format!("the kind is one of creq, pod and job, not {kind:?}")),
        };
        Ok(Self { kind: Some(kind), name: object_name(name)? })
    }
}
