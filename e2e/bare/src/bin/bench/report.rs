//! The results as Markdown: a table for each piece of work, and what each contender wrote.

use std::fmt::{self, Write};

use crate::figures::{Contender, Figure, Results, Row, rounded};

pub fn markdown(results: &Results) -> Result<String, fmt::Error> {
    let Results { machine, kubernetes, runs, scale, .. } = results;
    let mut out = format!("{kubernetes} on {machine}, at scale {scale}. Medians of {runs}, with the range.\n");
    for row in &results.rows {
        writeln!(out, "\n### {}\n", row.title)?;
        table(&mut out, row, *scale == 1.0)?;
        for (contender, samples) in &row.samples {
            let writes = samples.iter().take(1).flat_map(|sample| &sample.writes);
            let writes: Vec<_> = writes.map(|(what, count)| format!("{count} {what}")).collect();
            if !writes.is_empty() {
                writeln!(out, "- {contender}, writes in the first run: {}", writes.join(", "))?;
            }
        }
        for failure in &row.failures {
            writeln!(out, "- **Failed:** {}", failure.lines().next().unwrap_or_default())?;
        }
    }
    Ok(out)
}

fn table(out: &mut String, row: &Row, judge: bool) -> fmt::Result {
    let compares = row.samples.contains_key(&Contender::KubeScheduler);
    let judges = judge && !row.targets.is_empty();
    let mut heading = vec![String::new()];
    heading.extend(row.samples.keys().map(Contender::to_string));
    heading.extend(compares.then(|| "Ratio".into()));
    heading.extend(judges.then(|| "Target".into()));
    writeln!(out, "| {} |\n|{}", heading.join(" | "), "---|".repeat(heading.len()))?;
    for &figure in row.medians.keys() {
        let mut cells = vec![figure.to_string()];
        cells.extend(row.samples.keys().map(|&contender| cell(row, figure, contender).unwrap_or_default()));
        let ratio = row.ratio(figure).map(|ratio| format!("{}×", rounded(ratio)));
        cells.extend(compares.then(|| ratio.unwrap_or_default()));
        let verdict = row
            .targets
            .get(&figure)
            .map(|&target| format!("{target}: {}", if row.meets(figure, target) { "met" } else { "**missed**" }));
        cells.extend(judges.then(|| verdict.unwrap_or_default()));
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    writeln!(out)
}

fn cell(row: &Row, figure: Figure, contender: Contender) -> Option<String> {
    let median = rounded(row.median(figure, contender)?);
    let least = rounded(row.values(figure, contender).reduce(f64::min)?);
    let most = rounded(row.values(figure, contender).reduce(f64::max)?);
    Some(if least == most { median } else { format!("{median} ({least} to {most})") })
}
