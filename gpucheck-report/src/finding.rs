//! A bug in the user's program, and a gap in ours, as plain data that every backend produces.

use serde::{Deserialize, Serialize};

use crate::{Checker, Kind};

/// One bug. Repeats of it are folded into `count`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub checker: Checker,
    pub kind: Kind,
    pub severity: Severity,
    #[serde(default)]
    pub disposition: Disposition,
    pub count: u64,
    /// The demangled name without its parameter list. None for a fault in a host call.
    pub kernel: Option<String>,
    /// The headline, without a full stop.
    pub message: String,
    /// Where it happened, the faulting place first. A race has both sides, which may be the same line. For a fault in
    /// a host call this is the host line, when the program has debug information.
    pub locations: Vec<Location>,
    /// Other lines of the story, each with a label such as "launched here" or "allocated here".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<Location>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub help: Vec<String>,
    /// The `locations` by their code and not their line numbers, sorted. Baselines and fingerprints go by it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signature: Vec<String>,
    /// The buffer or variable that it is about, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// What was folded into it. One line may hold several bugs, and a baseline must tell them apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ways: Vec<Way>,
    #[serde(default, skip_serializing_if = "Picture::is_empty")]
    pub picture: Picture,
}

impl Finding {
    /// An error that has happened once, with no place yet.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            checker: kind.checker(),
            kind,
            severity: Severity::Error,
            disposition: Disposition::New,
            count: 1,
            kernel: None,
            message: message.into(),
            locations: Vec::new(),
            related: Vec::new(),
            notes: Vec::new(),
            help: Vec::new(),
            signature: Vec::new(),
            memory: None,
            ways: Vec::new(),
            picture: Picture::default(),
        }
    }

    /// Whether it fails its test.
    pub fn is_new_error(&self) -> bool {
        (self.disposition, self.severity) == (Disposition::New, Severity::Error)
    }

    pub fn add_ways(&mut self, ways: Vec<Way>) {
        for way in ways {
            if !self.ways.contains(&way) {
                self.ways.push(way);
            }
        }
    }

    /// A read that races with the first write finds nothing written under some seeds, and not under others.
    pub fn follows_from(&self, race: &Self) -> bool {
        let is_a_side =
            |at: &Location| race.locations.iter().any(|side| (side.line, &side.file) == (at.line, &at.file));
        (self.kind, race.kind, &self.kernel) == (Kind::UninitRead, Kind::DataRace, &race.kernel)
            && self.memory == race.memory
            && self.locations.iter().chain(&self.related).any(is_a_side)
    }

    /// The two sides of a race may swap from one schedule or process to the next.
    pub fn is_same_bug(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| {
            b.locations.iter().all(|b| a.locations.iter().any(|a| (a.line, &a.file) == (b.line, &b.file)))
        };
        (self.kind, self.severity, &self.kernel) == (other.kind, other.severity, &other.kernel)
            && covers(self, other)
            && covers(other, self)
            && (self.kind != Kind::Unrecognised || self.message == other.message)
    }
}

/// One way in which a line goes wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Way {
    /// As in "read through argument 2". Baselines hold these words, so they never change.
    pub access: String,
    /// A line that inlines or calls the faulty one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Location>,
    /// Both, with the caller by its code.
    #[serde(default)]
    pub signature: String,
}

/// What is better drawn than told.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Picture {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<Threads>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Bytes>,
}

impl Picture {
    pub fn is_empty(&self) -> bool {
        self.threads.is_none() && self.bytes.is_none()
    }
}

/// The threads that made a finding, in the block that it names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threads {
    pub shape: [u32; 3],
    /// One bit for each lane.
    pub warps: Vec<u32>,
}

/// From the lowest to the highest byte that a finding's accesses touched, in a buffer or variable of some length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bytes {
    pub length: u64,
    pub from: i64,
    pub to: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// What the test's settings make of a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disposition {
    #[default]
    New,
    Expected,
    Allowed,
    Baselined,
}

/// A line of kernel source, of PTX that has no line information, or of host source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// As the compiler recorded it, which may be a bare name or a path on another machine.
    pub file: String,
    /// The file's path from the top of the repository, if it was found there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// What happened on this line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The line itself. It is all there is of source that was never a file, such as PTX in a string.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl Location {
    #[must_use]
    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }
}

/// Something that the program did and we cannot simulate. It is never a pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unsupported {
    /// Names the thing exactly, as in "the driver call `cuIpcGetMemHandle`".
    pub what: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

impl Unsupported {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), kernel: None, location: None, help: None }
    }
}
