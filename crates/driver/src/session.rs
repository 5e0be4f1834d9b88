//! One call's hold on the driver: the lock, the checks that all calls share, waiting, and what a failure becomes.

use std::ops::{Deref, DerefMut};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use gpucheck_host::stack::Interrupted;
use gpucheck_report::Checker;
use gpucheck_report::protocol::{Event, Tally};
use gpucheck_sim::{Call, HostStack, Mark};

use crate::driver::Driver;
use crate::error::{Code, Error, Refuse, Result};
use crate::host::{self, DefaultFloatMode, Thread, guard};
use crate::layer;

pub(crate) struct Shared {
    driver: Mutex<Driver>,
    /// Signalled when a host function is due, and when one or a stalled launch has got further.
    changed: Condvar,
}

impl Shared {
    pub(crate) fn new(driver: Driver) -> Self {
        Self { driver: Mutex::new(driver), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Driver> {
        self.driver.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What must hold before a call is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    /// `cuInit`. Programs make these calls to learn whether it has been called, and they outlast a sticky error.
    Init,
    /// `cuInit`, no sticky error, and a thread that is not in a host function.
    Device,
}

pub(crate) struct Session {
    pub(crate) shared: &'static Shared,
    /// None only while waiting.
    guard: Option<MutexGuard<'static, Driver>>,
    /// The exported name, with its suffixes.
    symbol: &'static str,
    stack: Option<HostStack>,
    /// The program's code, if a fault has brought it here.
    interrupted: Option<Interrupted>,
}

/// Starts a thread of the driver's, with what C programs get for a stack, as kernels and host functions run on it.
pub(crate) fn spawn(name: &str, life: impl FnOnce() -> Code + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(life).map(drop)
}

impl Session {
    pub(crate) fn open(shared: &'static Shared, symbol: &'static str) -> Self {
        Self::open_at(shared, symbol, None)
    }

    pub(crate) fn open_at(shared: &'static Shared, symbol: &'static str, interrupted: Option<Interrupted>) -> Self {
        Self { shared, guard: Some(shared.lock()), symbol, stack: None, interrupted }
    }

    /// None if another thread stays inside the driver until the deadline.
    pub(crate) fn open_by(shared: &'static Shared, symbol: &'static str, deadline: Instant) -> Option<Self> {
        let guard = loop {
            match shared.driver.try_lock() {
                Ok(guard) => break guard,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return None,
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        Some(Self { shared, guard: Some(guard), symbol, stack: None, interrupted: None })
    }

    /// Does the call, and records what its failure or its panic means.
    pub(crate) fn run(&mut self, needs: Needs, body: &mut dyn FnMut(&mut Self) -> Result) -> Code {
        if let Some(code) = self.breakdown {
            return code;
        }
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            self.take_over();
            let result = self.admit(needs).and_then(|()| body(self));
            let code = result.map_or_else(|error| self.report(error), |()| Code::SUCCESS);
            self.hand_back();
            code
        }));
        let code = outcome.unwrap_or_else(|_| {
            self.guard.get_or_insert_with(|| self.shared.lock());
            self.process.record(&Event::Bug { message: format!("{}, in `{}`", host::last_panic(), self.name()) });
            // Nothing would judge an access any more, and so nothing would open its page.
            guard::lower(0..u64::MAX, guard::Level::Open);
            guard::leave_driver();
            *self.breakdown.insert(Code::UNKNOWN)
        });
        if self.breakdown.is_some() || self.simulator.has_host_call() {
            self.wake_others();
        }
        code
    }

    /// Follows each taking of the lock. The program has been running.
    fn take_over(&mut self) {
        host::forget_readable_pages();
        guard::enter_driver();
        let interrupted = self.interrupted;
        let Driver { simulator, process, .. } = &mut **self;
        simulator.compare_unguarded(&mut || process.stack_of(interrupted));
    }

    /// Comes before each letting go of it.
    fn hand_back(&mut self) {
        self.start_watcher_if_needed();
        self.simulator.update_guards();
        self.process.publish(self.simulator.tally());
        guard::leave_driver();
    }

    fn admit(&mut self, needs: Needs) -> Result {
        match needs {
            Needs::Nothing => Ok(()),
            Needs::Init if self.devices.is_empty() => Err(Code::NOT_INITIALIZED.into()),
            Needs::Init => Ok(()),
            Needs::Device if self.devices.is_empty() => {
                self.refuse_after_fork()?;
                Err(Code::NOT_INITIALIZED.misuse("the driver is not initialised", "call `cuInit(0)` first"))
            }
            Needs::Device => {
                self.refuse_in_host_function()?;
                let Some(code) = self.sticky_error else { return Ok(()) };
                // A program that only cleans up has nothing left to check.
                if ["Launch", "Alloc", "Malloc", "ModuleLoad", "cublas", "curand", "nccl"]
                    .iter()
                    .any(|it| self.name().contains(it))
                    && !self.name().contains("Destroy")
                {
                    self.simulator.note_lost_work();
                }
                self.refuse_destroyed_context()?;
                Err(code.into())
            }
        }
    }

    pub(crate) fn report(&mut self, error: Error) -> Code {
        let code = error.code();
        match error {
            Error::Misuse(misuse) if self.sticky_error.is_none() && !self.has_refused => {
                let call = self.call();
                self.simulator.report(call, misuse.into_finding(call.name));
            }
            Error::Unsupported(unsupported) => {
                let call = self.call();
                self.has_refused = true;
                self.simulator.report_unsupported(call, *unsupported);
            }
            Error::Quiet(_) | Error::Misuse(_) => {}
        }
        code
    }

    /// As the program's source spells it.
    pub(crate) fn name(&self) -> &'static str {
        self.outermost().split('_').next().unwrap_or(self.symbol)
    }

    pub(crate) fn symbol(&self) -> &'static str {
        self.symbol
    }

