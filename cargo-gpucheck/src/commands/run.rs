//! `run`: check any program. It keeps its own stdin and stdout, and the report goes to stderr.

use std::path::{Path, PathBuf};

use gpucheck_runtime::__runner::{Config, Job, Start, Subject, choose_backends, project_root};

use crate::cli::RunArguments;
use crate::error::Error;
use crate::exit::Exit;
use crate::schedule::Task;
use crate::terminal::Terminal;

pub(crate) fn run(arguments: &RunArguments, color: bool) -> Result<Exit, Error> {
    let RunArguments { program: words, settings, reports } = arguments;
    let backends = choose_backends(settings.backend.as_deref())?;
    reports.prepare(&[])?;
    let here = std::env::current_dir().map_err(Error::io("find the working directory"))?;
    let config = Config::find(&here)?;
    super::find_hardware(backends, &config)?;
    let program = Path::new(&words[0]);
    let name = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy().into_owned();
    let job = |backend| Job {
        flags: settings.options(),
        selection: words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        ..Job::new(name.clone(), Subject::Program, backend, config.clone())
    };
    let start = Start { program: program.into(), arguments: words[1..].to_vec(), ..Start::default() };
    // Kernel sources tend to sit beside the script or the PTX that the command names.
    let named = words.iter().rev().map(|word| here.join(word)).filter(|path| path.is_file());
    let mut roots = vec![here.clone()];
    roots.extend(named.filter_map(|path| path.parent().map(PathBuf::from)).chain([project_root(&here).to_owned()]));
    let task = |&backend| Task { job: job(backend), start: &start, roots: roots.clone(), ignored: None };
    let tasks: Vec<_> = backends.iter().map(task).collect();
    super::check(&tasks, 1, Terminal::for_program(color, backends), reports).map(|report| Exit::of(&report))
}
