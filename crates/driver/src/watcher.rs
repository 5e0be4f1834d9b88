//! The thread that keeps stalled launches going, and says when nothing can end their wait.
//!
//! It lasts only as long as there are any.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gpucheck_report::Unsupported;
use gpucheck_sim::{Awaits, Call};

use crate::error::Result;
use crate::host::{self, Thread};
use crate::session::{Needs, Session, spawn};

const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// The threads are not seen all at once, so one look can miss a wake-up.
const LOOKS: u32 = 4;
/// How long the program may wait in vain, while it has a thread that could yet submit work or write memory.
const PATIENCE_FOR_WORK: Duration = Duration::from_secs(10);
const PATIENCE_FOR_HOST: Duration = Duration::from_secs(60);
/// A program that has made a query so lately counts as waiting.
const QUERY_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Watcher {
    is_running: bool,
    /// The calls that are waiting for the device.
    pub(crate) waiters: BTreeMap<Thread, Call>,
    pub(crate) last_query: Option<Instant>,
    /// The address of the program's last access to a guarded page, and how often that has changed.
    pub(crate) accesses: (u64, u64),
}

impl Session {
    pub(crate) fn start_watcher_if_needed(&mut self) {
        if !self.watcher.is_running && self.simulator.awaits().is_some() {
            self.watcher.is_running = true;
            let shared = self.shared;
            let watch = move || Session::open(shared, "gpucheck").run(Needs::Nothing, &mut Session::watch);
            if let Err(error) = spawn("gpucheck-watch", watch) {
                let call = self.call();
                let gap = Unsupported::new(format!("a kernel that waits, with no thread to resume it: {error}"));
                self.simulator.report_unsupported(call, gap);
                self.end_launches();
            }
        }
    }

    /// Runs each stalled launch to its end, with no more help from the program.
    pub(crate) fn end_launches(&mut self) {
        while self.simulator.awaits().is_some() {
            if !self.simulate(0, |simulator| simulator.resume()) {
                self.simulate(0, |simulator| simulator.give_up_waiting(None));
            }
        }
    }

    /// What the program does while a launch runs goes unseen, so it gets a moment to finish what it is doing.
    fn let_accesses_end(&mut self) -> Result {
        for _ in 0..16 {
            let before = self.watcher.accesses;
            self.unlocked(|| std::thread::sleep(2 * SHORTEST_NAP))?;
            if self.watcher.accesses == before {
                break;
            }
        }
        Ok(())
    }

    fn watch(&mut self) -> Result {
        let (mut nap, mut stuck_looks, mut waited_since, mut launches) = (SHORTEST_NAP, 0, None, 0);
        let is_test = std::env::args_os().any(|argument| argument == "--exact");
        while self.simulator.awaits().is_some() {
            // A test harness's main thread wakes only to say that a test is slow.
            let is_main_a_harness = is_test && !self.threads.values().any(|thread| thread.locals.is_of_main_thread());
            let are_stuck = self.unlocked(|| {
                std::thread::sleep(nap);
                nap == LONGEST_NAP && host::are_others_stuck(is_main_a_harness)
            })?;
            self.let_accesses_end()?;
            if self.simulate(0, |simulator| simulator.resume()) {
                (nap, stuck_looks, waited_since) = (SHORTEST_NAP, 0, None);
                self.wake_others();
                continue;
            }
            (nap, stuck_looks) = (LONGEST_NAP.min(2 * nap), if are_stuck { stuck_looks + 1 } else { 0 });
            let is_awaited = !self.watcher.waiters.is_empty()
                || self.watcher.last_query.is_some_and(|it| it.elapsed() < QUERY_LASTS);
            // A thread that is still launching may be on its way to a collective.
            let is_busy = std::mem::replace(&mut launches, self.simulator.tally().launches) != launches;
            let is_awaited = is_awaited && !(is_busy && self.simulator.awaits() == Some(Awaits::Host));
            waited_since = is_awaited.then(|| waited_since.unwrap_or_else(Instant::now));
            let patience =
                if self.simulator.awaits() == Some(Awaits::Host) { PATIENCE_FOR_HOST } else { PATIENCE_FOR_WORK };
            let has_lost_patience = waited_since.is_some_and(|since: Instant| since.elapsed() > patience);
            if stuck_looks >= LOOKS || has_lost_patience || host::is_past(self.settings.deadline_ms) {
                let waiter = self.watcher.waiters.values().next().copied();
                self.simulate(0, |simulator| simulator.give_up_waiting(waiter));
                (stuck_looks, waited_since) = (0, None);
                self.wake_others();
            }
        }
        self.watcher.is_running = false;
        Ok(())
    }
}