    /// Whether the null stream means the calling thread's own.
    pub(crate) fn is_per_thread(&self) -> bool {
        self.outermost().ends_with("_ptsz") || self.outermost().ends_with("_ptds")
    }

    /// What the program called, which may be a library of ours above the driver.
    fn outermost(&self) -> &'static str {
        layer::outer_call().unwrap_or(self.symbol)
    }

    /// Walks the host's stack, so only calls that can be in a finding ask for it.
    pub(crate) fn call(&mut self) -> Call {
        let stack = self.stack.unwrap_or_else(|| self.process.stack_of(self.interrupted));
        Call { name: self.name(), stack: *self.stack.insert(stack) }
    }

    /// For a replay, in which one session makes every call.
    pub(crate) fn pose_as(&mut self, symbol: &'static str, stack: HostStack) {
        (self.symbol, self.stack) = (symbol, Some(stack));
    }

    /// Wraps whatever can run a kernel or a copy. Should it hang or crash, the tally already says that it began.
    pub(crate) fn simulate<T>(&mut self, launches: u64, work: impl FnOnce(&mut gpucheck_sim::Simulator) -> T) -> T {
        let tally = self.simulator.tally();
        self.process.publish(Tally { launches: tally.launches + launches, unfinished: tally.unfinished + 1, ..tally });
        let _mode = DefaultFloatMode::enter();
        work(&mut self.simulator)
    }

    /// A host wait: all that the host submits afterwards is ordered after the marks.
    pub(crate) fn wait_for(&mut self, marks: &[Mark]) -> Result {
        if !marks.iter().all(|mark| self.simulator.is_known(mark)) {
            self.let_host_functions_start()?;
            self.linger()?;
        }
        self.drain(marks)?;
        self.query(marks)
    }

    /// Lets the other threads go as far as they can before the host learns something. We do not see their locks, joins and
    /// atomics, so what one thread learns orders the later work of all. But what they submit meanwhile cannot be after it.
    pub(crate) fn linger(&mut self) -> Result {
        const LONGEST: Duration = Duration::from_millis(200);
        /// What the shortest is charged, so that a process lingers only so many times.
        const LEAST: Duration = Duration::from_millis(5);
        if !self.time_to_linger.is_zero() && self.settings.checkers.contains(&Checker::Racecheck) {
            let (start, longest) = (Instant::now(), self.time_to_linger.min(LONGEST));
            self.unlocked(|| host::let_other_threads_finish(start + longest))?;
            self.time_to_linger = self.time_to_linger.saturating_sub(start.elapsed().max(LEAST));
        }
        Ok(())
    }

    /// A query that the program makes.
    pub(crate) fn poll(&mut self, marks: &[Mark]) -> Result {
        if self.simulator.denies_query(marks) { Err(Code::NOT_READY.into()) } else { self.query(marks) }
    }

    /// Waits like [`Self::wait_for`], for the calls that succeed even after a launch has stopped.
    pub(crate) fn drain(&mut self, marks: &[Mark]) -> Result {
        self.let_run(marks)?;
        for mark in marks {
            self.simulator.observe(mark);
        }
        self.process.flush_output();
        self.sticky_error = self.simulator.sticky_error().map(crate::error::code_of);
        Ok(())
    }

    /// Waits until the marks are reached, and orders nothing by that.
    pub(crate) fn let_run(&mut self, marks: &[Mark]) -> Result {
        while marks.iter().any(|mark| mark.time().is_none()) {
            self.refuse_in_host_function()?;
            let call = self.call();
            self.watcher.waiters.insert(Thread::current(), call);
            let slept = self.sleep(None);
            self.watcher.waiters.remove(&Thread::current());
            slept?;
        }
        Ok(())
    }

    /// A host wait if the marks have been reached, and nothing at all otherwise.
    pub(crate) fn query(&mut self, marks: &[Mark]) -> Result {
        if marks.iter().any(|mark| mark.time().is_none()) {
            self.watcher.last_query = Some(Instant::now());
            return Err(Code::NOT_READY.into());
        }
        self.drain(marks)?;
        self.sticky_error.map_or(Ok(()), |code| Err(code.into()))
    }

    /// Lets other threads in until something has changed. Handles may be stale afterwards.
    pub(crate) fn sleep(&mut self, longest: Option<Duration>) -> Result {
        self.hand_back();
        if self.simulator.has_host_call() {
            self.wake_others();
        }
        let changed = &self.shared.changed;
        self.guard = self.guard.take().map(|guard| match longest {
            None => changed.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(longest) => changed.wait_timeout(guard, longest).unwrap_or_else(PoisonError::into_inner).0,
        });
        self.take_over();
        self.breakdown.map_or(Ok(()), |code| Err(code.into()))
    }

    pub(crate) fn wake_others(&self) {
        self.shared.changed.notify_all();
    }

    /// Runs the program's own code, which may call the driver.
    pub(crate) fn unlocked<T>(&mut self, callback: impl FnOnce() -> T) -> Result<T> {
        self.hand_back();
        self.guard = None;
        let value = callback();
        self.guard = Some(self.shared.lock());
        self.take_over();
        self.breakdown.map_or(Ok(value), |code| Err(code.into()))
    }
}

impl Deref for Session {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.guard.as_ref().expect("a session holds the lock except while it waits")
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Driver {
        self.guard.as_mut().expect("a session holds the lock except while it waits")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_panic_every_call_fails_without_running() {
        let shared = crate::lifetime::shared();
        let call =
            |body: &mut dyn FnMut(&mut Session) -> Result| Session::open(shared, "cuInit").run(Needs::Nothing, body);
        assert_eq!(call(&mut |_| Ok(())), Code::SUCCESS);
        assert_eq!(call(&mut |session| session.unlocked(|| panic!("on purpose"))), Code::UNKNOWN);
        assert_eq!(call(&mut |_| Err(Code::NOT_READY.into())), Code::UNKNOWN);
    }
}
