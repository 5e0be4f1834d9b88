//! `cargo gpucheck`: finds, builds and schedules GPU tests, and reports on them. `gpucheck-runtime` runs and judges each.
//!
//! **Internal to gpucheck**, with no stable API. It is a library only so that the end-to-end tests can link it.

#![forbid(unsafe_code)]

mod cargo;
mod cli;
mod commands;
mod error;
mod exit;
mod files;
mod reports;
mod schedule;
mod suite;
mod terminal;
mod wheels;

use std::io::Write;
use std::process::ExitCode;

use colored::Colorize;
use gpucheck_report::render::printable;

use crate::cli::{Cli, Command};
use crate::error::Error;
use crate::exit::Exit;

pub fn main() -> ExitCode {
    let exit = dispatch(Cli::from_environment()).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{} {}", "error:".red().bold(), printable(&error.to_string()));
        Exit::CouldNotRun
    });
    ExitCode::from(exit as u8)
}

fn dispatch(cli: Cli) -> Result<Exit, Error> {
    let color = cli.color.apply(matches!(cli.command, Some(Command::Run(_))));
    match cli.command {
        _ if !cfg!(target_os = "linux") => Err(gpucheck_runtime::__runner::Error::NotLinux.into()),
        None => commands::test::run(&cli.test, color),
        Some(Command::Run(arguments)) => commands::run::run(&arguments, color),
        Some(Command::List(selection)) => commands::list::run(&selection, color),
        Some(Command::Explain { kind }) => commands::explain::run(kind),
        Some(Command::Import(arguments)) => commands::import::run(&arguments, color),
        Some(Command::Setup { hardware }) => commands::setup::run(hardware),
        Some(Command::Doctor) => commands::doctor::run(),
        Some(Command::Env) => commands::env::run(),
        Some(Command::DescribeTestBinary { arguments }) => cargo::launch::describe(arguments),
    }
}
