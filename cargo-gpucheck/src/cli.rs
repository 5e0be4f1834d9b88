//! The command line. Doc comments here are the text of `--help`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
use clap_complete::Shell;
use gpucheck_report::Kind;
use gpucheck_report::protocol::OnFault;
use gpucheck_report::spec::{MAX_DEVICES, parse_timeout};
use gpucheck_runner::{Checkers, Device, Options};

use crate::cargo::CargoFlags;
use crate::commands::init::Service;
use crate::partition::Partition;
use crate::reports::ReportFlags;

const AFTER_HELP: &str = "\
Examples:
  cargo gpucheck                                   run every #[gpu_test]
  cargo gpucheck reduce --checkers racecheck       only tests with `reduce` in their name, under one checker
  cargo gpucheck --all-tests --features cuda       ordinary #[test]s too
  cargo gpucheck --html report.html                a page with the source, pictures and coverage
  cargo gpucheck --partition 1/3 --json 1.json     one shard of three, for `merge`
  cargo gpucheck run -- python3 train.py           any program that uses the CUDA driver

Exit codes: 0 passed, 1 failed, 2 could not run, 3 nothing failed but something was unsupported.";

/// Runs CUDA tests on a CPU simulator that finds memory errors, races and leaks. With no command, builds and runs
/// every #[gpu_test].
#[derive(Parser)]
#[command(version, bin_name = "cargo gpucheck", args_conflicts_with_subcommands = true, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", env = "CARGO_TERM_COLOR", hide_env = true)]
    pub(crate) color: Color,
    #[command(flatten)]
    pub(crate) test: TestArguments,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check any CUDA program, and its child processes
    #[command(
        after_help = "Examples:\n  cargo gpucheck run -- ./app --size 64\n  cargo gpucheck run saxpy.cu\n  cargo gpucheck run --checkers memcheck --html report.html -- python3 train.py"
    )]
    Run(RunArguments),
    /// Run make, CMake or the like with an nvcc whose programs `run` can check
    #[command(
        after_help = "Examples:\n  cargo gpucheck build -- make\n  cargo gpucheck build -- sh -c 'cmake -B checked && cmake --build checked'"
    )]
    Build {
        /// What a build gets that asks for the machine's own GPU [default: sm_80]
        #[arg(long, value_name = "sm_NN")]
        device: Option<Device>,
        /// The command and its arguments
        #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Set up a crate: the dev-dependency, gpucheck.toml, a first test and on request a pipeline
    #[command(after_help = "Example:\n  cargo gpucheck init --ci github")]
    Init(InitArguments),
    /// Record today's findings in gpucheck-baseline.toml, so that only new ones fail
    #[command(
        after_help = "Examples:\n  cargo gpucheck baseline --all-tests\n  cargo gpucheck baseline --from report.json"
    )]
    Baseline(Box<BaselineArguments>),
    /// Join the JSON reports of a run's shards into one verdict and any of the reports
    #[command(after_help = "Example:\n  cargo gpucheck merge shard-*.json --html report.html")]
    Merge(MergeArguments),
    /// Run a program on the real GPU, and save a capture if a kernel faults or the program fails
    #[command(
        after_help = "Examples:\n  cargo gpucheck record -o crash.gpucheck -- ./app\n  cargo gpucheck record --bundle dist/lib"
    )]
    Record(RecordArguments),
    /// Show a capture, and run its launches on the simulator
    #[command(after_help = "Example:\n  cargo gpucheck replay crash.gpucheck --sources .")]
    Replay(ReplayArguments),
    /// The process in which `replay` runs a capture
    #[command(name = crate::commands::replay::SUBCOMMAND, hide = true)]
    PlayFrames { frames: PathBuf },
    /// List the tests that would run
    List(Box<Selection>),
    /// Show a kind of finding: a short bug, its fix, and why it matters
    Explain {
        /// As in out-of-bounds. With none, lists the kinds
        #[arg(value_parser = crate::commands::explain::parse_kind)]
        kind: Option<Kind>,
    },
    /// Install NVIDIA's NVRTC and CUDA headers for this user, for kernels that are compiled at run time
    Setup {
        /// Install compute-sanitizer instead, for `--backend hardware`
        #[arg(long)]
        hardware: bool,
        /// Install the nvcc compiler instead, for `.cu` files and the build scripts that compile them
        #[arg(long)]
        nvcc: bool,
    },
    /// Judge saved logs of compute-sanitizer or cuda-memcheck, as text or XML
    #[command(after_help = "Example:\n  cargo gpucheck import memcheck.log racecheck.log --sarif gpu.sarif")]
    Import(ImportArguments),
    /// Show what this machine has (NVRTC, toolkit, GPU) and how to get what is missing
    Doctor,
    /// Print the shell variables that other runners need for the adapters, and for a crate that links -lcuda or -lcudart
    Env,
    /// Print a shell's completions for cargo-gpucheck
    #[command(after_help = "Example:\n  cargo gpucheck completions zsh > ~/.zfunc/_cargo-gpucheck")]
    Completions { shell: Shell },
    /// What a build script runs in place of nvcc
    #[command(name = crate::nvcc::SUBCOMMAND, hide = true)]
    Nvcc { nvcc: PathBuf, target: crate::nvcc::Target, arguments: Vec<OsString> },
    /// What cargo runs in place of a test binary, so that we learn how it would start it
    #[command(name = crate::cargo::launch::SUBCOMMAND, hide = true)]
    DescribeTestBinary {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, required = true)]
        arguments: Vec<OsString>,
    },
}

