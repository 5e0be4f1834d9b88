//! Copies and memsets.

use std::cell::Cell;
use std::ops::Range;

use gpucheck_report::Checker;
use gpucheck_report::protocol::HEAP_FILL;

use super::stream::Work;
use crate::Cells;
use crate::check::race::{HostAccess, Operation};
use crate::check::{Key, severity};
use crate::diagnose::Download;
use crate::memory::{AllocId, Allocation, Store};
use crate::{Call, Extent, HostBytes, MemoryKind, Refused, Simulator, StreamId, diagnose};

type Outcome<T = ()> = Result<T, Refused>;

/// Simulated bytes per nanosecond.
const BANDWIDTH: u64 = 16;

pub enum Place {
    /// In any allocation, pinned ones included. A bad address is a finding.
    Address(u64),
    /// Host memory that is not an allocation. It must be [`Extent::span`] bytes long.
    ///
    /// As a source it is finished with when the call returns. As a target it is written when the copy runs, so the
    /// driver must wait for the stream before it returns.
    Pageable(HostBytes),
    /// The same, but even as a source it is used only when the copy runs, as in a graph.
    Lasting(HostBytes),
}

/// One side of a transfer, starting at its first byte.
pub struct Endpoint {
    pub place: Place,
    /// Bytes from one row to the next, and from one layer to the next. Unused where there is only one.
    pub pitches: [u64; 2],
}

impl From<Place> for Endpoint {
    fn from(place: Place) -> Self {
        Self { place, pitches: [0; 2] }
    }
}

pub(super) struct Transfer {
    to: Side,
    from: Contents,
}

enum Contents {
    /// With the type of the elements, if that is known to have no padding.
    Copy(Side, Option<&'static str>),
    /// The bytes to repeat.
    Fill(Vec<u8>),
    /// A flag's value, and whether it releases the stream's earlier work.
    Signal(Vec<u8>, bool),
}

struct Side {
    memory: SideMemory,
    spans: Vec<Range<usize>>,
}

enum SideMemory {
    Allocation(AllocId),
    Pageable(HostBytes),
}

impl Side {
    fn sole_span(&self) -> Option<(AllocId, Range<usize>)> {
        let (SideMemory::Allocation(id), [span]) = (&self.memory, &self.spans[..]) else { return None };
        Some((*id, span.clone()))
    }

    /// A copy onto the very same bytes changes nothing, in whatever order it goes.
    fn overlaps(&self, other: &Self) -> bool {
        let meets = |span: &Range<usize>| {
            self.spans
                .get(self.spans.partition_point(|own| own.end <= span.start))
                .is_some_and(|own| own.start < span.end)
        };
        matches!((&self.memory, &other.memory), (SideMemory::Allocation(a), SideMemory::Allocation(b)) if a == b)
            && self.spans != other.spans
            && other.spans.iter().any(meets)
    }
}

impl Simulator {
    /// The driver has checked that no pitch is less than what it spans.
    pub fn copy(&mut self, stream: StreamId, to: Endpoint, from: Endpoint, extent: Extent, call: Call) -> Outcome {
        self.copy_elements(stream, [to, from], extent, None, call)
    }

    /// The same, where the elements may be known to be of a type that has no padding.
    pub fn copy_elements(
        &mut self,
        stream: StreamId,
        [to, from]: [Endpoint; 2],
        extent: Extent,
        element: Option<&'static str>,
        call: Call,
    ) -> Outcome {
        if extent.is_empty() {
            return Ok(());
        }
        let is_lasting = matches!(from.place, Place::Lasting(_));
        let from = self.resolve(from, extent, HostAccess::Read, call)?;
        let to = self.resolve(to, extent, HostAccess::Write, call)?;
        let (Some(mut from), Some(to)) = (from, to) else { return Ok(()) };
        if from.overlaps(&to) {
            self.report(call, diagnose::overlapping_copy(call));
        }
        if let SideMemory::Pageable(source) = &mut from.memory
            && !is_lasting
            && !self.streams.is_idle(stream)
        {
            *source = Box::new((**source).as_ref().to_vec());
        }
        self.submit(stream, call, Work::Transfer(Box::new(Transfer { to, from: Contents::Copy(from, element) })));
        Ok(())
    }

