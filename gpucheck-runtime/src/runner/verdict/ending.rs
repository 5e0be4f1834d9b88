//! What the way a process ended says about the test, findings aside.

use std::time::Duration;

use gpucheck_report::spec::format_timeout;
use gpucheck_report::{Disposition, Finding, Kind};

use super::Observed;
use crate::body::Body;
use crate::runner::Subject;

/// Rust's exit code after a panic, or a shell's after its command got a signal.
fn tells_of_panic_or_signal(code: i32) -> bool {
    matches!(code, 101 | 129..=192)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(i32),
    /// With a code other than zero, which compute-sanitizer has replaced with its own.
    Failed,
    /// By a signal that was not ours, in words.
    Crashed(String),
    /// We stopped it, after this limit.
    TimedOut(Duration),
    /// We stopped it, because we were told to stop.
    Interrupted,
}

impl Observed {
    /// The process ended before its test did.
    pub(crate) fn was_cut_off(&self) -> bool {
        !matches!(self.ending, Ending::Exited(_) | Ending::Failed)
            || matches!(self.body, Body::NotStarted | Body::Unfinished | Body::Misused(_))
    }

    /// After a panic, a signal or a timeout, what is still allocated says nothing about the program.
    pub(super) fn stopped_early(&self, subject: &Subject) -> bool {
        matches!(self.body, Body::Panicked(_) | Body::Misused(_))
            || !matches!(self.ending, Ending::Exited(_) | Ending::Failed)
            || self.leftovers.contains(&true)
            || (subject.is_program() && self.exit_code.is_some_and(tells_of_panic_or_signal))
    }

    /// Why the run fails even if none of its findings does.
    pub(crate) fn failure(&self, subject: &Subject, findings: &[Finding]) -> Option<String> {
        let noun = if subject.is_program() { "the program" } else { "the test" };
        let timed_out = |limit| Some(format!("{noun} timed out after {}", format_timeout(limit)));
        // Results mean nothing after an expected fault. A leak spoils none, and is found only after the body.
        let tolerated = findings.iter().any(|f| f.disposition == Disposition::Expected && f.kind != Kind::Leak)
            || !self.unseen.is_empty();
        let code = match &self.ending {
            Ending::Exited(code) => *code,
            Ending::Failed => return (!tolerated).then(|| format!("{noun} exited with an error")),
            Ending::Crashed(how) => {
                return Some(format!("{noun} was killed by {}", how.replacen("signal:", "signal", 1)));
            }
            Ending::TimedOut(limit) => return timed_out(*limit),
            Ending::Interrupted => return None,
        };
        // When the driver ended a kernel at the deadline, that finding is the whole story.
        if let Some(limit) = self.overrun.filter(|_| findings.iter().all(|finding| finding.kind != Kind::Timeout)) {
            return timed_out(limit);
        }
        match (subject, &self.body, &subject.spec().should_panic) {
            (_, Body::NotStarted, _) => Some(format!("the binary exited with code {code} and never ran the test")),
            (_, Body::Unfinished, _) => Some(format!("the process exited with code {code} before the test finished")),
            (_, Body::Misused(message), _) => Some(message.clone()),
            (Subject::Program(_) | Subject::PlainTest(_), ..) if tolerated => None,
            (Subject::Program(_), ..) => (code != 0).then(|| format!("the program exited with code {code}")),
            (Subject::PlainTest(_), ..) => (code != 0).then(|| "the test failed: see what it printed".to_owned()),
            (_, Body::Returned, _) if code != 0 => Some(format!("the process exited with code {code} after the test")),
            (_, Body::Returned, None) => None,
            (_, Body::Returned, Some(_)) => Some("the test did not panic as expected".to_owned()),
            (_, Body::Panicked(message), Some(wanted)) if message.as_deref().unwrap_or_default().contains(wanted) => {
                None
            }
            (_, Body::Panicked(_), Some(wanted)) => Some(format!("the panic message did not contain {wanted:?}")),
            _ if tolerated => None,
            (_, Body::Panicked(_), None) => Some("the test panicked".to_owned()),
            (_, Body::ReturnedError, _) => Some("the test returned an error".to_owned()),
        }
    }
}
