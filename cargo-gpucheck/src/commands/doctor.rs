//! `doctor`: what this machine has, what each thing is needed for, and how to get what is missing.

use std::env;
use std::path::Path;

use colored::Colorize;
use gpucheck_report::render::one_line;
use gpucheck_runner::{Config, Sanitizer, answer_of, load_environment};
use gpucheck_toolkit::Search;

use crate::error::Error;
use crate::exit::Exit;
use crate::wheels;

enum State {
    Present(String),
    /// With what it is for. Only some projects need it.
    Absent(&'static str),
    Broken(String),
}

pub(crate) fn run() -> Result<Exit, Error> {
    let current = |name: &str| env::var_os(name);
    let search = Search::new(&current);
    let version = |program: Option<&Path>, marker: &str, advice| {
        let Some(program) = program else { return State::Absent(advice) };
        let output = answer_of(program, &["--version"]).unwrap_or_default();
        let number = output.split_once(marker).and_then(|(_, rest)| rest.split([' ', ',', '\n']).next());
        match number {
            Some(number) => State::Present(format!("{number}, {}", program.display())),
            None => State::Broken(format!("`{} --version` failed: install it again", program.display())),
        }
    };
    let tool = |name: &str, marker, advice| version(search.program(name).as_deref(), marker, advice);
    let simulator = match load_environment(&current) {
        Ok(_) => State::Present(format!("gpucheck {}, {}", env!("CARGO_PKG_VERSION"), env::consts::ARCH)),
        Err(error) => State::Broken(error.to_string()),
    };
    let [nvrtc, headers] = nvrtc(&search);
    let rows = [
        ("simulator", simulator),
        ("cargo", tool("cargo", "cargo ", "checking a crate's tests needs it: see https://rustup.rs")),
        ("NVRTC", nvrtc),
        ("CUDA headers", headers),
        ("curl", tool("curl", "curl ", "only `cargo gpucheck setup` needs it: install your system's package")),
        ("toolkit (nvcc)", version(crate::nvcc::find().as_deref(), "release ", NO_NVCC)),
        ("GPU", gpus(&search)),
        ("compute-sanitizer", sanitizer(&search)),
    ];
    let lines = rows.iter().map(|(name, state)| {
        let (word, text) = match state {
            State::Present(text) => ("ok".green(), text.as_str()),
            State::Absent(advice) => ("absent".yellow(), *advice),
            State::Broken(text) => ("broken".red().bold(), text.as_str()),
        };
        format!("{name:<18} {word:<7} {}\n", one_line(text))
    });
    super::print(&lines.collect::<String>())?;
    Ok(if matches!(rows[0].1, State::Broken(_)) { Exit::CouldNotRun } else { Exit::Passed })
}

const NO_NVCC: &str = "only `.cu` files and the scripts that compile them need it: run `cargo gpucheck setup --nvcc`";
const NO_SANITIZER: &str = "only `--backend hardware` needs it: run `cargo gpucheck setup --hardware`";

fn nvrtc(search: &Search) -> [State; 2] {
    const NO_NVRTC: &str = "kernels compiled at run time, as by `compile_ptx`, need it: run `cargo gpucheck setup`";
    const NO_HEADERS: &str = "kernels that include `cuda_fp16.h` and the like need them: run `cargo gpucheck setup`";
    let Some(nvrtc) = search.nvrtc() else { return [State::Absent(NO_NVRTC), State::Absent(NO_HEADERS)] };
    let version = nvrtc.version().unwrap_or_default();
    let library = if nvrtc.from_setup && !search.install_folder().is_some_and(wheels::is_whole) {
        State::Broken("some of its files are lost or cut short: run `cargo gpucheck setup`".to_owned())
    } else {
        State::Present(format!("{version}, {}", nvrtc.library.display()))
    };
    let headers = match &nvrtc.headers {
        Some(headers) => State::Present(headers.display().to_string()),
        None if version.starts_with("13") => State::Absent(NO_HEADERS),
        None => State::Absent("this NVRTC has none beside it: install the headers of the same CUDA version"),
    };
    [library, headers]
}

fn gpus(search: &Search) -> State {
    const NO_GPU: &str = "the simulator needs none; the other backends need one, and NVIDIA's driver";
    let query = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"];
    let list = search.program("nvidia-smi").and_then(|program| answer_of(&program, &query)).unwrap_or_default();
    let gpus = list.lines().filter_map(|line| match line.split(", ").collect::<Vec<_>>()[..] {
        [name, capability, driver] => Some(format!("{name} (sm_{}, driver {driver})", capability.replace('.', ""))),
        _ => None,
    });
    gpus.reduce(|all, gpu| format!("{all}, {gpu}")).map_or(State::Absent(NO_GPU), State::Present)
}

fn sanitizer(search: &Search) -> State {
    let config = env::current_dir().ok().and_then(|here| Config::find(&here, None).ok()).unwrap_or_default();
    match Sanitizer::find(config.sanitizer.as_deref(), search) {
        Ok(Sanitizer { program, version }) => State::Present(format!("{version}, {}", program.display())),
        Err(gpucheck_runner::Error::NoSanitizer) => State::Absent(NO_SANITIZER),
        Err(error) => State::Broken(error.to_string()),
    }
}
