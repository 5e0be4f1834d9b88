//! Holds a kernel to the slices that it was passed, where an adapter has told us of them.
//!
//! An access must stay inside the slice that its address was made from, and should not write through a shared reference.
//! One that leaves a view is made all the same, as on a GPU, so that a program which means it can be allowed.
//! An address whose source is not known, as after a load or a call that was not inlined, is held only to its allocation;
//! in a pool, to any of the launch's pieces.

use std::ops::Range;

use gpucheck_report::Kind;

use super::{Machine, report};
use crate::check::severity::{self, Leniency};
use crate::class::Effect;
use crate::lanes::Lanes;
use crate::memory::{Allocation, Memory};
use crate::passed::Bound;
use crate::program::{Access, Program, RowId};
use crate::{Launch, Passed, diagnose};

/// The masks have a bit for each 8-byte word of the arguments.
#[derive(Clone, Default)]
pub(super) struct Bounds {
    pub(super) all: Vec<Bound>,
    /// Those that are less than their allocation.
    narrow: u64,
    /// Shared references that have not been written through yet.
    shared: u64,
    pieces: u64,
    /// Other words that point into an allocation.
    raw: u64,
}

impl Bounds {
    pub(super) fn new(memory: &Memory, program: &Program, launch: &Launch) -> Self {
        let mut bounds = Self::default();
        let words = launch.arguments.as_chunks().0.iter().take(if launch.passed.is_empty() { 0 } else { 63 });
        for (index, start) in words.map(|word| u64::from_le_bytes(*word)).enumerate() {
            let Some(allocation) = memory.nearest(start).map(|id| &memory[id]) else { continue };
            let (word, argument) =
                (1 << index, program.parameters.iter().position(|it| *it == (8 * index..8 * index + 8)));
            let (argument, bytes, ty) =
                match argument.and_then(|argument| Some((argument, launch.passed.get(argument)?))) {
                    Some((argument, Passed::Slice { ty, bytes, is_mutable })) => {
                        bounds.shared |= if *is_mutable { 0 } else { word };
                        (argument, *bytes, Some(ty.clone()))
                    }
                    Some((argument, Passed::Piece { bytes })) => {
                        bounds.pieces |= word;
                        (argument, *bytes, None)
                    }
                    _ => {
                        bounds.raw |= word;
                        continue;
                    }
                };
            bounds.narrow |= if start > allocation.start || bytes < allocation.bytes { word } else { 0 };
            bounds.all.push(Bound { argument, word, start, end: start.saturating_add(bytes), ty });
        }
        bounds
    }

    /// False for most launches, which then pay nothing more.
    #[inline(always)]
    pub(super) fn may_concern(&self, writes: bool) -> bool {
        self.narrow | if writes { self.shared } else { 0 } != 0
    }

