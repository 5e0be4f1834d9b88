//! How a runner and the simulated driver talk: through a folder that the runner makes for one run of one test.
//!
//! The runner writes [`SETTINGS_FILE`] there and names the folder in [`FOLDER_VARIABLE`]. Each process that calls the
//! driver then creates two files with a stem of its own, `PID-N`:
//!
//! - `STEM.journal` gets one [`Event`] per line, as JSON, at the moment that it happens;
//! - `STEM.tally` is a [`Tally`] that the driver keeps mapped, so that it costs no system call to update.
//!
//! Both outlive a crash, and the runner alone judges them.

use serde::{Deserialize, Serialize};

use crate::{Checker, Coverage, Finding, Picture, Unsupported, Way};

/// Raised whenever one side could misread the other.
pub const VERSION: u32 = 1;
pub const FOLDER_VARIABLE: &str = "GPUCHECK_RUN_FOLDER";
pub const SETTINGS_FILE: &str = "settings.json";
pub const JOURNAL_EXTENSION: &str = "journal";
pub const TALLY_EXTENSION: &str = "tally";

/// The driver's `extern "C" fn(request: u32) -> u32` for the in-test queries. It takes a [`Control`] and returns
/// [`VERSION`]. It works before `cuInit` and after a sticky error.
pub const CONTROL_SYMBOL: &std::ffi::CStr = c"gpucheck_control";

/// The driver's `extern "C" fn(start: *const u8, length: usize) -> u32`, which runs the frames of a capture.
pub const REPLAY_SYMBOL: &std::ffi::CStr = c"gpucheck_replay";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Control {
    /// Run all runnable work and bring the journal up to date.
    Flush = 0,
    /// Flush, then forget the findings so far and write [`Event::Reset`].
    Reset = 1,
}

/// What the runner asks of the driver.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub version: u32,
    /// The driver reports these checkers' findings, and the kinds that are always on.
    pub checkers: Vec<Checker>,
    /// Every scheduling choice and the garbage in unwritten memory follow from it.
    pub seed: u64,
    pub on_fault: OnFault,
    /// The NN of `--device sm_NN`. None is the default device, which loads PTX of any target.
    pub device: Option<u32>,
    /// How many devices there are.
    pub device_count: u32,
    /// Milliseconds since the Unix epoch at which a kernel that is still running ends as a `timeout` finding. Without
    /// one, the simulator bounds the instructions that a block may run.
    pub deadline_ms: Option<u64>,
    #[serde(default)]
    pub coverage: CoverageLevel,
}

/// How much [`Event::Coverage`] is wanted. Lines make a module slower to load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CoverageLevel {
    #[default]
    None,
    Kernels,
    Lines,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: VERSION,
            checkers: Checker::OPTIONAL.to_vec(),
            seed: 0,
            on_fault: OnFault::Continue,
            device: None,
            device_count: 1,
            deadline_ms: None,
            coverage: CoverageLevel::None,
        }
    }
}

/// What a kernel does after an invalid access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFault {
    /// Drop the write, read zero, and go on.
    #[default]
    Continue,
    /// Stop, and return the sticky error that hardware does.
    Error,
}

/// One line of a journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// Always first.
    Start {
        version: u32,
    },
    /// A new finding. Its `id` is unique within the journal.
    Finding {
        id: u32,
        finding: Box<Finding>,
    },
    /// The finding has now happened `count` times in all.
    Count {
        id: u32,
        count: u64,
    },
    /// The finding's picture, with its repeats so far.
    Picture {
        id: u32,
        picture: Picture,
    },
    /// The finding has come about in another way too.
    Way {
        id: u32,
        way: Way,
    },
    /// More of what was loaded or has run.
    Coverage {
        coverage: Coverage,
    },
    Unsupported {
        unsupported: Unsupported,
    },
    /// Worth telling the user, but neither a finding nor a gap.
    Note {
        text: String,
    },
    /// The test has taken the findings so far. It never takes an `Unsupported`.
    Reset,
    /// A panic of ours.
    Bug {
        message: String,
    },
    /// The exit handler ran and has reported what leaked. Without this, the tally tells.
    Exit,
}

/// A process's running totals, stored as little-endian 64-bit words in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub launches: u64,
    pub allocations: u64,
    /// Allocations that are neither freed nor yet reported as leaks, and their bytes.
    pub live_allocations: u64,
    pub live_bytes: u64,
    /// Launches, copies and memsets that were queued and have not finished, so have not been checked.
    pub unfinished: u64,
    /// Nonzero after a sticky error, when leaks mean nothing.
    pub sticky: u64,
    /// Events that could not be written to the journal. Any at all leaves the verdict unknown.
    pub lost_events: u64,
    /// The size of an allocation of our own that the system refused in the last call, which that call did not survive.
    pub lacked_bytes: u64,
}

impl Tally {
    pub const BYTES: usize = 8 * 8;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let Self { launches, allocations, live_allocations, live_bytes, unfinished, sticky, lost_events, lacked_bytes } =
            self;
        let words =
            [launches, allocations, live_allocations, live_bytes, unfinished, sticky, lost_events, lacked_bytes];
        let mut bytes = [0; Self::BYTES];
        bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// None if the file is too short.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut words = bytes.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
        Some(Self {
            launches: words.next()?,
            allocations: words.next()?,
            live_allocations: words.next()?,
            live_bytes: words.next()?,
            unfinished: words.next()?,
            sticky: words.next()?,
            lost_events: words.next()?,
            lacked_bytes: words.next().unwrap_or(0),
        })
    }
}