impl Cli {
    pub(crate) fn completions(shell: Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "cargo-gpucheck", &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }

    /// Exits on a usage error or `--help`.
    pub(crate) fn from_environment() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        // Cargo passes the subcommand's own name first.
        if words.get(1).is_some_and(|word| word == "gpucheck") {
            words.remove(1);
        }
        // People bring `-- --ignored` from `cargo test`, and here both kinds of flag are ours.
        let command = Self::command();
        let takes_a_program =
            |word: &OsString| word != "list" && word != "baseline" && command.find_subcommand(word).is_some();
        if let Some(dashes) = words.iter().position(|word| word == "--")
            && !words[..dashes].iter().skip(1).any(takes_a_program)
        {
            words.remove(dashes);
        }
        let cli = Self::parse_from(words);
        // After a flag, a subcommand would be a filter, and passing tests would be taken for its verdict.
        let first = cli.test.selection.filters.first().filter(|_| !cli.test.selection.exact);
        if let Some(name) = first.filter(|name| command.find_subcommand(name).is_some()) {
            let message = format!(
                "`{name}` comes before its options, as in `cargo gpucheck {name} --help`; to filter tests, give more or less of their name"
            );
            Self::command().error(ErrorKind::InvalidSubcommand, message).exit();
        }
        cli
    }
}

#[derive(Args)]
pub(crate) struct TestArguments {
    /// How many tests to run at once [default: one per core]
    #[arg(short, long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Show what passing tests printed too
    #[arg(long, aliases = ["nocapture", "no-capture"])]
    pub(crate) show_output: bool,
    /// Save a capture of each failing test in this folder, for `replay`
    #[arg(long, value_name = "FOLDER")]
    pub(crate) capture: Option<PathBuf>,
    /// With json, stdout has cargo's own messages and one like them for each finding, for an editor
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    pub(crate) message_format: MessageFormat,
    #[command(flatten)]
    pub(crate) settings: Settings,
    #[command(flatten)]
    pub(crate) reports: ReportFlags,
    #[command(flatten)]
    pub(crate) selection: Selection,
}

#[derive(Args)]
pub(crate) struct RunArguments {
    /// The program, or .cu files to compile, and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(crate) program: Vec<OsString>,
    /// Put this [profile.NAME] of gpucheck.toml on top [default: GPUCHECK_PROFILE]
    #[arg(short = 'P', long, value_name = "NAME")]
    pub(crate) check_profile: Option<String>,
    #[command(flatten)]
    pub(crate) settings: Settings,
    #[command(flatten)]
    pub(crate) reports: ReportFlags,
}

