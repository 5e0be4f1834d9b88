//! The simulator as the driver sees it. Each file adds the calls of one area.
//!
//! Work runs as soon as everything before it has: at once, unless a host function or a stalled launch is in the way. The
//! simulator never blocks, and knows nothing of contexts or of the default stream, which the driver builds from marks and waits.

mod allocation;
mod compute;
mod family;
mod guard;
mod launch;
mod mapping;
mod meeting;
mod module;
mod pointer_uses;
mod pool;
mod replay;
mod stream;
mod transfer;
mod value;

use gpucheck_report::protocol::{Event, Settings, Tally};
use gpucheck_report::{Finding, Unsupported};

pub use self::allocation::{AllocationInfo, OutOfMemory};
pub use self::compute::{Computation, Packed};
pub use self::launch::Awaits;
pub use self::meeting::Step;
pub use self::module::KernelInfo;
pub use self::pointer_uses::PointerUse;
pub use self::stream::{HostCall, Mark, StreamId};
pub use self::transfer::{Endpoint, Place};
use crate::check::Findings;
use crate::check::race::Timeline;
use crate::exec::{LEAST_SHARED_STEPS, Spares};
use crate::lower::Module;
use crate::memory::Memory;
use crate::seed::Seed;
use crate::{Call, Host, StickyError};

/// Every simulated device of a process. They share one address space, as under unified addressing.
pub struct Simulator {
    settings: Settings,
    findings: Findings,
    memory: Memory,
    modules: Vec<Option<Module>>,
    streams: stream::Streams,
    /// In the order in which they last ran.
    stalled: Vec<launch::Stalled>,
    values: value::Values,
    meetings: meeting::Meetings,
    timeline: Timeline,
    spares: Spares,
    guards: guard::Guards,
    mappings: mapping::Mappings,
    is_live: bool,
    /// While a launch gives up: a call that waits for it.
    waiter: Option<Call>,
    /// In order of release.
    stale: Vec<pool::Stale>,
    sticky_error: Option<StickyError>,
    launches: u64,
    lost_work: u64,
    is_plain: bool,
    least_shared_steps: u64,
    steps_alone: u64,
}

// SAFETY: what is not `Send` in it is racecheck's `Rc`s, and no method lets one of those out, or in.
unsafe impl Send for Simulator {}

/// The call was given a bad address. Its finding is recorded, and hardware returns `CUDA_ERROR_INVALID_VALUE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

impl Simulator {
    pub fn new(settings: Settings, host: Box<dyn Host>) -> Self {
        let (findings, memory) = (Findings::new(&settings.checkers, host), Memory::new(Seed(settings.seed)));
        let (modules, streams, timeline, stale, sticky_error, launches, lost_work, is_plain) = Default::default();
        Self {
            settings,
            findings,
            memory,
            modules,
            streams,
            stalled: Vec::new(),
            values: value::Values::default(),
            meetings: meeting::Meetings::default(),
            timeline,
            spares: Spares::default(),
            guards: guard::Guards::default(),
            mappings: mapping::Mappings::default(),
            is_live: false,
            waiter: None,
            stale,
            sticky_error,
            launches,
            lost_work,
            least_shared_steps: LEAST_SHARED_STEPS,
            steps_alone: crate::exec::STEPS_ALONE,
            is_plain,
        }
    }

    /// Says whether a program runs beside the simulator, as none does in a replay. Only then may a launch stall, and is the
    /// host's memory guarded.
    pub fn set_live(&mut self, is_live: bool) {
        self.is_live = is_live;
    }

    /// Turns every fast path off for kernels that have not been launched yet. The tests compare the two.
    pub fn use_plain_paths(&mut self) {
        self.is_plain = true;
    }

    /// Lets a launch of any size use several cores, so that the tests can compare that with one.
    pub fn share_small_launches(&mut self) {
        self.least_shared_steps = 0;
    }

    /// Lets warps run in lockstep from a kernel's first instruction, likewise.
    pub fn form_gangs_at_once(&mut self) {
        self.steps_alone = 0;
    }

    pub fn has_used_several_cores(&self) -> bool {
        self.timeline.helpers > 0
    }

    /// Set from the moment that a launch stops. Hardware shows it to the host only at the next wait.
    pub fn sticky_error(&self) -> Option<StickyError> {
        self.sticky_error
    }

    /// The driver has refused a launch or an allocation for the sticky error.
    pub fn note_lost_work(&mut self) {
        self.lost_work += 1;
    }

    /// The totals so far, but for `lost_events`, which only the driver knows.
    pub fn tally(&self) -> Tally {
        let (unfinished, sticky) = (self.streams.unfinished(), self.sticky_error.is_some().into());
        let (launches, lost_work, flag_orders) = (self.launches, self.lost_work, self.timeline.flag_orders);
        Tally { launches, lost_work, flag_orders, unfinished, sticky, ..self.memory.tally() }
    }

    /// Reports a fault of a host call, such as an `api-error`, unless its checker is off. The call's line is added as
    /// its location, and repeats are folded.
    pub fn report(&mut self, call: Call, finding: Finding) {
        self.findings.of_call(call, finding);
        self.findings.flush();
    }

    /// Reports a gap of ours, once however often it is met. The call's line is added as its location.
    pub fn report_unsupported(&mut self, call: Call, unsupported: Unsupported) {
        self.findings.unsupported(unsupported, Some(call));
    }

    /// Tells the user something, once however often it comes up.
    pub fn note(&mut self, text: String) {
        self.findings.note(text);
    }

    /// Forgets the findings so far, so that the same bug is a new finding next time, and records that.
    pub fn reset_findings(&mut self) {
        self.findings.reset();
    }

    /// Brings the count of each finding up to date, which is otherwise exact only for its first thousand launches.
    pub fn record_counts(&mut self) {
        self.findings.flush_all();
    }

    /// Passes an event of the driver's own to the host, in order with the findings.
    pub fn record(&mut self, event: Event) {
        self.findings.host().record(event);
    }
}
