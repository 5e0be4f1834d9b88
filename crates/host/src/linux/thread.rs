//! The program's threads.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// A host thread. The state behind it lives in the driver, so that calls from thread-local destructors still work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread(pub u64);

impl Thread {
    pub fn current() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
        if NUMBER.get() == 0 {
            NUMBER.set(COUNT.fetch_add(1, Ordering::Relaxed) + 1);
        }
        Self(NUMBER.get())
    }
}

fn tasks() -> impl Iterator<Item = PathBuf> {
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten().map(|task| task.path())
}

/// How many threads there are, and how many of them are running or ready to.
fn count_threads() -> (usize, usize) {
    // The folder has two links of its own, and one for each thread.
    if fs::metadata("/proc/self/task").is_ok_and(|folder| folder.nlink() == 3) {
        return (1, 1);
    }
    let statuses: Vec<_> = tasks().filter_map(|task| fs::read(task.join("stat")).ok()).collect();
    let is_busy = |status: &&Vec<u8>| {
        let after_name = status.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        matches!(after_name, [_, b'R' | b'D', ..])
    };
    (statuses.len(), statuses.iter().filter(is_busy).count())
}

pub fn is_another_running() -> bool {
    count_threads().1 != 1
}

/// How often the other threads have stopped running.
pub fn switches_of_others() -> i64 {
    let switches = |who| {
        // SAFETY: zeros are a valid `rusage`, which it fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        usage.ru_nvcsw + usage.ru_nivcsw
    };
    // This thread may be stopped between two questions, and under load asking makes that likely. Under a tracer it is certain.
    let mut others = 0;
    for _ in 0..100 {
        let [before, all, after] = [libc::RUSAGE_THREAD, libc::RUSAGE_SELF, libc::RUSAGE_THREAD].map(switches);
        others = all - after;
        if before == after {
            break;
        }
    }
    others
}

/// Whether every other thread waits, with no time limit, for another to wake it. The main thread's limit may be ignored.
pub fn are_others_stuck(ignores_main_limit: bool) -> bool {
    let waits_for_ever = |task: &PathBuf| {
        let is_exempt = ignores_main_limit && task.ends_with(std::process::id().to_string());
        // The call's number, and then its arguments.
        let call = fs::read_to_string(task.join("syscall")).unwrap_or_default();
        let words: Vec<&str> = call.split(' ').collect();
        matches!(words[..], [number, _, _, _, limit, ..] if number.parse() == Ok(libc::SYS_futex) && (limit == "0x0" || is_exempt))
    };
    // This thread is the one. Another that has just ended counts too, as it may have woken a third.
    tasks().filter(|task| !waits_for_ever(task)).count() == 1
}

/// Waits until every other thread has ended or is asleep, or until the deadline.
pub fn let_other_threads_finish(deadline: Instant) {
    /// The threads are not seen all at once, so one look can miss a lock that passes between two. One of those then stops running.
    const QUIET_LOOKS: u32 = 2;
    let (mut quiet_looks, mut switches) = (0, switches_of_others());
    while quiet_looks < QUIET_LOOKS && Instant::now() < deadline {
        let (threads, busy) = count_threads();
        // This thread is one of the busy ones.
        if busy <= 1 && threads <= 2 {
            return;
        }
        let is_quiet = std::mem::replace(&mut switches, switches_of_others()) == switches && busy <= 1;
        quiet_looks = if is_quiet { quiet_looks + 1 } else { 0 };
        if !is_quiet {
            thread::sleep(Duration::from_micros(500));
        }
    }
}
