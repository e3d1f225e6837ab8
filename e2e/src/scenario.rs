//! A scenario is a folder with a README: prose, and fenced `sh` blocks that act and check.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::shell::{self, quote};

pub struct Scenario {
    /// The folder's name.
    pub name: String,
    /// The README's heading, which states what the scenario shows.
    pub title: String,
    pub(crate) folder: PathBuf,
    steps: Vec<Step>,
}

struct Step {
    prose: String,
    block: String,
}

impl Scenario {
    /// Every scenario, by name.
    pub fn all() -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(shell::scenarios_folder())? {
            let folder = entry?.path();
            if folder.is_dir() {
                let path = folder.join("README.md");
                let parsed = fs::read_to_string(&path).map_err(Into::into).and_then(|text| Self::parse(folder, &text));
                all.push(parsed.with_context(|| path.display().to_string())?);
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    fn parse(folder: PathBuf, readme: &str) -> Result<Self> {
        let title = readme.lines().next().and_then(|line| line.strip_prefix("# ")).context("it has no heading")?;
        let mut steps = Vec::new();
        let mut rest = readme;
        while let Some((prose, fenced)) = rest.split_once("\n```") {
            let Some((block, after)) = fenced.strip_prefix("sh\n").and_then(|open| open.split_once("\n```")) else {
                bail!("a block is not closed, or is not marked `sh`");
            };
            if let Some(line) = block.lines().find(|line| line.trim_start().starts_with("! ") || line.contains(" && "))
            {
                bail!("bash would go on after a failure in: {line}");
            }
            steps.push(Step { prose: prose.trim().to_owned(), block: block.to_owned() });
            rest = after;
        }
        ensure!(!steps.is_empty() && rest.trim().is_empty(), "it must end with a block, which checks what was said");
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, title: title.to_owned(), folder, steps })
    }

    /// One script, so that variables carry over. It prints each step first, so a failure follows its own block.
    pub(crate) fn script(&self) -> String {
        let step = |Step { prose, block }: &Step| {
            let shown = format!("    {}", block.replace('\n', "\n    "));
            format!("printf '\\n%s\\n\\n%s\\n\\n' {} {}\n{block}\n", quote(prose), quote(&shown))
        };
        self.steps.iter().map(step).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn play(readme: &str) -> Result<String> {
        let script = Scenario::parse("example".into(), readme)?.script();
        shell::finish(
            shell::strict_bash(&format!("source ./checks.sh\n{script}")).current_dir(shell::scenarios_folder()),
        )
    }

    #[test]
    fn every_readme_parses() {
        assert!(Scenario::all().unwrap().iter().any(|scenario| scenario.name == "handoff"));
    }

    #[test]
    fn prose_stays_text_and_variables_carry_over() {
        let printed =
            play("# It's `exit 1` $(exit 1)\n```sh\nn=2\n```\nNext.\n```sh\necho $((n * 21))\n```\n").unwrap();
        assert!(printed.contains("# It's `exit 1` $(exit 1)\n") && printed.ends_with("\n42\n"), "{printed}");
    }

    #[test]
    fn a_check_that_does_not_hold_ends_the_scenario_at_its_block() {
        for check in [
            "false | true",
            "expect 1 echo 10",
            "expect '' false",
            "patience=1 eventually 1 echo 2",
            "stays 3 \"$(date +%s)\" date +%s",
            "within 1 2 echo 3",
            "within 1 2 echo 0",
            "within 0 2 true",
            "refused '*' true",
            "refused '*quantity*' ls no-such-file",
        ] {
            let readme = format!("# Title\n```sh\n{check}\ntrue\n```\nUnreached.\n```sh\ntrue\n```\n");
            let failure = play(&readme).expect_err(check).to_string();
            assert!(failure.contains(&format!("FAILED: {check}")) && !failure.contains("Unreached"), "{failure}");
        }
    }

    #[test]
    fn a_readme_with_a_check_that_could_be_missed_is_refused() {
        for blocks in ["", "```bash\nfalse\n```", "```sh\nfalse", "```sh\n! true\n```", "```sh\nfalse && true\n```"] {
            assert!(Scenario::parse("example".into(), &format!("# Title\n{blocks}\n")).is_err(), "{blocks}");
        }
    }
}
