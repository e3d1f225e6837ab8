//! Names that Kubernetes takes. YARN's need be distinct only among siblings, and Tallyard's in the whole cluster.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

const MAX_LENGTH: usize = 63;

/// A name for each queue, given as its path without `root.` and its partition. It is the last part of the path where
/// no other queue has that, else the whole path, else that with a number.
pub fn assign(queues: &[(&str, Option<&str>)]) -> Vec<String> {
    let spelt = |path: &str, partition: Option<&str>| valid(&format!("{path} {}", partition.unwrap_or_default()));
    let short = queues.iter().map(|&(path, partition)| spelt(last_part(path), partition)).collect_vec();
    let counts = short.iter().counts();
    let wanted = queues.iter().zip(&short).map(|(&(path, partition), short)| match counts[short] {
        1 => short.clone(),
        _ => spelt(path, partition),
    });
    let mut names = wanted.collect_vec();

    // Jobs name their queues, so a name that needs no change has the first claim.
    let is_changed = |&position: &usize| names[position] != last_part(queues[position].0);
    let order = (0..names.len()).sorted_by_key(|position| (is_changed(position), queues[*position]));
    let mut taken = HashSet::new();
    let clashing = order.filter(|&position| !taken.insert(names[position].clone())).collect_vec();
    for position in clashing {
        let numbered = (2..).map(|number| {
            let suffix = format!("-{number}");
            cut(&names[position], MAX_LENGTH - suffix.len()) + &suffix
        });
        names[position] = { numbered }.find(|name| taken.insert(name.clone())).expect("numbers do not run out");
    }
    names
}

pub fn last_part(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

fn valid(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    let name = cut(&words.filter(|word| !word.is_empty()).join("-").to_ascii_lowercase(), MAX_LENGTH);
    if name.is_empty() { "queue".into() } else { name }
}

fn cut(name: &str, length: usize) -> String {
    name[..name.len().min(length)].trim_matches('-').into()
}

pub fn is_label_value(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= MAX_LENGTH
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|letter| is_plain(letter) || "-_.".contains(letter))
}

pub fn label_key(text: &str) -> Result<String> {
    ensure!(text.splitn(2, '/').all(is_label_value), "expected a label's key, such as example.com/team");
    Ok(text.into())
}
