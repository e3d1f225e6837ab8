//! The calls that the reconciler asks for, and how they ended.

use serde_json::Value;

use super::{Kind, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WriteId(pub(crate) u64);

/// One call to the API server. The caller makes it once, with a deadline, and reports its [`Outcome`].
#[derive(Clone, Debug)]
pub struct Write {
    pub id: WriteId,
    pub target: Target,
    pub action: Action,
    /// Null for a read.
    pub body: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: Kind,
    /// Empty for a kind without namespaces.
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    Create,
    /// A strategic merge patch of a built-in kind, or a merge patch of a custom one.
    Patch,
    /// The body is DeleteOptions.
    Delete,
    ReplaceStatus,
    PatchStatus,
    Resize,
    Bind,
    Evict,
    /// Creates an Event about the target.
    Report,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// With the object as it is now, if [`Action::wants_object`].
    Done(Option<Object>),
    /// The API server answered that it did not happen.
    Refused { code: u16, message: String },
    /// It may have happened, or may happen until its deadline: a timeout, a broken connection or a server error.
    Unanswered,
}

impl Action {
    /// Only watches add objects, so what a create returns is of no use.
    pub fn wants_object(self) -> bool {
        matches!(self, Self::Read | Self::Patch | Self::ReplaceStatus | Self::PatchStatus | Self::Resize)
    }
}

impl Target {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl Outcome {
    /// The API server's words, if it refused in a way that trying again as things are will not change.
    pub(crate) fn rejection(&self) -> Option<&str> {
        match self {
            Self::Refused { code: 400 | 403 | 413 | 422, message } => Some(message),
            _ => None,
        }
    }

    /// Like [`Self::rejection`], and also a webhook that is down, which the owner of a waiting pod needs to hear of.
    pub(crate) fn obstacle(&self) -> Option<&str> {
        match self {
            Self::Refused { code: 500, message } => Some(message),
            other => other.rejection(),
        }
    }
}
