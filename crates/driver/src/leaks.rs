//! Which of the allocations that are live at exit something still holds. Those are only warnings.

use std::collections::HashSet;
use std::ops::Range;

use gpucheck_report::Checker;
use gpucheck_sim::MemoryKind;

use crate::host::{globals, held_by, python};
use crate::lifetime::open_for_exit;
use crate::session::{Needs, Session};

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
            let mut held = self.held_by(globals(self.threads.values().map(|thread| &thread.locals)));
            // An interpreter that has not told us, as after `python -I`, may have held any.
            let is_unknown = python::is_running() && self.held_by_script.is_none();
            held.extend(self.held_by_script.take().unwrap_or_default());
            self.simulator.report_leaks_at_exit(|allocation| is_unknown || held.contains(&allocation.start));
        }
    }

    fn held_by(&self, roots: Vec<Range<u64>>) -> HashSet<u64> {
        let is_on_host = |kind| matches!(kind, MemoryKind::Pinned | MemoryKind::Managed);
        let buffers = self.simulator.leak_candidates().into_iter();
        held_by(roots, buffers.map(|it| (it.start..it.start + it.bytes, is_on_host(it.kind))))
    }
}
