//! What the scheduler is told of a node, and the tests of a node that do not depend on what runs there.

use crate::{Labels, Resources, Selector, Test, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSpec {
    pub capacity: Resources,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// How many volumes of each driver may be attached.
    pub attach_limits: Vec<(Text, u32)>,
    pub cordoned: bool,
    pub draining: bool,
    /// Its kubelet has stopped reporting. It takes nothing new and is no part of any share.
    pub silent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// None: any key.
    pub key: Option<Text>,
    pub value: Test,
    /// None: any effect.
    pub effect: Option<Effect>,
}

/// Terms of which one must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity(pub Vec<NodeTerm>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// Tests of the node's name.
    pub name: Vec<Test>,
}

impl NodeSpec {
    /// How many taints keep off, or with `soft` only discourage, a pod with these tolerations.
    pub(crate) fn untolerated(&self, tolerations: &[Toleration], soft: bool) -> usize {
        let counted = self.taints.iter().filter(|taint| (taint.effect == Effect::PreferNoSchedule) == soft);
        counted.filter(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint))).count()
    }

    pub(crate) fn cordon_keeps_off(&self, tolerations: &[Toleration]) -> bool {
        self.cordoned && {
            let key = "node.kubernetes.io/unschedulable".into();
            let taint = Taint { key, value: "".into(), effect: Effect::NoSchedule };
            !tolerations.iter().any(|toleration| toleration.tolerates(&taint))
        }
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.passes(Some(&taint.value))
    }
}

impl NodeAffinity {
    pub fn of(labels: Selector) -> Self {
        Self(vec![NodeTerm { labels, name: Vec::new() }])
    }

    pub fn named(name: Text) -> Self {
        Self(vec![NodeTerm { labels: Selector::default(), name: vec![Test::In(vec![name])] }])
    }

    pub fn matches(&self, name: &Text, labels: &Labels) -> bool {
        self.0.iter().any(|term| term.name.iter().all(|test| test.passes(Some(name))) && term.labels.matches(labels))
    }

    /// The only nodes that can match, if every term names them.
    pub(crate) fn names(&self) -> Option<Vec<&Text>> {
        let named = self
            .0
            .iter()
            .map(|term| term.name.iter().find_map(|test| if let Test::In(names) = test { Some(names) } else { None }));
        Some(named.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
