//! CSV whose header names a few known columns, in any order and letter case. The others are resources.

use std::{collections::HashMap, str::FromStr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;
use tallyard_crds::quantity::{Quantity, is_bytes};
use tallyard_reconciler::Names;
use tallyard_scheduler::{Resource, Resources};

use crate::output;

/// Over 300 years, so that Unix times will do.
const MOST_SECONDS: f64 = 1e10;
const A_RESOURCE: &str = "a resource, such as cpu, memory or nvidia.com/gpu";
const MEBIBYTE: u128 = 1 << 20;

pub struct Row<'a> {
    header: &'a Header,
    cells: &'a StringRecord,
}

struct Header {
    columns: Vec<String>,
    resources: Vec<(usize, Resource)>,
    /// The columns that mean nothing here, and the words to say so.
    remarks: Vec<(usize, String)>,
    /// Spreadsheets that save with semicolons write a thousand as 1.000.
    points_are_ambiguous: bool,
}

/// Reads each row that is not empty. The first of the `required` columns tells the rows apart.
pub fn read<T>(
    text: &str,
    required: &[&str],
    optional: &[&str],
    names: &mut Names,
    mut read_row: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let first = text.lines().find(|line| line.contains(char::is_alphanumeric) && !line.starts_with('#'));
    let first = first.context("it is empty")?;
    let delimiter = [b',', b';', b'\t'].into_iter().find(|&one| first.contains(char::from(one))).unwrap_or(b',');
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);

    let (mut header, mut rows, mut lines) = (None, Vec::new(), HashMap::new());
    for cells in reader.from_reader(text.as_bytes()).records() {
        let cells = cells?;
        if cells.iter().all(str::is_empty) || (header.is_none() && cells[0].starts_with('#')) {
            continue;
        }
        // The reader's position is before the blank lines that it skipped.
        let (line, byte) = cells.position().map_or((1, 0), |position| (position.line(), position.byte()));
        let skipped = text[byte as usize..].bytes().take_while(|&byte| byte == b'\n');
        let line = line + skipped.count() as u64;
        let mut take = || {
            let Some(header) = &header else {
                header = Some(Header::new(&cells, required, optional, delimiter, names)?);
                return Ok(());
            };
            let row = Row::new(header, &cells)?;
            let name = row.required(required[0], Row::text)?;
            ensure!(!name.eq_ignore_ascii_case("total"), "it looks like a row of totals; remove it, or rename it");
            if let Some(earlier) = lines.insert(name.to_owned(), line) {
                bail!("{name:?} is the name on line {earlier} too");
            }
            read_row(&row).map(|read| rows.push(read))
        };
        take().with_context(|| format!("line {line}"))?;
    }
    ensure!(!rows.is_empty(), "it has no rows below the header");
    for (_, complaint) in header.iter().flat_map(|header| &header.remarks) {
        output::warn(format_args!("{complaint}, so it is ignored"));
    }
    Ok(rows)
}

impl Header {
    fn new(
        cells: &StringRecord,
        required: &[&str],
        optional: &[&str],
        delimiter: u8,
        names: &mut Names,
    ) -> Result<Self> {
        let is_known = |column: &str| required.contains(&column) || optional.contains(&column);
        let columns = cells.iter().map(|cell| match cell.to_lowercase().replace([' ', '-'], "_") {
            known if is_known(&known) => known,
            // The size in the name has capitals.
            _ if cell.starts_with("hugepages-") => cell.to_owned(),
            _ => cell.to_lowercase(),
        });
        let columns = columns.collect_vec();
        if let Some(missing) = required.iter().find(|&wanted| !columns.iter().any(|column| column == wanted)) {
            bail!("the header has no column {missing}; the first row must name the columns, with commas between them");
        }
        let (mut resources, mut remarks) = (Vec::new(), Vec::new());
        for (position, column) in columns.iter().enumerate().filter(|(_, column)| !column.is_empty()) {
            ensure!(!columns[..position].contains(column), "the column {column} is there twice");
            if is_resource(column) {
                resources.push((position, names.resource(column)));
            } else if !is_known(column) {
                let known = required.iter().chain(optional).join(", ");
                remarks.push((position, format!("the column {column:?} is neither {A_RESOURCE}, nor one of {known}")));
            }
        }
        ensure!(!resources.is_empty(), "no column is {A_RESOURCE}");
        Ok(Self { columns, resources, remarks, points_are_ambiguous: delimiter == b';' })
    }
}

