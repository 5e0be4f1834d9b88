//! The processes that a program leaves running when it ends.

use std::fs::{self, DirEntry};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use gpucheck_report::protocol::FOLDER_VARIABLE;

const TIME_TO_FINISH: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Leftover {
    pub(super) id: u32,
    pub(super) has_driver: bool,
}

/// Gives them a moment to finish, and returns the rest. `leader` leads the program's group, if it had one of its own.
pub(super) fn outlast(leader: Option<u32>, folder: &Path) -> Vec<Leftover> {
    let folder = std::path::absolute(folder).unwrap_or_default();
    let variable = [FOLDER_VARIABLE.as_bytes(), b"=", folder.as_os_str().as_encoded_bytes()].concat();
    let started = Instant::now();
    loop {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let left: Vec<_> = processes.filter_map(|process| leftover(&process, leader, &variable)).collect();
        if left.is_empty() || started.elapsed() > TIME_TO_FINISH {
            return left;
        }
        thread::sleep(PAUSE);
    }
}

/// One that has left the group still has the run's variable, or it could report nothing.
fn leftover(process: &DirEntry, leader: Option<u32>, variable: &[u8]) -> Option<Leftover> {
    let id = process.file_name().to_str()?.parse().ok().filter(|&id| Some(id) != leader)?;
    let read = |name: &str| fs::read(process.path().join(name)).unwrap_or_default();
    let status = String::from_utf8_lossy(&read("stat")).into_owned();
    let [state, _, group, ..] = status.rsplit_once(") ")?.1.split(' ').collect::<Vec<_>>()[..] else { return None };
    let is_ours = leader.is_some_and(|leader| group.parse() == Ok(leader))
        || read("environ").split(|&byte| byte == 0).any(|entry| entry == variable);
    let has_driver = || String::from_utf8_lossy(&read("maps")).contains("/libcuda.so");
    (is_ours && state != "Z").then(|| Leftover { id, has_driver: has_driver() })
}
