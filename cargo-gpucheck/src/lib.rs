//! `cargo gpucheck`: finds, builds and schedules GPU tests, and reports on them. `gpucheck-runner` runs and judges each.
//!
//! **Internal to gpucheck**, with no stable API. It is a library only so that the end-to-end tests can link it.

#![deny(unsafe_code)]

mod adapters;
mod cargo;
mod cli;
mod commands;
mod error;
mod exit;
mod files;
mod markers;
mod nvcc;
mod partition;
mod recording;
mod reports;
mod schedule;
mod suite;
mod terminal;
mod unused;
mod wheels;

use std::io::Write;
use std::process::ExitCode;

use colored::Colorize;
use gpucheck_report::render::{printable, without_workflow_commands};
use sha2::{Digest, Sha256};

use crate::cli::{Cli, Command};
use crate::commands::test::Purpose;
use crate::error::Error;
use crate::exit::Exit;
use crate::reports::github::{self, Stream};

pub fn main() -> ExitCode {
    if let Some(code) = adapters::run_as_wrapper() {
        return code;
    }
    const EMBEDDED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
    gpucheck_runner::take_libraries_from(|| gpucheck_builder::unpack(EMBEDDED));
    let code = dispatch(Cli::from_environment()).unwrap_or_else(|error| {
        let text = error.to_string();
        let _ =
            writeln!(std::io::stderr(), "{} {}", "error:".red().bold(), without_workflow_commands(printable(&text)));
        Exit::CouldNotRun.into()
    });
    github::resume_commands();
    code
}

fn dispatch(cli: Cli) -> Result<ExitCode, Error> {
    let color = cli.color.apply(matches!(cli.command, Some(Command::Run(_))));
    match cli.command {
        Some(Command::Run(_)) => github::pause_commands(Stream::Stderr),
        None if cli.test.message_format.is_json() => github::pause_commands(Stream::Stderr),
        None | Some(Command::Baseline(_) | Command::Import(_) | Command::Merge(_) | Command::Replay(_)) => {
            github::pause_commands(Stream::Stdout)
        }
        _ => {}
    }
    let exit = match cli.command {
        _ if !cfg!(target_os = "linux") => Err(gpucheck_runner::Error::NotLinux.into()),
        None => commands::test::run(&cli.test, Purpose::Gate, color),
        Some(Command::Baseline(arguments)) => commands::baseline::run(&arguments, color),
        Some(Command::Merge(arguments)) => commands::merge::run(&arguments, color),
        Some(Command::Init(arguments)) => commands::init::run(&arguments),
        Some(Command::Completions { shell }) => commands::print(&Cli::completions(shell)),
        Some(Command::Run(arguments)) => commands::run::run(&arguments, color),
        Some(Command::Build { device, command }) => commands::build::run(&command, device),
        Some(Command::List(selection)) => commands::list::run(&selection, color),
        Some(Command::Explain { kind }) => commands::explain::run(kind),
        Some(Command::Import(arguments)) => commands::import::run(&arguments, color),
        Some(Command::Setup { hardware, nvcc }) => commands::setup::run(hardware, nvcc),
        Some(Command::Nvcc { nvcc, target, arguments }) => nvcc::stand_in(&nvcc, target, arguments),
        Some(Command::Doctor) => commands::doctor::run(),
        Some(Command::Env) => commands::env::run(),
        Some(Command::DescribeTestBinary { arguments }) => cargo::launch::describe(arguments),
        Some(Command::Record(arguments)) => return commands::record::run(&arguments),
        Some(Command::Replay(arguments)) => commands::replay::run(&arguments, color),
        Some(Command::PlayFrames { frames }) => commands::replay::play(&frames),
    };
    exit.map(ExitCode::from)
}

/// The same on every machine and in every release, since shards and fingerprints go by it.
fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part.as_ref()).chain_update([0]));
    u64::from_be_bytes(*hash.finalize().first_chunk().expect("a hash has 32 bytes"))
}
