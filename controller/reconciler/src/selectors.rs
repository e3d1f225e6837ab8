//! Kubernetes' several kinds of selector, as the scheduler's one.

use k8s_openapi::{
    api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde_json::{Value, json};
use tallyard_scheduler::{Effect, NodeAffinity, NodeTerm, Requirement, Selector, Test};

use crate::{Names, api::Strings};

impl Names {
    pub(crate) fn having(&mut self, labels: &Strings) -> Selector {
        Selector::of(labels.iter().map(|(key, value)| (self.text(key), self.text(value))))
    }

    /// An absent selector matches nothing, and so does one with an operator that does not exist.
    pub(crate) fn selector(&mut self, selector: Option<&LabelSelector>) -> Selector {
        selector.and_then(|selector| self.checked_selector(selector).ok()).unwrap_or_else(Selector::nothing)
    }

    pub(crate) fn checked_selector(&mut self, selector: &LabelSelector) -> Result<Selector, String> {
        let mut all = selector.match_labels.as_ref().map(|labels| self.having(labels)).unwrap_or_default();
        for expression in selector.match_expressions.iter().flatten() {
            all.0.push(self.requirement(&expression.key, &expression.operator, expression.values.as_deref())?);
        }
        Ok(all)
    }

    pub(crate) fn node_affinity(&mut self, selector: &NodeSelector) -> NodeAffinity {
        NodeAffinity(selector.node_selector_terms.iter().filter_map(|term| self.node_term(term)).collect())
    }

    /// None for a term that matches no node: an empty one, or one that is wrong.
    pub(crate) fn node_term(&mut self, term: &NodeSelectorTerm) -> Option<NodeTerm> {
        let mut all = |expressions: &Option<Vec<NodeSelectorRequirement>>| -> Option<Vec<Requirement>> {
            let expressions = expressions.iter().flatten();
            expressions.map(|one| self.requirement(&one.key, &one.operator, one.values.as_deref()).ok()).collect()
        };
        let (labels, fields) = (all(&term.match_expressions)?, all(&term.match_fields)?);
        let is_empty = labels.is_empty() && fields.is_empty();
        (!is_empty)
            .then(|| NodeTerm { labels: Selector(labels), name: fields.into_iter().map(|field| field.test).collect() })
    }

    pub(crate) fn requirement(
        &mut self,
        key: &str,
        operator: &str,
        values: Option<&[String]>,
    ) -> Result<Requirement, String> {
        let values = values.unwrap_or_default();
        let bound =
            || values.first().and_then(|value| value.parse().ok()).ok_or_else(|| format!("{operator} needs a number"));
        let test = match operator {
            "In" => Test::In(values.iter().map(|value| self.text(value)).collect()),
            "NotIn" => Test::NotIn(values.iter().map(|value| self.text(value)).collect()),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::DoesNotExist,
            "Gt" => Test::GreaterThan(bound()?),
            "Lt" => Test::LessThan(bound()?),
            _ => return Err(format!("{operator:?} is not In, NotIn, Exists or DoesNotExist")),
        };
        Ok(Requirement { key: self.text(key), test })
    }
}

pub(crate) fn effect(name: &str) -> Option<Effect> {
    match name {
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

/// The LabelSelector that reads back as `selector`.
pub(crate) fn to_json(selector: &Selector) -> Value {
    let expressions = selector.0.iter().map(|requirement| {
        let (operator, values): (&str, Vec<String>) = match &requirement.test {
            Test::In(values) => ("In", values.iter().map(ToString::to_string).collect()),
            Test::NotIn(values) => ("NotIn", values.iter().map(ToString::to_string).collect()),
            Test::Exists => ("Exists", Vec::new()),
            Test::DoesNotExist => ("DoesNotExist", Vec::new()),
            Test::GreaterThan(bound) => ("Gt", vec![bound.to_string()]),
            Test::LessThan(bound) => ("Lt", vec![bound.to_string()]),
        };
        json!({"key": *requirement.key, "operator": operator, "values": values})
    });
    json!({"matchExpressions": expressions.collect::<Vec<_>>()})
}