#[derive(Args)]
pub(crate) struct RecordArguments {
    /// Where to save the capture
    #[arg(short, long, value_name = "FILE", default_value = "crash.gpucheck")]
    pub(crate) output: PathBuf,
    /// How much to keep
    #[arg(long, value_name = "LEVEL", default_value = "default")]
    pub(crate) level: Level,
    /// Run nothing, and write the recorder into this folder, to ship with an application
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["program", "output", "level"])]
    pub(crate) bundle: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "bundle", trailing_var_arg = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Level {
    /// No contents of any buffer
    Default,
    /// All that is needed to run it again exactly, up to 256 MiB
    Full,
}

#[derive(Args)]
pub(crate) struct ReplayArguments {
    /// What `record` or `--capture` saved
    pub(crate) capture: PathBuf,
    /// Show source lines from the files in this folder. Without it, no other file is read
    #[arg(long, value_name = "FOLDER")]
    pub(crate) sources: Option<PathBuf>,
    /// Some of memcheck,initcheck,racecheck,synccheck, or none [default: all]
    #[arg(long, value_name = "LIST")]
    pub(crate) checkers: Option<Checkers>,
    /// The longest that it may run, as in 30s or 2m
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout, default_value = "15m")]
    pub(crate) timeout: Option<Duration>,
    /// Decides the order of threads [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    #[command(flatten)]
    pub(crate) reports: ReportFlags,
}

#[derive(Args)]
pub(crate) struct InitArguments {
    /// Add a pipeline for this service
    #[arg(long, value_name = "SERVICE")]
    pub(crate) ci: Option<Service>,
    /// The package to set up, in a workspace that has several
    #[arg(short, long, value_name = "NAME")]
    pub(crate) package: Option<String>,
    /// The Cargo.toml to use
    #[arg(long, value_name = "PATH")]
    pub(crate) manifest_path: Option<String>,
}

#[derive(Args)]
pub(crate) struct BaselineArguments {
    /// Take the findings from this JSON report, as of `run`, `import` or `merge`, and run nothing
    #[arg(long, value_name = "REPORT")]
    pub(crate) from: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) test: TestArguments,
}

#[derive(Args)]
pub(crate) struct MergeArguments {
    /// What each shard wrote with --json
    #[arg(value_name = "REPORT", required = true)]
    pub(crate) parts: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reports: ReportFlags,
}

