//! Which of the allocations that are live at exit something still holds. Those are only warnings.

use std::collections::HashSet;
use std::ops::Range;

use gpucheck_report::Checker;
use gpucheck_sim::{Holder, MemoryKind, Owner};

use crate::host::{globals, held_by, python};
use crate::lifetime::open_for_exit;
use crate::session::{Needs, Session};

const NOT_TOLD: &str = "Python did not say which buffers it held, so all leaks are warnings: add to `PYTHONPATH` in place of \
                        replacing it, and leave out `-I`, `-E` and `-S`";

/// For the runner's `sitecustomize.py`, which passes the bytes of the interpreter's objects before it frees them. Says whether
/// they matter.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_note_held(start: u64, length: u64) -> bool {
    let Some(mut session) = open_for_exit().filter(Session::may_leak) else { return false };
    session.run(Needs::Nothing, &mut |session| {
        session.held_by_script = Some(session.held_by(Vec::from_iter(Some(start..start.saturating_add(length)))));
        Ok(())
    });
    true
}

impl Session {
    pub(crate) fn may_leak(&self) -> bool {
        self.settings.checkers.contains(&Checker::Leakcheck) && self.simulator.tally().live_allocations > 0
    }

    pub(crate) fn report_leaks(&mut self) {
        if self.settings.checkers.contains(&Checker::Leakcheck) && self.simulator.sticky_error().is_none() {
            // The exiting thread counts even if it has made no call.
            self.thread();
            let held = self.held_by(globals(self.threads.values().map(|thread| &thread.locals)));
            let script = self.script_holder(python::is_running());
            self.simulator
                .report_leaks_at_exit(|start| script(start).or(held.contains(&start).then_some(Holder::Global)));
        }
    }

    /// For a context that is destroyed, which an interpreter may do as it frees its objects.
    pub(crate) fn release_memory_of(&mut self, owner: Owner) {
        let (call, holder) = (self.call(), self.script_holder(python::is_ending()));
        self.simulator.release_owner(owner, call, holder);
    }

    /// An interpreter that `has_ended` its script and not told us, as after `python -I`, may have held anything.
    fn script_holder(&mut self, has_ended: bool) -> impl Fn(u64) -> Option<Holder> + use<> {
        if has_ended && self.held_by_script.is_none() && self.may_leak() {
            self.simulator.note(NOT_TOLD.into());
        }
        let held = self.held_by_script.clone();
        move |start| held.as_ref().map_or(has_ended, |held| held.contains(&start)).then_some(Holder::Interpreter)
    }

    fn held_by(&self, roots: Vec<Range<u64>>) -> HashSet<u64> {
        let is_on_host = |kind| matches!(kind, MemoryKind::Pinned | MemoryKind::Managed);
        let buffers = self.simulator.leak_candidates().into_iter();
        held_by(roots, buffers.map(|it| (it.start..it.start + it.bytes, is_on_host(it.kind))))
    }
}