    /// Repeats `pattern`, whose length must divide the width, over each row.
    pub fn fill(&mut self, stream: StreamId, to: Endpoint, pattern: &[u8], extent: Extent, call: Call) -> Outcome {
        self.write(stream, to, Contents::Fill(pattern.to_vec()), extent, call)
    }

    /// Writes one value, which a kernel or the host may poll.
    pub fn signal(&mut self, stream: StreamId, to: u64, value: &[u8], releases: bool, call: Call) -> Outcome {
        let (from, extent) = (Contents::Signal(value.to_vec(), releases), Extent::linear(value.len() as u64));
        self.write(stream, Place::Address(to).into(), from, extent, call)
    }

    fn write(&mut self, stream: StreamId, to: Endpoint, from: Contents, extent: Extent, call: Call) -> Outcome {
        if !extent.is_empty()
            && let Some(to) = self.resolve(to, extent, HostAccess::Write, call)?
        {
            self.submit(stream, call, Work::Transfer(Box::new(Transfer { to, from })));
        }
        Ok(())
    }

    /// None if it leaves a pool's piece. Hardware knows nothing of those, so the call succeeds, but the work is dropped.
    fn resolve(&mut self, side: Endpoint, extent: Extent, access: HostAccess, call: Call) -> Outcome<Option<Side>> {
        let (memory, first) = match side.place {
            Place::Pageable(bytes) | Place::Lasting(bytes) => (SideMemory::Pageable(bytes), 0),
            Place::Address(address) => {
                let bytes = extent.span(side.pitches);
                let fits = self.find(address).filter(|info| bytes <= info.bytes - (address - info.start));
                let Some(info) = fits else {
                    self.report_bad_transfer(call, access, address, bytes);
                    return Err(Refused);
                };
                // CUDA Programming Guide, "Interoperability with Host Memory API".
                if info.kind == MemoryKind::Heap {
                    self.report(call, diagnose::heap_transfer(call));
                    return Err(Refused);
                }
                let (id, offset) = (AllocId(info.id), address - info.start);
                if self.memory[id].pieces.as_ref().is_some_and(|pieces| pieces.holding(offset, bytes).is_none()) {
                    self.report_bad_transfer(call, access, address, bytes);
                    return Ok(None);
                }
                let mut views = self.memory[id].views.iter().flatten().filter(|_| access != HostAccess::Read);
                if views.any(|view| view.writers == 0 && view.bytes.start < address + bytes && address < view.bytes.end)
                {
                    self.report(call, diagnose::read_only_transfer(call));
                    return Err(Refused);
                }
                let (id, offset) = self.memory.original(id, offset, bytes);
                (SideMemory::Allocation(id), offset)
            }
        };
        Ok(Some(Side { memory, spans: extent.spans(first, side.pitches) }))
    }

    pub(super) fn resolve_word(
        &mut self,
        address: u64,
        size: u64,
        call: Call,
    ) -> Outcome<Option<(AllocId, Range<usize>)>> {
        Ok(self
            .resolve(Place::Address(address).into(), Extent::linear(size), HostAccess::Read, call)?
            .and_then(|it| it.sole_span()))
    }

    pub(super) fn report_bad_transfer(&mut self, call: Call, access: HostAccess, address: u64, bytes: u64) {
        let finding = diagnose::bad_transfer(self.findings.host(), &self.memory, call, access, address, bytes);
        self.report(call, finding);
    }

