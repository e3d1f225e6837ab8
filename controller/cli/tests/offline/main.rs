//! The verbs that need no cluster, run as a user runs them.

mod import;
mod simulate;

use std::{fs, process::Command};

struct Printed {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

/// Runs the plugin in a new directory that holds `files`.
fn plugin(arguments: &str, files: &[(&str, &[u8])]) -> Printed {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-tallyard"));
    let output = command.args(arguments.split_whitespace()).current_dir(&directory).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Printed { succeeded: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Printed {
    #[track_caller]
    fn success(self) -> Self {
        assert!(self.succeeded, "{}", self.stderr);
        self
    }

    #[track_caller]
    fn assert_says(&self, words: &str) {
        assert!(self.stderr.contains(words), "{words:?} is not in:\n{}", self.stderr);
    }

    #[track_caller]
    fn assert_fails(&self, words: &str) {
        assert!(!self.succeeded && self.stdout.is_empty(), "it did not fail with {words:?}:\n{}", self.stdout);
        self.assert_says(words);
    }
}

/// The same text as editors save it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    vec![
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', "  \n\n").into(),
        text.trim_end().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into(),
    ]
}
