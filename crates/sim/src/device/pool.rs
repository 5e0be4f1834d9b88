//! Pool allocators' marks, and the note on a pool that has none.
//!
//! Once an allocation has a marked piece, an access must lie wholly inside one live piece. Where a kernel's address is
//! known to be made from an argument, that must be the argument's piece.
//!
//! Marks take no stream. Work sees the pieces as they were when it was queued, which is right for every pool that
//! releases a piece after queueing its last use. Reuse that nothing orders is left to racecheck.

use std::ops::Range;
use std::sync::Arc;

use gpucheck_report::Checker;
use gpucheck_report::protocol::Event;

use crate::memory::{AllocId, Bytes, Piece};
use crate::program::Program;
use crate::{Call, Launch, MemoryKind, Passed, Simulator, diagnose};

/// Released bytes that are not unwritten yet, since work that was queued before the release may still read them.
pub(super) struct Stale {
    id: AllocId,
    range: Range<usize>,
    released_at: u64,
}

impl Simulator {
    /// The pool has handed out these bytes.
    pub fn mark_piece(&mut self, address: u64, bytes: u64, call: Call) {
        let Some(info) = self.find(address).filter(|info| bytes <= info.bytes - (address - info.start)) else {
            let finding = diagnose::piece_outside(self.findings.host(), &self.memory, address, bytes);
            return self.report(call, finding);
        };
        let (id, start) = (AllocId(info.id), address - info.start);
        if let Some(taken) = self.live_pieces(id, start..start + bytes).last() {
            let finding = diagnose::piece_taken(self.findings.host(), &self.memory[id], taken, start..start + bytes);
            self.report(call, finding);
        }
        let piece = Piece { start, end: start + bytes, marked: call, released: None, is_rest: false };
        Arc::make_mut(self.memory.pieces_mut(id)).insert(piece);
    }

    /// These bytes are a pool with no piece yet, or are a pool no longer.
    pub fn mark_heap(&mut self, address: u64, bytes: u64, is_pool: bool, call: Call) {
        let Some(info) = self.find(address) else { return };
        let (id, start) = (AllocId(info.id), address - info.start);
        let whole = Piece { start: 0, end: info.bytes, marked: call, released: None, is_rest: true };
        let is_new = self.memory[id].pieces.is_none();
        let (pieces, end) = (Arc::make_mut(self.memory.pieces_mut(id)), start.saturating_add(bytes).min(info.bytes));
        if is_new {
            pieces.insert(whole);
        }
        if is_pool { pieces.cut_out(start..end) } else { pieces.put_back(Piece { start, end, ..whole }) }
    }

    /// The piece that starts here now has so many bytes, and keeps what they hold.
    pub fn resize_piece(&mut self, address: u64, bytes: u64, call: Call) {
        let Some(info) = self.find(address) else { return };
        let (id, start) = (AllocId(info.id), address - info.start);
        if let Some(old) = self.live_pieces(id, start..start + 1).pop() {
            Arc::make_mut(self.memory.pieces_mut(id)).cut_out(old.start..old.end);
        }
        self.mark_piece(address, bytes, call);
    }

    /// The program says that something which we do not see has written these bytes.
    pub fn mark_written(&mut self, address: u64, bytes: u64) {
        let Some(info) = self.find(address) else { return };
        let (start, store) = (address - info.start, self.memory[AllocId(info.id)].store.as_mut());
        let range = start as usize..start.saturating_add(bytes).min(info.bytes) as usize;
        store.into_iter().for_each(|store| store.init.mark_written(range.clone()));
    }

    /// The pool has taken back every piece in these bytes.
    pub fn release_pieces(&mut self, address: u64, bytes: u64, call: Call) {
        let Some(id) = self.memory.nearest(address) else {
            return self.report(call, diagnose::release_outside());
        };
        let allocation = &self.memory[id];
        // Pieces may outlive their pool's memory, as long as nothing uses them.
        if allocation.freed.is_some() {
            return;
        }
        let start = address.wrapping_sub(allocation.start);
        let range = start..start.saturating_add(bytes);
        let pieces = self.live_pieces(id, range.clone());
        let is_cut = |piece: &&Piece| piece.start < range.start || piece.end > range.end;
        let cut = pieces.iter().find(is_cut);
        if cut.is_some() || pieces.is_empty() {
            let finding = diagnose::bad_release(self.findings.host(), allocation, cut, start as i64, bytes);
            return self.report(call, finding);
        }
        for piece in pieces {
            Arc::make_mut(self.memory.pieces_mut(id)).insert(Piece { released: Some(call), ..piece });
            let range = piece.start as usize..piece.end as usize;
            self.make_unwritten(Stale { id, range, released_at: self.streams.host_time() });
        }
    }

