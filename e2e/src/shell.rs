//! Runs bash as a reader of the scenarios would have it, except that it stops at the first command that fails.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const STRICT: &str = r#"set -Eeuo pipefail
name_failed_lines() {
  for ((frame = 0; frame < ${#BASH_LINENO[@]}; frame++)); do
    [[ ${BASH_SOURCE[frame + 1]:-} == *.sh ]] ||
      sed -n "${BASH_LINENO[frame]}s/^ */FAILED: /p" <<<"$BASH_EXECUTION_STRING" >&2
  done
}
trap name_failed_lines ERR
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"#;

/// Where a script's output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Shown,
    /// Into the error, if there is one.
    Kept,
}

pub(crate) fn scenarios_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios")
}

/// Runs a script in a scenario's folder.
pub(crate) fn run(folder: &Path, script: &str, output: Output) -> Result<()> {
    let mut bash = strict_bash(&format!("exec 2>&1\nsource ../shell.sh\n{script}"));
    if output == Output::Shown {
        bash.stdout(Stdio::inherit());
    }
    finish(bash.current_dir(folder)).map(drop)
}

/// What a command prints.
pub(crate) fn read(command: &str) -> Result<String> {
    finish(strict_bash(&format!("source ./shell.sh\n{command}")).current_dir(scenarios_folder()))
}

pub(crate) fn strict_bash(script: &str) -> Command {
    let mut bash = Command::new("bash");
    bash.arg("-c").arg(format!("{STRICT}\n{script}"));
    bash
}

pub(crate) fn finish(command: &mut Command) -> Result<String> {
    let output = command.output().context("could not run bash")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "{printed}{}bash ended with {}",
        String::from_utf8_lossy(&output.stderr),
        output.status
    );
    Ok(printed.into_owned())
}

/// Text as one word of bash.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
