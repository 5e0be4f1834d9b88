//! How a runner and the simulated driver talk: through a folder that the runner makes for one run of one test.
//!
//! The runner writes [`SETTINGS_FILE`] there and names the folder in [`FOLDER_VARIABLE`]. Each process that calls the
//! driver then creates two files with a stem of its own, `PID-N`:
//!
//! - `STEM.journal` gets one [`Event`] per line, as JSON, at the moment that it happens;
//! - `STEM.tally` is a [`Tally`] that the driver keeps mapped, so that it costs no system call to update.
//!
//! Both outlive a crash, and the runner alone judges them. A process that can write neither says so on the [`Board`].

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};

use serde::{Deserialize, Serialize};

pub use crate::test_process::{CONTROL_SYMBOL, Control, FOLDER_VARIABLE, VERSION};
use crate::{Checker, Coverage, Finding, Picture, Share, Unsupported, Way};

pub const SETTINGS_FILE: &str = "settings.json";
pub const JOURNAL_EXTENSION: &str = "journal";
pub const TALLY_EXTENSION: &str = "tally";

/// What the preloaded library fills each word of a new heap block with, so that an upload shows what was never written. It is no
/// address, and each half is a NaN.
pub const HEAP_FILL: u64 = 0x7ff7_a5c3_ffd9_b6e1;

/// The driver's `extern "C" fn(start: *const u8, length: usize) -> u32`, which runs the frames of a capture.
pub const REPLAY_SYMBOL: &std::ffi::CStr = c"gpucheck_replay";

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
    /// Arithmetic that makes a NaN is a finding.
    #[serde(default)]
    pub nan: bool,
    /// How many cores one large launch may use.
    #[serde(default)]
    pub cores: u32,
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
            nan: false,
            cores: 1,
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
    /// The process is an interpreter, whose workers end with no exit handlers while they still hold buffers.
    Interpreter,
    /// A new finding. Its `id` is unique within the journal.
    Finding {
        id: u32,
        finding: Box<Finding>,
    },
    /// The finding has now happened `count` times in all.
    Count {
        id: u32,
        count: u64,
        #[serde(default)]
        shares: Vec<Share>,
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
    /// One more note for the finding.
    Remark {
        id: u32,
        note: String,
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
    /// Worth telling only if the test does not pass.
    Hint {
        text: String,
    },
    /// A launch was given several parts of one allocation, whose bounds are not known.
    HiddenPieces,
    /// The test has taken the findings so far. It never takes an `Unsupported`.
    Reset,
    /// What the last `Reset` took is to be judged all the same, in place of what an earlier such event kept.
    Keep,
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
    /// Launches and allocations that came after a sticky error, and so were not made.
    pub lost_work: u64,
    /// Launches in which a lock or flag ordered something, as it might not under another schedule.
    pub flag_orders: u64,
}

impl Tally {
    pub const BYTES: usize = 10 * 8;
    /// The allocator writes that field by itself.
    pub const LACKED_BYTES_WORD: usize = 7;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let words = [
            self.launches,
            self.allocations,
            self.live_allocations,
            self.live_bytes,
            self.unfinished,
            self.sticky,
            self.lost_events,
            self.lacked_bytes,
            self.lost_work,
            self.flag_orders,
        ];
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
            lost_work: words.next().unwrap_or(0),
            flag_orders: words.next().unwrap_or(0),
        })
    }
}

/// A file in the run's folder that the preloaded library maps as each process starts. Writing to it then takes no path,
/// descriptor or permission, whatever the process has done to itself since.
#[repr(C)]
pub struct Board {
    /// The id of the run's only process so far: 0 before it starts, and all ones once there may be others.
    only: AtomicU32,
    used: AtomicU32,
    /// A bit for each of [`LACKED_LIBRARIES`]: those that a process has tried to open, and those that one has loaded.
    libraries: [AtomicU32; 2],
    /// Records of an [`Escape`]'s letter, a name and a NUL.
    text: [AtomicU8; Self::BYTES - 16],
}

/// NVIDIA's libraries that we do not stand in for: how their files' names start, and what they are called.
pub const LACKED_LIBRARIES: [(&str, &str); 13] = [
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparseLt", "cuSPARSELt"),
    ("libcusparse", "cuSPARSE"),
    ("libcutensor", "cuTENSOR"),
    ("libcudss", "cuDSS"),
    ("libcufile", "cuFile"),
    ("libcupti", "CUPTI"),
    ("libnpp", "NPP"),
    ("libnvjpeg", "nvJPEG"),
    ("libnvshmem", "NVSHMEM"),
    ("libnvinfer", "TensorRT"),
];

/// How a process got out of sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Escape {
    /// It loaded this `libcuda`, which is not ours.
    OtherDriver = b'd',
    /// It started this program where our libraries or the run's folder cannot be read.
    OutOfReach = b'r',
    /// It started this program, which is set to run as another user, so that the loader ignores our variables.
    Privileged = b'p',
    /// It called the driver, which could not make its journal for this reason.
    NoJournal = b'j',
}

impl Board {
    pub const FILE: &str = "board";
    pub const BYTES: usize = 4096;

    pub fn note_process(&self, id: u32) {
        if self.only.compare_exchange(0, id, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            self.note_child();
        }
    }

    pub fn note_child(&self) {
        self.only.store(u32::MAX, Ordering::Relaxed);
    }

    pub fn note_library(&self, path: &[u8], is_loaded: bool) {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if let Some(index) = LACKED_LIBRARIES.iter().position(|(start, _)| name.starts_with(start.as_bytes())) {
            self.libraries[usize::from(is_loaded)].fetch_or(1 << index, Ordering::Relaxed);
        }
    }

    /// From the file's bytes: the names of those libraries that were asked for and never found.
    pub fn missed_libraries(bytes: &[u8]) -> impl Iterator<Item = &'static str> + use<> {
        let word = |index: usize| bytes.as_chunks().0.get(index).map_or(0, |word| u32::from_ne_bytes(*word));
        let missed = word(2) & !word(3);
        LACKED_LIBRARIES.iter().enumerate().filter(move |(index, _)| missed >> index & 1 != 0).map(|(_, it)| it.1)
    }

    /// It neither locks nor allocates. A full board drops the record, and has others that keep the run from passing.
    pub fn note_escape(&self, escape: Escape, name: &[u8]) {
        let name = &name[..name.len().min(512)];
        let grow = |used: u32| Some(used.saturating_add(name.len() as u32 + 2));
        let start = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).unwrap_or_default();
        for (slot, &byte) in self.text.iter().skip(start as usize).zip([escape as u8].iter().chain(name)) {
            slot.store(byte, Ordering::Relaxed);
        }
    }

    /// From the file's bytes: the id of the only process if there was just one, and the escapes. None if it is not a whole board.
    pub fn read(bytes: &[u8]) -> Option<(u32, Vec<(Escape, String)>)> {
        let (header, text) = bytes.split_first_chunk::<16>().filter(|_| bytes.len() == Self::BYTES)?;
        let all = [Escape::OtherDriver, Escape::OutOfReach, Escape::Privileged, Escape::NoJournal];
        let escapes = text.split(|&byte| byte == 0).filter_map(<[u8]>::split_first).map(|(&letter, name)| {
            Some((all.into_iter().find(|&it| it as u8 == letter)?, String::from_utf8_lossy(name).into_owned()))
        });
        Some((u32::from_ne_bytes(*header.first_chunk()?), escapes.collect::<Option<_>>()?))
    }
}
