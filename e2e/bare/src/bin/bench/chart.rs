//! The figures that have a target, as bars. Each panel has its own scale, from zero.

use std::fmt::{self, Write};

use crate::figures::{Contender, Figure, Results, Row, rounded};

const MARGIN: usize = 16;
const PANEL_WIDTH: usize = 300;
const PANELS_ACROSS: usize = 3;
const LABEL_WIDTH: usize = 96;
const LONGEST_BAR: f64 = 140.0;
const LINE: usize = 20;

pub fn svg(results: &Results) -> Result<String, fmt::Error> {
    let (mut body, mut top) = (String::new(), MARGIN);
    for row in results.rows.iter().filter(|row| !row.targets.is_empty()) {
        writeln!(
            body,
            r#"<text x="{MARGIN}" y="{}" font-size="14" font-weight="bold">{}</text>"#,
            top + 12,
            row.title
        )?;
        for (column, &figure) in row.targets.keys().enumerate() {
            panel(&mut body, row, figure, MARGIN + column * PANEL_WIDTH, top + LINE)?;
        }
        top += (row.samples.len() + 3) * LINE;
    }
    let width = 2 * MARGIN + PANELS_ACROSS * PANEL_WIDTH;
    let size = format!(r#"width="{width}" height="{top}""#);
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">
<rect {size} fill="white"/>
{body}</svg>
"##
    ))
}

fn panel(out: &mut String, row: &Row, figure: Figure, left: usize, top: usize) -> fmt::Result {
    let better = if figure == Figure::PodsPerSecond { "more" } else { "less" };
    writeln!(out, r##"<text x="{left}" y="{}" fill="#59636e">{figure}, {better} is better</text>"##, top + 12)?;
    let Some(medians) = row.medians.get(&figure) else { return Ok(()) };
    let largest = medians.values().copied().fold(f64::MIN_POSITIVE, f64::max);
    for (line, (contender, &value)) in medians.iter().enumerate() {
        let (x, y, length) = (left + LABEL_WIDTH, top + (line + 1) * LINE, value / largest * LONGEST_BAR);
        let colour = match contender {
            Contender::Tallyard => "#0969da",
            Contender::KubeScheduler => "#d4720b",
            Contender::Ceiling => "#afb8c1",
        };
        writeln!(out, r#"<text x="{left}" y="{}">{contender}</text>"#, y + 11)?;
        writeln!(out, r#"<rect x="{x}" y="{y}" width="{length:.1}" height="14" fill="{colour}"/>"#)?;
        writeln!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x as f64 + length + 4.0, y + 11, rounded(value))?;
    }
    Ok(())
}
