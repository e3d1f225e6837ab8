//! What every verb prints with: `-o json|yaml`, tables, and colour that only a terminal gets.

use std::{
    fmt::Display,
    io::Write,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use clap::{Args, ValueEnum};
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const RESERVED: Style = AnsiColor::Magenta.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// The flag `-o`, to flatten into a verb's arguments.
#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print data for programs instead of text
    #[arg(short = 'o', long = "output", value_enum, value_name = "FORMAT", ignore_case = true)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Output {
    /// Prints `value` in the format asked for, or else as `text` words it.
    pub fn print<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        match self.format {
            None => print(text(value)),
            Some(Format::Json) => print(serde_json::to_string_pretty(value)?),
            Some(Format::Yaml) => print(serde_saphyr::to_string(value)?),
        }
    }
}

/// Writes whole lines to standard output. Styles are dropped unless it is a terminal.
pub fn print(text: impl AsRef<str>) -> anyhow::Result<()> {
    let text = text.as_ref();
    if !text.is_empty() {
        writeln!(anstream::stdout().lock(), "{}", text.strip_suffix('\n').unwrap_or(text))?;
    }
    Ok(())
}

/// Progress, on standard error.
pub fn note(text: impl Display) {
    anstream::eprintln!("{}", plain(text));
}

pub fn warn(text: impl Display) {
    anstream::eprintln!("{WARNING}warning:{WARNING:#} {}", plain(text));
}

pub fn error(text: impl Display) {
    anstream::eprintln!("{BAD}error:{BAD:#} {}", plain(text));
}

/// Tells what a wait is for, each time that changes.
pub struct Progress {
    last: String,
    changed: Instant,
}

impl Default for Progress {
    fn default() -> Self {
        Self { last: String::new(), changed: Instant::now() }
    }
}

impl Progress {
    pub fn tell(&mut self, text: String) {
        if text != self.last {
            note(&text);
            *self = Self { last: text, changed: Instant::now() };
        }
    }

    /// For a state that is not worth a word unless it lasts.
    pub fn tell_if_slow(&mut self, text: String) {
        if self.changed.elapsed() > Duration::from_secs(5) {
            self.tell(text);
        }
    }
}

/// Text from a cluster or a file, made unable to command the terminal.
pub fn plain(text: impl Display) -> String {
    text.to_string().replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

/// Columns aligned as kubectl aligns them. Cells may be styled.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = (!header.is_empty()).then(|| header.iter().map(|title| styled(BOLD, title)).collect());
    let rows: Vec<Vec<String>> = header.into_iter().chain(rows).collect();
    let width = |cell: &str| anstream::adapter::strip_str(cell).map(|part| part.chars().count()).sum::<usize>();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        row.iter().zip(&mut widths).for_each(|(cell, widest)| *widest = width(cell).max(*widest));
    }
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, widest)| cell.clone() + &" ".repeat(widest - width(cell) + 3));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn styles_take_no_room_in_a_table() {
        let text = table(&["A", "B"], [vec![styled(BAD, "long"), "x".into()], vec!["é".into(), String::new()]]);
        assert_eq!(anstream::adapter::strip_str(&text).to_string(), "A      B\nlong   x\né\n");
    }

    #[test]
    fn text_from_a_cluster_cannot_command_the_terminal() {
        assert_eq!(plain("a\x1b[2Jb\rc\n"), "a\u{fffd}[2Jb\u{fffd}c\n");
    }
}
