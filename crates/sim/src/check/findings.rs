//! Folds repeats of a bug into one finding, and hands each new one to the host at once.

use gpucheck_report::protocol::Event;
use gpucheck_report::{Bytes, Checker, Finding, Kind, Severity, Share, Unsupported, Way};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shares::{Deed, Shares};
use super::sketch::{Sighting, Sketch};
use crate::program::Origin;
use crate::{Call, Host};

/// Of one process, and likewise its gaps and its notes.
const MAX_FINDINGS: usize = 2000;
/// After this many records of a finding's count, it is recorded only as it doubles, and when the process is done.
const EXACT_COUNTS: u32 = 1000;

/// Tells a repeat cheaply, before any words are made. Several keys may still prove to be one finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    kind: Kind,
    origins: [Option<Origin>; 2],
}

impl Key {
    pub(crate) fn new(kind: Kind, origin: Origin) -> Self {
        Self { kind, origins: [Some(origin), None] }
    }

    pub(crate) fn of_call(kind: Kind, call: Call) -> Self {
        Self::new(kind, Origin::Call(call))
    }

    /// Adds the other side of a race, or the call that led to the fault.
    pub(crate) fn against(self, other: Origin) -> Self {
        Self { origins: [self.origins[0], Some(other)], ..self }
    }
}

/// What makes two findings the same bug.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    kind: Kind,
    severity: Severity,
    kernel: Option<String>,
    lines: Vec<(String, u32)>,
    /// A library's own habit may be allowed, and must not take the user's bug on the same line with it.
    is_in_library: bool,
    /// Only where there is no line to go by.
    message: Option<String>,
}

struct Counter {
    count: u64,
    is_changed: bool,
    /// The count in the journal, and how often that has been written.
    recorded: (u64, u32),
    sketch: Sketch,
    ways: Vec<Way>,
    shares: Shares,
}

pub(crate) struct Findings {
    host: Box<dyn Host>,
    checkers: Vec<Checker>,
    by_key: FxHashMap<Key, u32>,
    by_identity: FxHashMap<Identity, u32>,
    /// By id.
    counters: Vec<Counter>,
    changed: Vec<u32>,
    gaps: FxHashSet<Unsupported>,
    notes: FxHashSet<String>,
    /// What a replay does not know: the contents of memory, some allocations, and what a warp that was stopped would do.
    pub(crate) is_blind: bool,
    pub(crate) lacks_allocations: bool,
    pub(crate) has_left_out_work: bool,
}

impl Findings {
    pub(crate) fn new(checkers: &[Checker], host: Box<dyn Host>) -> Self {
        Self {
            host,
            checkers: checkers.to_vec(),
            by_key: FxHashMap::default(),
            by_identity: FxHashMap::default(),
            counters: Vec::new(),
            changed: Vec::new(),
            gaps: FxHashSet::default(),
            notes: FxHashSet::default(),
            is_blind: false,
            lacks_allocations: false,
            has_left_out_work: false,
        }
    }

    pub(crate) fn host(&mut self) -> &mut dyn Host {
        &mut *self.host
    }

    pub(crate) fn is_on(&self, checker: Checker) -> bool {
        self.checkers.contains(&checker)
    }

    /// Grows with each kind of fault that is met at a new place.
    pub(crate) fn known(&self) -> usize {
        self.by_key.len()
    }

    fn wants(&self, kind: Kind) -> bool {
        let is_doubtful = match kind.checker() {
            Checker::Initcheck => self.is_blind,
            Checker::Kernel if kind == Kind::Nan => return true,
            _ if kind == Kind::SameValueRace => self.is_blind,
            Checker::Racecheck | Checker::Synccheck => self.has_left_out_work,
            // An address that we do not know may have been taken for one near an allocation that we do.
            Checker::Memcheck => self.lacks_allocations && !matches!(kind, Kind::Misaligned | Kind::ApiError),
            _ => false,
        };
        !is_doubtful && (kind.is_always_on() || self.is_on(kind.checker()))
    }

    /// `describe` runs only the first time that the key is met.
    pub(crate) fn report(&mut self, key: Key, count: u64, describe: impl FnOnce(&mut dyn Host) -> Finding) {
        self.count(key, count, describe);
    }

    /// The same for the lanes of a warp, which go into the finding's picture. Returns its id, if it is wanted.
    pub(crate) fn report_lanes(
        &mut self,
        key: Key,
        sighting: Sighting,
        describe: impl FnOnce(&mut dyn Host) -> Finding,
    ) -> Option<u32> {
        let id = self.count(key, sighting.lanes.count(), describe)?;
        self.repeat(id, 0);
        self.counters[id as usize].sketch.add(sighting);
        Some(id)
    }

    /// Says what some of the repeats that were just reported did, and how many bytes they strayed.
    pub(crate) fn attribute(&mut self, id: u32, deed: Deed<'_>, count: u64, bytes: u64) {
        let counter = &mut self.counters[id as usize];
        if counter.shares.add_deed(deed, count, bytes) {
            counter.recorded.1 = 0;
        }
    }

