//! Reading the files that users name.

use std::{fs, io, io::Read, path::Path};

use anyhow::{Context, Result, bail};

/// Reads the file, or standard input for `-`, and parses it. An error starts with the file's name.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    text(path).and_then(|text| parse(&text)).with_context(|| name(path))
}

pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// UTF-8, or whatever a byte-order mark says. Every line ends in a line feed.
fn text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if path == "-" {
        io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = fs::read(path)?;
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if let Some(position) = text.find(|letter| letter == '\0' || (is_malformed && letter == '\u{fffd}')) {
        bail!("line {} is not UTF-8 text; save the file as UTF-8", text[..position].matches('\n').count() + 1);
    }
    Ok(text)
}