    /// Returns the simulated nanoseconds that it took.
    pub(super) fn run_transfer(&mut self, Transfer { to, from }: Transfer, operation: &Operation) -> u64 {
        let source = if let Contents::Copy(side, _) = &from { Some((side, HostAccess::Read)) } else { None };
        let writing = if matches!(from, Contents::Signal(..)) { HostAccess::Signal } else { HostAccess::Write };
        for (side, access) in source.into_iter().chain([(&to, writing)]) {
            let SideMemory::Allocation(id) = side.memory else { continue };
            if self.memory[id].store.is_none() {
                // It was freed while this transfer was pending.
                let first = &side.spans[0];
                let address = self.memory[id].start + first.start as u64;
                self.report_bad_transfer(operation.call, access, address, first.len() as u64);
                self.note_touches(operation);
                return 0;
            }
            self.check_host_access(id, operation, access, &side.spans);
        }
        let releases = !matches!(from, Contents::Signal(_, false));
        match to.sole_span() {
            Some(word) => self.note_write(word, operation, releases, |it| it.put(&to, from, operation)),
            None => self.put(&to, from, operation),
        }
        self.note_touches(operation);
        to.spans.iter().map(|span| span.len() as u64).sum::<u64>() / BANDWIDTH
    }

    fn put(&mut self, to: &Side, from: Contents, operation: &Operation) {
        match from {
            Contents::Fill(pattern) => self.write_rows(to, |_, row| repeat_into(&pattern, row)),
            Contents::Copy(from, element) => self.copy_rows(to, &from, element, operation.call),
            Contents::Signal(value, releases) => {
                self.write_rows(to, |_, row| row.put(&value));
                if let SideMemory::Allocation(id) = to.memory
                    && releases
                {
                    let address = self.memory[id].start + to.spans[0].start as u64;
                    self.timeline.exchange.signal(operation, address, value.len() as u8);
                    self.memory.touched.flags.extend(self.memory[id].kind.is_on_host().then_some(address));
                }
            }
        }
    }

    fn copy_rows(&mut self, to: &Side, from: &Side, element: Option<&str>, call: Call) {
        let id = match &from.memory {
            SideMemory::Allocation(id) => *id,
            SideMemory::Pageable(source) => {
                let row_of = |index: usize| &(**source).as_ref()[from.spans[index].clone()];
                self.write_rows(to, |index, row| row.copy_from(row_of(index)));
                return self.pass_on_heap_fill(to);
            }
        };
        let Some(mut source) = self.memory[id].store.take() else { return };
        let gaps: Vec<_> = from.spans.iter().map(|span| source.unwritten(span.clone())).collect();
        if matches!(to.memory, SideMemory::Allocation(target) if target == id) {
            let staged: Vec<_> = from.spans.iter().map(|span| source.bytes.get()[span.clone()].to_vec()).collect();
            self.memory[id].store = Some(source);
            self.write_rows(to, |index, row| row.copy_from(&staged[index]));
        } else {
            self.write_rows(to, |index, row| row.copy_from(&source.bytes.get()[from.spans[index].clone()]));
            self.memory[id].store = Some(source);
        }
        if gaps.iter().any(|gaps| !gaps.is_empty()) && self.findings.is_on(Checker::Initcheck) {
            self.pass_on_gaps(to, from, id, &gaps, element, call);
        }
    }

    /// What still holds the value that new blocks of the host's heap are filled with is as unwritten after its upload.
    fn pass_on_heap_fill(&mut self, to: &Side) {
        let SideMemory::Allocation(id) = to.memory else { return };
        let Allocation { kind, store, .. } = &mut self.memory[id];
        let is_followed =
            matches!(kind, MemoryKind::Device | MemoryKind::Pool | MemoryKind::Array | MemoryKind::Mapped);
        let Some(store) = store.as_mut().filter(|_| is_followed && self.findings.is_on(Checker::Initcheck)) else {
            return;
        };
        for span in &to.spans {
            let first = span.start.next_multiple_of(8).min(span.end);
            let mut gaps: Vec<Range<usize>> = Vec::new();
            let words = store.bytes.get()[first..span.end].as_chunks::<8>().0;
            let is_fill = |word: &[Cell<u8>; 8]| u64::from_ne_bytes(word.array()) == HEAP_FILL;
            for (index, _) in words.iter().enumerate().filter(|(_, word)| is_fill(word)) {
                let start = first + 8 * index;
                match gaps.last_mut() {
                    Some(last) if last.end == start => last.end += 8,
                    _ => gaps.push(start..start + 8),
                }
            }
            severity::unfilled(gaps, span).into_iter().for_each(|gap| store.mark_unwritten(gap, false));
        }
    }