    /// The slices in an allocation that an address may be for, given the words that it is made from.
    fn sources<'a>(&'a self, words: u64, allocation: &Allocation) -> impl Iterator<Item = &'a Bound> + Clone + use<'a> {
        let words = match words {
            0 if self.raw == 0 => self.pieces,
            _ if words & self.raw != 0 => 0,
            _ => words,
        };
        let whole = allocation.start..=allocation.start + allocation.bytes;
        self.all.iter().filter(move |bound| bound.word & words != 0 && whole.contains(&bound.start))
    }

    /// The slice that holds these bytes, if they are held to any. Otherwise the nearest, which they have left.
    fn holder(&self, words: u64, allocation: &Allocation, bytes: &Range<u64>) -> Result<Option<&Bound>, &Bound> {
        let sources = self.sources(words, allocation);
        if let Some(bound) = sources.clone().find(|it| it.start <= bytes.start && bytes.end <= it.end) {
            return Ok(Some(bound));
        }
        // An index runs past the end far more often than before the start.
        sources.min_by_key(|it| (bytes.start < it.start, it.end.abs_diff(bytes.start))).map_or(Ok(None), Err)
    }

    /// The addresses around an access that are judged as it is. None if it leaves a pool's piece, and so is invalid.
    pub(super) fn around(&self, words: u64, allocation: &Allocation, bytes: Range<u64>) -> Option<Range<u64>> {
        match self.holder(words, allocation, &bytes) {
            Ok(bound) => Some(bound.map_or(0..u64::MAX, |it| it.start..it.end)),
            Err(Bound { ty: None, .. }) => None,
            Err(_) if self.sources(words, allocation).any(|it| it.start < bytes.end && bytes.start < it.end) => {
                Some(bytes)
            }
            Err(_) => {
                let edges = self.sources(words, allocation).flat_map(|it| [it.start, it.end]);
                let start = edges.clone().filter(|&edge| edge <= bytes.start).max().unwrap_or(0);
                Some(start..edges.filter(|&edge| edge >= bytes.end).min().unwrap_or(u64::MAX))
            }
        }
    }

    /// For the fast paths: whether there is nothing to report of accesses to all these bytes.
    #[inline(never)]
    pub(super) fn admit(&self, words: u64, writes: bool, allocation: &Allocation, bytes: Range<u64>) -> bool {
        (!writes || self.shared_at(words, allocation, bytes.start).is_none())
            && (self.narrow == 0 || self.holder(words, allocation, &bytes).is_ok())
    }

    /// The shared reference that an address must have come through.
    fn shared_at(&self, words: u64, allocation: &Allocation, address: u64) -> Option<&Bound> {
        (words & self.shared != 0).then_some(())?;
        let mut holders = self.sources(words, allocation).filter(|it| (it.start..it.end).contains(&address));
        holders.clone().all(|it| it.word & self.shared != 0).then(|| holders.next())?
    }

    /// The slice that a faulty access was meant for, if it is less than its allocation.
    pub(super) fn meant(&self, words: u64, allocation: &Allocation, bytes: Range<u64>) -> Option<&Bound> {
        self.holder(words, allocation, &bytes).unwrap_or_else(Some).filter(|it| it.word & self.narrow != 0)
    }
}

/// Whether there is nothing to report of an access, or of any other that is judged as it is.
#[inline(never)]
pub(super) fn is_quiet(machine: &Machine<'_>, access: &Access, address: u64) -> bool {
    let (bounds, words) = (&machine.launch.bounds, machine.program.sites[access.site as usize].arguments);
    let bytes = address..address.saturating_add(access.class.size.into());
    !(access.class.writes() && words & bounds.shared != 0)
        && machine.memory.nearest(address).is_some_and(|id| bounds.holder(words, &machine.memory[id], &bytes).is_ok())
}

/// For lanes whose accesses are valid, and all judged as the first one's. A shared reference gets one warning in a launch.
#[inline(never)]
pub(super) fn check(machine: &mut Machine<'_>, access: &Access, rows: &[RowId], lanes: Lanes) {
    let [low, high] = [rows[0], rows[1]].map(|row| *machine.row(row));
    let address_of = |lane: usize| access.generic(u64::from(low[lane]) | u64::from(high[lane]) << 32);
    let (site, address) = (machine.program.sites[access.site as usize], address_of(lanes.first()));
    let Some(id) = machine.memory.nearest(address) else { return };
    let bytes = address..address + u64::from(access.class.size);
    // An atomic on a byte is made on the word around it, and leaves the rest as it is.
    let is_around = |it: &Bound| access.class.effect == Effect::Update && it.start < bytes.end && bytes.start < it.end;
    let (bounds, allocation) = (&machine.launch.bounds, &machine.memory[id]);
    if bounds.holder(site.arguments, allocation, &bytes).is_err()
        && !bounds.sources(site.arguments, allocation).any(is_around)
    {
        return report::describe_invalid(machine, access, (Kind::OutOfBounds, None), address_of, lanes);
    }
    let Some(bound) = machine
        .launch
        .bounds
        .shared_at(site.arguments, &machine.memory[id], address)
        .filter(|_| access.class.writes())
        .cloned()
    else {
        return;
    };
    machine.launch.bounds.shared &= !bound.word;
    machine.report(Kind::BadArgument, Lanes::only(lanes.first()), site.place, |host, thread, _| {
        severity::judge(diagnose::shared_write(host, thread, access.class, &bound), Some(Leniency::Harmless))
    });
}
