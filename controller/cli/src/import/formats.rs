//! The forms that Hadoop's configuration comes in, told apart by their content.

use anyhow::{Context, Result, bail, ensure};
use roxmltree::{Document, Node};
use serde_json::Value;

use super::{report::Report, settings::PREFIX};

pub struct Property {
    pub name: String,
    pub value: String,
    /// JSON has no lines to speak of.
    pub line: Option<usize>,
    /// Later values do not replace it.
    pub is_final: bool,
}

pub fn read(text: &str, report: &mut Report) -> Result<Vec<Property>> {
    match text.trim_start().chars().next() {
        Some('<') => xml(text, report),
        Some('{' | '[') => json(text),
        Some(_) => lines(text),
        None => bail!("it is empty"),
    }
}

fn property(name: &str, value: &str, line: Option<usize>) -> Property {
    Property { name: name.trim().into(), value: value.trim().into(), line, is_final: false }
}

fn xml(text: &str, report: &mut Report) -> Result<Vec<Property>> {
    let document = match Document::parse(text) {
        Err(roxmltree::Error::DtdDetected) => {
            let line = text.lines().position(|line| line.contains("<!DOCTYPE")).unwrap_or(0) + 1;
            bail!("line {line}: entities are not expanded; write their values in place and remove the DOCTYPE")
        }
        parsed => parsed.context("it is not well-formed XML")?,
    };
    match document.root_element().tag_name().name() {
        "configuration" => {}
        "allocations" => bail!("it configures the FairScheduler; convert it first with `yarn fs2cs`"),
        other => bail!("its root element is <{other}>, not <configuration>"),
    }
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(position, _)| position).collect();
    let mut properties = Vec::new();
    for node in document.descendants() {
        let line = line_ends.partition_point(|&end| end < node.range().start) + 1;
        match node.tag_name().name() {
            "property" => {
                let name = field(node, "name").with_context(|| format!("line {line}: the property has no <name>"))?;
                let is_final = field(node, "final").is_some_and(|stated| stated.trim() == "true");
                let value = field(node, "value").unwrap_or_default();
                properties.push(Property { is_final, ..property(&name, &value, Some(line)) });
            }
            "include" => {
                let file = node.attribute("href").unwrap_or_default();
                report.dropped("xi:include", file, "included files are not opened; name them on the command line");
            }
            other if node.is_element() && node.parent_element() == Some(document.root_element()) => {
                ensure!(other == "configuration", "line {line}: <{other}> stands where <property> is expected");
            }
            _ => {}
        }
    }
    Ok(properties)
}

/// Hadoop takes an element or an attribute. A comment may cut the element's text in two.
fn field(property: Node, name: &str) -> Option<String> {
    let element = property.children().find(|child| child.tag_name().name() == name);
    let text = element.map(|element| element.children().filter(Node::is_text).filter_map(|part| part.text()).collect());
    text.or_else(|| property.attribute(name).map(String::from))
}

fn lines(text: &str) -> Result<Vec<Property>> {
    let numbered = text.lines().map(str::trim).zip(1..);
    let stated = numbered.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', '!']));
    let properties = stated.map(|(line, number)| {
        let (name, value) = line.split_once('=').with_context(|| format!("line {number} is not key=value"))?;
        Ok(property(name, value, Some(number)))
    });
    properties.collect()
}

fn json(text: &str) -> Result<Vec<Property>> {
    let value: Value = serde_json::from_str(text).context("it is not valid JSON")?;
    ensure!(
        value.pointer("/scheduler/schedulerInfo").is_none(),
        "it is the ResourceManager's report of usage; save /ws/v1/cluster/scheduler-conf or /conf instead"
    );
    let (mut properties, mut trees) = (Vec::new(), 0);
    collect(&value, &mut properties, &mut trees);
    ensure!(trees < 2, "it holds {trees} versions of the scheduler's configuration; export only the current one");
    Ok(properties)
}

/// The ResourceManager lists pairs. Ambari and EMR keep maps, at various depths and beside other programs' settings.
fn collect(value: &Value, properties: &mut Vec<Property>, trees: &mut usize) {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, properties, trees)),
        Value::Object(fields) => {
            if let (Some(Value::String(name)), Some(value)) =
                (value.get("name").or(value.get("key")), value.get("value"))
            {
                return properties.push(property(name, &text(value), None));
            }
            *trees += usize::from(fields.contains_key(&format!("{PREFIX}root.queues")));
            for (name, value) in fields {
                if name.trim().to_lowercase().starts_with("yarn.") {
                    properties.push(property(name, &text(value), None));
                } else {
                    collect(value, properties, trees);
                }
            }
        }
        _ => {}
    }
}