    /// A pool that marks nothing has handed these bytes out again, so what they held is gone.
    pub fn recycle(&mut self, address: u64, bytes: u64) {
        let Some(info) = self.find(address).filter(|info| bytes <= info.bytes - (address - info.start)) else { return };
        let (id, start) = (AllocId(info.id), address - info.start);
        if let Some(store) = self.memory[id].store.as_mut().filter(|_| self.findings.is_on(Checker::Initcheck)) {
            store.writers.extract_if(start..start + bytes, |_, _| true).for_each(drop);
            let range = start as usize..(start + bytes) as usize;
            self.make_unwritten(Stale { id, range, released_at: self.streams.host_time() });
        }
    }

    fn live_pieces(&self, id: AllocId, range: Range<u64>) -> Vec<Piece> {
        let pieces = self.memory[id].pieces.iter().flat_map(|pieces| pieces.overlapping(range.clone()));
        pieces.copied().filter(Piece::is_live).collect()
    }

    fn make_unwritten(&mut self, stale: Stale) {
        let allocation = &self.memory[stale.id];
        let is_followed =
            allocation.kind.can_leak() || (allocation.kind == MemoryKind::Mapped && self.memory.aliased.is_empty());
        let Some(store) = self.memory[stale.id].store.as_mut().filter(|_| is_followed) else { return };
        match store.bytes {
            _ if !self.streams.has_work_from(stale.released_at) => store.init.erase(store.bytes.get(), stale.range),
            Bytes::Device(_) => self.stale.push(stale),
            // The host may write there at any moment, so it cannot be put off.
            Bytes::Host(_) => self.note_stale_piece(),
        }
    }

    /// Called before each launch, copy and memset runs, since that may be the first to use released bytes again.
    pub(super) fn erase_stale_pieces(&mut self, submitted_at: u64) {
        let due = self.stale.partition_point(|stale| stale.released_at < submitted_at);
        for stale in self.stale.drain(..due).collect::<Vec<_>>() {
            match self.streams.has_work_from(stale.released_at) {
                true => self.note_stale_piece(),
                false => self.make_unwritten(stale),
            }
        }
    }

    fn note_stale_piece(&mut self) {
        if self.findings.is_on(Checker::Initcheck) {
            self.findings.note(diagnose::STALE_PIECE.into());
        }
    }

    /// Tells the user if the arguments, or the fields of structs among them, point to several places in one allocation.
    pub(super) fn note_unmarked_pool(&mut self, program: &Program, launch: &Launch) {
        let mut pointers = Vec::new();
        for (index, place) in program.parameters.iter().enumerate() {
            let is_bounded = matches!(launch.passed.get(index), Some(Passed::Slice { .. } | Passed::Piece { .. }));
            let words = launch.arguments.get(place.clone()).unwrap_or_default().as_chunks().0;
            let words = words.iter().map(|word| u64::from_le_bytes(*word));
            pointers.extend(words.filter_map(|word| Some((word, AllocId(self.find(word)?.id), is_bounded))));
        }
        pointers.retain(|&(_, id, _)| self.memory[id].pieces.is_none());
        pointers.sort_unstable_by_key(|&(word, ..)| word);
        let has_parts = pointers.array_windows().any(|[a, b]| a.1 == b.1 && a.0 != b.0 && !(a.2 && b.2));
        if has_parts
            && self.findings.is_on(Checker::Memcheck)
            && !gpucheck_report::is_library_function(&program.name)
            && self.findings.note(diagnose::unmarked_pool(&program.name))
        {
            self.record(Event::HiddenPieces);
        }
    }
}
