//! The driver's life in a process: the first call, forks, the runner's queries, and exit.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use gpucheck_report::protocol::{Control, Event, VERSION};
use gpucheck_sim::Awaits;

use crate::driver::Driver;
use crate::error::{Code, Refuse, Result};
use crate::host;
use crate::session::{Needs, Session, Shared};

/// How long a query or the exit waits for host functions, which may themselves be waiting for the program.
const PATIENCE: Duration = Duration::from_secs(2);
const TIME_FOR_THREADS: Duration = Duration::from_secs(1);

/// Behind a pointer, so that the child of a fork can walk away from its parent's lock and journal.
static SHARED: AtomicPtr<OnceLock<Shared>> = AtomicPtr::new(ptr::null_mut());
static WAS_INITIALISED: AtomicBool = AtomicBool::new(false);
static FORKED_AFTER_INIT: AtomicBool = AtomicBool::new(false);

/// Starts the driver at the first call.
pub(crate) fn shared() -> &'static Shared {
    loop {
        if let Some(cell) = cell() {
            return cell.get_or_init(|| Shared::new(Driver::start()));
        }
        host::prepare_process(in_child_of_fork);
        let fresh = Box::leak(Box::default());
        let _ = SHARED.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    }
}

fn cell() -> Option<&'static OnceLock<Shared>> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }
}

/// The driver, if the program has called it.
pub(crate) fn started() -> Option<&'static Shared> {
    cell()?.get()
}

extern "C" fn in_child_of_fork() {
    SHARED.store(ptr::null_mut(), Ordering::Release);
    FORKED_AFTER_INIT.store(WAS_INITIALISED.load(Ordering::Relaxed), Ordering::Relaxed);
}

/// The loader runs this after the program's own exit handlers and static destructors, which may still free memory.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    // With another thread still in a kernel there is no `Exit` event, and the tally tells of the unfinished work.
    if let Some(mut session) = open_for_exit() {
        session.run(Needs::Nothing, &mut Session::finish);
    }
}

/// What a detached thread is about to free would otherwise be a leak in some runs and not in others.
///
/// `cuInit` registers this, so it runs before the handlers that take the program's kernels and globals away.
fn before_exit(_code: i32) {
    if open_for_exit().is_some_and(|session| session.may_leak()) {
        host::let_other_threads_finish(Instant::now() + TIME_FOR_THREADS);
    }
}

pub(crate) fn open_for_exit() -> Option<Session> {
    Session::open_by(started()?, "exit", Instant::now() + PATIENCE)
}

/// See [`gpucheck_report::protocol::CONTROL_SYMBOL`]. A query alone does not count as having reached the driver.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_control(request: u32) -> u32 {
    if let Some(shared) = started() {
        Session::open(shared, "gpucheck").run(Needs::Nothing, &mut |session| {
            session.flush()?;
            if request != Control::Flush as u32 {
                session.simulator.reset_findings();
            }
            if request == Control::SetAside as u32 {
                session.simulator.record(Event::Keep);
            }
            Ok(())
        });
    }
    VERSION
}

/// See [`gpucheck_report::protocol::REPLAY_SYMBOL`].
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_replay(start: *const u8, length: usize) -> Code {
    // SAFETY: the runner lends these bytes for the call.
    let capture = gpucheck_capture::Capture::parse(unsafe { std::slice::from_raw_parts(start, length) });
    Session::open(shared(), "replay")
        .run(Needs::Nothing, &mut |session| session.replay(capture.as_ref().map_err(|_| Code::INVALID_IMAGE)?))
}

impl Session {
    pub(crate) fn note_initialised(&self) {
        if !WAS_INITIALISED.swap(true, Ordering::Relaxed) {
            gpucheck_host::within::at_exit(before_exit);
        }
    }

    pub(crate) fn refuse_after_fork(&self) -> Result {
        if FORKED_AFTER_INIT.load(Ordering::Relaxed) {
            let help = "fork before `cuInit`, or start the child as a new program";
            return Err(Code::NOT_INITIALIZED.misuse("this process was forked after `cuInit`", help));
        }
        Ok(())
    }

    /// Lets the work behind host functions run, and launches that only need time. It is no host wait, so it hides no race.
    fn flush(&mut self) -> Result {
        let deadline = Instant::now() + PATIENCE;
        let is_busy = |it: &Self| it.host_functions.is_busy() || it.simulator.awaits() == Some(Awaits::Time);
        while is_busy(self) && !self.thread().is_in_host_function && Instant::now() < deadline {
            self.sleep(Some(deadline.saturating_duration_since(Instant::now())))?;
        }
        self.simulator.record_counts();
        self.process.flush_output();
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.end_launches();
        self.flush()?;
        self.end_launches();
        self.simulator.stop_guarding_all();
        self.report_leaks();
        self.simulator.record(Event::Exit);
        Ok(())
    }
}
