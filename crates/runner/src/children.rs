//! What the run's board says of its processes: whether there were several, which got out of sight, and what they missed.

use std::fs;
use std::path::Path;

use gpucheck_report::Unsupported;
use gpucheck_report::protocol::{Board, Escape, LACKED_LIBRARIES};

pub(super) fn make_board(folder: &Path) -> std::io::Result<()> {
    // Written rather than sized, so that a full disk is an error here and not a signal in the test.
    fs::write(folder.join(Board::FILE), [0; Board::BYTES])
}

fn read_board(folder: &Path) -> Option<(u32, Vec<(Escape, String)>)> {
    Board::read(&fs::read(folder.join(Board::FILE)).ok()?)
}

/// What the run's processes said of those that the simulator could not watch.
pub(super) fn escapes(folder: &Path) -> Vec<Unsupported> {
    let Some((_, escapes)) = read_board(folder) else {
        return vec![Unsupported::new("the record of the run's processes is gone or damaged")];
    };
    let describe = |(escape, name): (Escape, String)| {
        let (what, help) = match escape {
            Escape::OtherDriver => (
                format!("a process loaded another driver, `{name}`, and so used CUDA unwatched"),
                "load `libcuda.so.1` by its plain name, and link with no RPATH to it or with `-Wl,--enable-new-dtags`",
            ),
            Escape::OutOfReach => (
                format!("`{name}` was started where it cannot reach the simulator, and so went unwatched"),
                "start it as the same user, and with gpucheck's cache and temporary folder in view",
            ),
            Escape::Privileged => (
                format!("`{name}` runs as another user or group, and so it and its children went unwatched"),
                "start the program directly, and run gpucheck as the user that it needs",
            ),
            Escape::NoJournal => (
                format!("a process called the driver and could not record what it found: {name}"),
                "let it open files in the temporary folder, as the user that gpucheck runs as",
            ),
        };
        Unsupported { help: Some(help.to_owned()), ..Unsupported::new(what) }
    };
    escapes.into_iter().map(describe).collect()
}

/// Those of NVIDIA's libraries that a run which failed had asked for in vain. One that copes without them is checked as it ran.
pub(super) fn missed_libraries(folder: &Path, program: &Path, exit_code: Option<i32>) -> Vec<Unsupported> {
    const LOADER_FAILED: i32 = 127;
    let mut names = Vec::from_iter(Board::missed_libraries(&fs::read(folder.join(Board::FILE)).unwrap_or_default()));
    if exit_code == Some(LOADER_FAILED) && read_board(folder).is_some_and(|(only, _)| only == 0) {
        // It never started, so the names that it links must tell.
        let bytes = fs::read(program).unwrap_or_default();
        let linked = bytes.split(|&byte| byte == 0).filter(|text| text.starts_with(b"lib"));
        let lacked = linked.filter_map(|name| LACKED_LIBRARIES.iter().find(|it| name.starts_with(it.0.as_bytes())));
        names.extend(lacked.map(|it| it.1));
    }
    let describe = |name| Unsupported {
        help: Some("check that code on a GPU, with `--backend hardware`, or `skip` it on the simulator".to_owned()),
        ..Unsupported::new(format!("{name}, a library of NVIDIA's that gpucheck does not simulate"))
    };
    names.into_iter().map(describe).collect()
}

pub(super) fn was_alone(folder: &Path, first: u32) -> bool {
    read_board(folder).is_some_and(|(only, _)| only == first)
}