    /// A download of unwritten bytes is a finding. Any other copy carries them along as unwritten.
    fn pass_on_gaps(
        &mut self,
        to: &Side,
        from: &Side,
        source: AllocId,
        gaps: &[Vec<Range<usize>>],
        element: Option<&str>,
        call: Call,
    ) {
        let is_host = |id| matches!(self.memory[id].kind, MemoryKind::Pinned | MemoryKind::Registered);
        match to.memory {
            SideMemory::Allocation(target) if !is_host(target) => {
                let Some(init) = self.memory[source].store.as_ref().map(|store| &store.init) else { return };
                let mut blanks = Vec::new();
                for ((gaps, from), to) in gaps.iter().zip(&from.spans).zip(&to.spans) {
                    let of_row = gaps.iter().flat_map(|gap| init.blanks(gap.clone()));
                    blanks.extend(of_row.map(|gap| gap.start - from.start + to.start..gap.end - from.start + to.start));
                }
                let Some(store) = &mut self.memory[target].store else { return };
                blanks.into_iter().for_each(|blank| store.mark_unwritten(blank, true));
            }
            _ if is_host(source) => {}
            _ => {
                let (host, gaps) = (self.findings.host(), gaps.concat());
                let leniency = severity::of_download(&from.spans, &gaps, element);
                let download =
                    Download { source: &self.memory[source], call, spans: &from.spans, gaps: &gaps, element };
                let finding = diagnose::uninit_copy(host, &download, leniency);
                self.findings.of_call(call, severity::judge(finding, leniency));
            }
        }
    }

    fn write_rows(&mut self, to: &Side, mut write: impl FnMut(usize, &[Cell<u8>])) {
        for (index, span) in to.spans.iter().enumerate() {
            match &to.memory {
                SideMemory::Pageable(target) => write(index, &(**target).as_ref()[span.clone()]),
                SideMemory::Allocation(id) => {
                    let Some(Store { bytes, init, .. }) = self.memory[*id].store.as_deref_mut() else { return };
                    write(index, &bytes.get()[span.clone()]);
                    init.mark_written(span.clone());
                }
            }
        }
    }

    /// Looks for earlier work that touched the same bytes and is not ordered before this.
    pub(super) fn check_host_access(
        &mut self,
        id: AllocId,
        operation: &Operation,
        access: HostAccess,
        spans: &[Range<usize>],
    ) {
        let Some(store) = self.memory[id].store.as_mut().filter(|_| self.findings.is_on(Checker::Racecheck)) else {
            return;
        };
        let conflicts = store.race.on_host_access(&self.timeline, operation, access, spans);
        if self.memory[id].kind.is_on_host() && access != HostAccess::Free {
            spans.iter().for_each(|span| self.memory.touched.add(id, span.clone(), access != HostAccess::Read));
        }
        for conflict in conflicts {
            let key = Key::of_call(severity::kind_of_outer_race(&conflict), operation.call)
                .against(conflict.earlier.origin());
            let allocation = &self.memory[id];
            self.findings
                .report(key, 1, |host| diagnose::host_stream_race(host, allocation, operation.call, access, &conflict));
        }
    }
}

fn repeat_into(pattern: &[u8], row: &[Cell<u8>]) {
    let mut filled = pattern.len().min(row.len());
    row.put(&pattern[..filled]);
    while 0 < filled && filled < row.len() {
        let more = filled.min(row.len() - filled);
        row[filled..].copy_from(&row[..more]);
        filled += more;
    }
}