impl<'a> Row<'a> {
    fn new(header: &'a Header, cells: &'a StringRecord) -> Result<Self> {
        let named = header.columns.iter().rposition(|column| !column.is_empty()).map_or(0, |last| last + 1);
        ensure!(cells.len() >= named, "it has {} cells, and the header has {named}", cells.len());
        for (position, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let has_name = header.columns.get(position).is_some_and(|column| !column.is_empty());
            ensure!(has_name, "{cell:?} is in column {}, which the header does not name", position + 1);
        }
        // Text can be passed over, but a quantity is likely to be a resource or a time under a wrong name.
        for (position, complaint) in &header.remarks {
            ensure!(Quantity(cells[*position].into()).amount("").is_err(), "{complaint}");
        }
        Ok(Self { header, cells })
    }

    /// None if the cell is empty, or the column is not there. An error names the column and the value.
    pub fn optional<T>(&self, column: &str, parse: impl FnOnce(&Self, &'a str) -> Result<T>) -> Result<Option<T>> {
        let position = self.header.columns.iter().position(|name| name == column);
        let cell = position.map(|position| &self.cells[position]).filter(|cell| !cell.is_empty());
        cell.map(|cell| parse(self, cell).with_context(|| format!("{column} is {cell:?}"))).transpose()
    }

    pub fn required<T>(&self, column: &str, parse: impl FnOnce(&Self, &'a str) -> Result<T>) -> Result<T> {
        self.optional(column, parse)?.with_context(|| format!("{column} is empty"))
    }

    pub fn has(&self, column: &str) -> bool {
        self.header.columns.iter().any(|name| name == column)
    }

    pub fn text(&self, cell: &'a str) -> Result<&'a str> {
        ensure!(!cell.contains('"'), "it has a quotation mark; quotes must start right after the comma");
        Ok(cell)
    }

    pub fn seconds(&self, cell: &str) -> Result<Duration> {
        let seconds = self.unambiguous(cell)?.parse().ok().filter(|seconds| (0.0..=MOST_SECONDS).contains(seconds));
        let seconds: f64 = seconds.context("expected a number of seconds, such as 1200 or 0.5")?;
        Ok(Duration::from_millis((seconds * 1000.0).round() as u64))
    }

    pub fn integer<T: FromStr>(&self, cell: &str) -> Result<T> {
        cell.strip_suffix(".0").unwrap_or(cell).parse().ok().context("expected a whole number")
    }

    pub fn resources(&self) -> Result<Resources> {
        let amounts = self.header.resources.iter().map(|&(position, resource)| {
            let name = &self.header.columns[position];
            Ok((resource, self.optional(name, |row, cell| row.amount(name, cell))?.unwrap_or(0)))
        });
        amounts.collect()
    }

    /// A wrong letter case or a missing unit would give a valid quantity that no one meant.
    fn amount(&self, resource: &str, cell: &str) -> Result<u128> {
        let amount = Quantity(self.unambiguous(cell)?.into()).amount(resource)?;
        if is_bytes(resource) {
            ensure!(amount == 0 || amount >= MEBIBYTE / 2, "that is {amount} bytes; give a unit, as in 512Mi or 4Gi");
        } else {
            ensure!(!cell.ends_with('M'), "M means millions; thousandths are m, as in 500m");
        }
        Ok(amount)
    }

    fn unambiguous<'b>(&self, cell: &'b str) -> Result<&'b str> {
        let could_be_thousands = cell.split_once('.').is_some_and(|(whole, fraction)| {
            (1..=3).contains(&whole.len()) && whole != "0" && fraction.len() == 3 && fraction.parse::<u16>().is_ok()
        });
        ensure!(
            !(self.header.points_are_ambiguous && could_be_thousands),
            "the point could mark decimals or thousands; write no mark for thousands, or save with commas"
        );
        Ok(cell)
    }
}

fn is_resource(column: &str) -> bool {
    (is_bytes(column) || ["cpu", "pods"].contains(&column) || column.contains('/')) && !column.contains(' ')
}