#[derive(Args)]
pub(crate) struct ImportArguments {
    /// Other output, timestamps and several runs may be mixed in
    #[arg(value_name = "LOG", required = true)]
    pub(crate) logs: Vec<PathBuf>,
    /// Put this [profile.NAME] of gpucheck.toml on top [default: GPUCHECK_PROFILE]
    #[arg(short = 'P', long, value_name = "NAME")]
    pub(crate) check_profile: Option<String>,
    #[command(flatten)]
    pub(crate) reports: ReportFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Test selection")]
pub(crate) struct Selection {
    /// Only tests whose name contains one of these
    #[arg(value_name = "FILTER")]
    pub(crate) filters: Vec<String>,
    /// Filters match whole names
    #[arg(long)]
    pub(crate) exact: bool,
    /// Leave out tests whose name contains this
    #[arg(long, value_name = "FILTER")]
    pub(crate) skip: Vec<String>,
    /// Only #[ignore]d tests
    #[arg(long, conflicts_with = "include_ignored")]
    pub(crate) ignored: bool,
    /// #[ignore]d tests too
    #[arg(long)]
    pub(crate) include_ignored: bool,
    /// Ordinary #[test]s too, each on the simulator in its own process
    #[arg(long)]
    pub(crate) all_tests: bool,
    /// Build cudarc and CubeCL as they are, which leaves launch arguments and the pool's pieces unchecked
    #[arg(long)]
    pub(crate) no_adapters: bool,
    /// Only the Ith of N shards of the selected tests
    #[arg(long, value_name = "I/N")]
    pub(crate) partition: Option<Partition>,
    /// Put this [profile.NAME] of gpucheck.toml on top [default: GPUCHECK_PROFILE]
    #[arg(short = 'P', long, value_name = "NAME")]
    pub(crate) check_profile: Option<String>,
    #[command(flatten)]
    pub(crate) cargo: CargoFlags,
}

impl Selection {
    /// Of the packages that are built, and in all shards together.
    pub(crate) fn takes_every_test(&self) -> bool {
        let has_all_targets = !self.cargo.selects_targets() || self.cargo.tests || self.cargo.all_targets;
        self.filters.is_empty() && self.skip.is_empty() && !self.ignored && has_all_targets
    }
}

#[derive(Args)]
#[command(next_help_heading = "Checking")]
pub(crate) struct Settings {
    /// Some of memcheck,initcheck,racecheck,synccheck,leakcheck, or none [default: all]
    #[arg(long, value_name = "LIST")]
    checkers: Option<Checkers>,
    /// The longest that one test or program may run, as in 30s or 2m
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Decides the order of threads and the garbage in unwritten memory [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run under this many seeds, counting up from --seed [default: 1, or 3 where a lock or flag ordered something]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    schedules: Option<u32>,
    /// After an invalid access: go on to find more, or stop with the error that a GPU gives [default: continue]
    #[arg(long, value_name = "WHAT", value_parser = on_fault())]
    on_fault: Option<OnFault>,
    /// Take on the limits of sm_75, sm_80, sm_86, sm_89, sm_90, sm_100 or sm_120, and refuse newer PTX targets
    #[arg(long, value_name = "sm_NN")]
    pub(crate) device: Option<Device>,
    /// How many simulated devices there are [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEVICES)))]
    devices: Option<u32>,
    /// Warn of each instruction that makes a NaN from values that are not NaN
    #[arg(long)]
    nan: bool,
    /// sim, hardware (a GPU under compute-sanitizer), both, or native (a GPU with no checks) [default: GPUCHECK_BACKEND, else sim]
    #[arg(long, value_name = "NAME")]
    pub(crate) backend: Option<String>,
}

impl Settings {
    pub(crate) fn options(&self) -> Options {
        let Self { ref checkers, timeout, seed, schedules, on_fault, device, devices, nan, backend: _ } = *self;
        Options {
            checkers: checkers.clone(),
            timeout,
            seed,
            schedules,
            on_fault,
            device,
            devices,
            nan: nan.then_some(true),
        }
    }
}

fn on_fault() -> impl TypedValueParser<Value = OnFault> {
    let mode = |name: String| if name == "error" { OnFault::Error } else { OnFault::Continue };
    PossibleValuesParser::new(["continue", "error"]).map(mode)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum MessageFormat {
    Human,
    Json,
    /// The same, with colours in the rendered text
    JsonDiagnosticRenderedAnsi,
}

impl MessageFormat {
    pub(crate) fn is_json(self) -> bool {
        self != Self::Human
    }

    pub(crate) fn for_cargo(self) -> &'static str {
        match self {
            Self::Human => "json-render-diagnostics",
            Self::Json => "json",
            Self::JsonDiagnosticRenderedAnsi => "json-diagnostic-rendered-ansi",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Color {
    Auto,
    Always,
    Never,
}

impl Color {
    /// Decides for the stream that will carry the report, and sets `colored` to match.
    pub(crate) fn apply(self, report_on_stderr: bool) -> bool {
        let terminal = io::stderr().is_terminal() && (report_on_stderr || io::stdout().is_terminal());
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let color = self == Self::Always || (self == Self::Auto && terminal && !refused);
        colored::control::set_override(color);
        color
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Also runs clap's own consistency checks.
    #[test]
    fn the_manual_names_every_flag() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/command-line.md")).unwrap();
        Cli::command().debug_assert();
        for flag in Cli::command().get_arguments().filter_map(clap::Arg::get_long) {
            assert!(manual.contains(&format!("`--{flag}")), "--{flag}");
        }
    }
}