    fn count(&mut self, key: Key, count: u64, describe: impl FnOnce(&mut dyn Host) -> Finding) -> Option<u32> {
        if let Some(&id) = self.by_key.get(&key) {
            self.repeat(id, count);
            return Some(id);
        }
        let finding = self.admits(key.kind).then(|| Finding { count, ..describe(self.host()) })?;
        let id = self.fold(finding);
        self.by_key.insert(key, id);
        Some(id)
    }

    fn admits(&mut self, kind: Kind) -> bool {
        let has_room = self.by_identity.len() < MAX_FINDINGS;
        if self.wants(kind) && !has_room {
            let help = Some("mend these first".to_owned());
            self.unsupported(
                Unsupported { help, ..Unsupported::new(format!("more than {MAX_FINDINGS} findings in one process")) },
                None,
            );
        }
        self.wants(kind) && has_room
    }

    /// A fault of a host call, which is located at that call.
    pub(crate) fn of_call(&mut self, call: Call, mut finding: Finding) {
        if self.admits(finding.kind) {
            if finding.locations.is_empty() {
                finding.locations.extend(
                    self.host.locate(call.stack).map(|at| at.labelled(format!("`{}` is called here", call.name))),
                );
            }
            finding.notes.extend(self.host.circumstances(call.stack));
            if finding.shares.is_empty() {
                let (side, bytes) = match finding.picture.bytes.map(Bytes::outside) {
                    Some([bytes @ (1..), _]) => (" before the start", bytes),
                    Some([_, bytes @ (1..)]) => (" past the end", bytes),
                    _ => ("", 0),
                };
                finding.shares.push(Share { what: format!("{}{side}", call.name), count: finding.count, bytes });
            }
            self.fold(finding);
        }
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        if self.admits(finding.kind) {
            self.fold(finding);
        }
    }

    fn fold(&mut self, finding: Finding) -> u32 {
        let mut lines: Vec<_> = finding.locations.iter().map(|at| (at.file.clone(), at.line)).collect();
        lines.sort();
        let message = lines.is_empty().then(|| finding.message.clone());
        let (kernel, is_in_library) = (finding.kernel.clone(), !finding.library.is_empty());
        let identity =
            Identity { kind: finding.kind, severity: finding.severity, kernel, lines, is_in_library, message };
        if let Some(&id) = self.by_identity.get(&identity) {
            self.repeat(id, finding.count);
            let Counter { ways: known, shares, .. } = &mut self.counters[id as usize];
            finding.shares.into_iter().for_each(|share| shares.add(finding.kind, share));
            for way in finding.ways {
                if !known.contains(&way) {
                    known.push(way.clone());
                    self.host.record(Event::Way { id, way });
                }
            }
            return id;
        }
        let id = self.counters.len() as u32;
        self.by_identity.insert(identity, id);
        self.counters.push(Counter {
            count: finding.count,
            is_changed: false,
            recorded: (finding.count, 0),
            ways: finding.ways.clone(),
            shares: Shares::of(finding.shares.clone()),
            sketch: Sketch::of(finding.picture.clone()),
        });
        self.host.record(Event::Finding { id, finding: Box::new(finding) });
        id
    }

    fn repeat(&mut self, id: u32, count: u64) {
        let counter = &mut self.counters[id as usize];
        if !std::mem::replace(&mut counter.is_changed, true) {
            self.changed.push(id);
        }
        counter.count += count;
    }

    /// Records the counts that have changed, so that a crash loses little, and a long run fills no disk.
    pub(crate) fn flush(&mut self) {
        self.record_counts(|Counter { count, recorded: (last, times), .. }| {
            *times < EXACT_COUNTS || *count / 2 >= *last
        });
    }

    pub(crate) fn flush_all(&mut self) {
        self.record_counts(|_| true);
    }

    fn record_counts(&mut self, is_due: impl Fn(&Counter) -> bool) {
        for id in self.changed.extract_if(.., |id| is_due(&self.counters[*id as usize])).collect::<Vec<_>>() {
            let counter = &mut self.counters[id as usize];
            (counter.is_changed, counter.recorded) = (false, (counter.count, counter.recorded.1 + 1));
            self.host.record(Event::Count { id, count: counter.count, shares: counter.shares.all.clone() });
            if counter.sketch.picture.threads.is_some() {
                self.host.record(Event::Picture { id, picture: counter.sketch.picture.clone() });
            }
        }
    }

    pub(crate) fn reset(&mut self) {
        self.flush_all();
        self.by_key.clear();
        self.by_identity.clear();
        self.host.record(Event::Reset);
    }

    /// Records it once, however often it is met, and says whether this was the time.
    pub(crate) fn note(&mut self, text: String) -> bool {
        let is_new = self.notes.len() < MAX_FINDINGS && self.notes.insert(text.clone());
        if is_new {
            self.host.record(Event::Note { text });
        }
        is_new
    }

    pub(crate) fn unsupported(&mut self, mut unsupported: Unsupported, call: Option<Call>) {
        if self.gaps.len() < MAX_FINDINGS && self.gaps.insert(unsupported.clone()) {
            unsupported.location = unsupported.location.or_else(|| self.host.locate(call?.stack));
            self.host.record(Event::Unsupported { unsupported });
        }
    }
}
