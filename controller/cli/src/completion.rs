//! Completion of verbs, flags and the names of objects, for shells and for kubectl.

use std::{ffi::OsString, time::Duration};

use anyhow::{Context, Result};
use clap::{Arg, Command, CommandFactory, FromArgMatches, ValueEnum};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, env::Shells};
use tallyard_feed::Source;
use tallyard_reconciler::api::Kind;

use crate::{cluster::Connection, output, snapshot::Mirror};

const PROGRAM: &str = "kubectl-tallyard";
/// Set by a shell's script when it wants candidates.
const VARIABLE: &str = "TALLYARD_COMPLETE";
/// The first argument when kubectl wants them.
const KUBECTL_VERB: &str = "__complete";
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "For `kubectl tallyard`, with kubectl's own completion loaded and ~/.local/bin on PATH:
  kubectl tallyard completion kubectl > ~/.local/bin/kubectl_complete-tallyard
  chmod +x ~/.local/bin/kubectl_complete-tallyard

For `kubectl-tallyard`:
  source <(kubectl-tallyard completion bash)")]
pub struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Kubectl,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let shell = arguments.shell.to_possible_value().context("the shell has no name")?;
    let mut script = Vec::new();
    match Shells::builtins().completer(shell.get_name()) {
        Some(shell) => shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)?,
        None => script.extend(format!("#!/bin/sh\nexec {PROGRAM} {KUBECTL_VERB} \"$@\"").bytes()),
    }
    output::print(String::from_utf8(script)?)
}

/// Answers a shell or kubectl, if that is who called, and returns whether it did.
pub fn answer() -> Result<bool> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    if words.first().is_none_or(|first| first != KUBECTL_VERB) {
        let typed = words.get(1..).unwrap_or_default();
        let shell = CompleteEnv::with_factory(|| command(typed)).var(VARIABLE);
        return Ok(shell.try_complete(std::env::args_os(), std::env::current_dir().ok().as_deref())?);
    }
    let last = words.len() - 1;
    let wants_flag = words[last].as_encoded_bytes().starts_with(b"-");
    let candidates = clap_complete::engine::complete(&mut command(&words), words, last, Some(".".as_ref()));
    let is_offered = |one: &&CompletionCandidate| {
        !one.is_hide_set() && (wants_flag || !one.get_value().as_encoded_bytes().starts_with(b"-"))
    };
    for candidate in candidates.unwrap_or_default().iter().filter(is_offered) {
        let help =
            candidate.get_help().map(|help| format!("\t{}", help.to_string().lines().next().unwrap_or_default()));
        output::print(format!("{}{}", candidate.get_value().display(), help.unwrap_or_default()))?;
    }
    // kubectl's code for offering no file names besides.
    output::print(":4").map(|()| true)
}

/// The command line, with names from the cluster that the words typed so far point at.
fn command(typed: &[OsString]) -> Command {
    let plain = crate::Arguments::command;
    let matches = plain().ignore_errors(true).try_get_matches_from(&typed[..typed.len().saturating_sub(1)]).ok();
    let connection = matches.and_then(|matches| Connection::from_arg_matches(&matches).ok()).unwrap_or_default();
    let with_names = move |argument: Arg| {
        let kinds: &[Kind] = match argument.get_id().as_str() {
            "queue" | "queue_names" => &[Kind::Queue],
            "node_names" => &[Kind::LedgerNode],
            "target" => &[Kind::Request, Kind::Pod],
            "namespace" | "controller_namespace" => &[Kind::Namespace],
            _ => return argument,
        };
        let connection = connection.clone();
        argument.add(ArgValueCandidates::new(move || names(connection.clone(), kinds).unwrap_or_default()))
    };
    plain().mut_args(&with_names).mut_subcommands(|verb| verb.mut_args(&with_names))
}

fn names(connection: Connection, kinds: &[Kind]) -> Result<Vec<CompletionCandidate>> {
    crate::block_on(async {
        let cluster = connection.open().await?;
        let sources = kinds.iter().map(|&kind| match kind {
            Kind::Request | Kind::Pod => Source::of(kind).within(&cluster.namespace),
            _ => Source::of(kind),
        });
        let mirror = tokio::time::timeout(PATIENCE, Mirror::open(&cluster, sources)).await??;
        Ok(mirror.snapshot.all().map(|object| CompletionCandidate::new(&object.meta().name)).collect())
    })
}
