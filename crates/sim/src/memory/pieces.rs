//! The pieces that a pool allocator has marked in one allocation.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Call;

/// Offsets are from the start of the allocation.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) marked: Call,
    pub(crate) released: Option<Call>,
    /// It is what lies beside a heap that takes only a part of its allocation or piece.
    pub(crate) is_rest: bool,
}

impl Piece {
    pub(crate) fn is_live(&self) -> bool {
        self.released.is_none()
    }
}

/// By start. None overlaps another, and a released one is kept until any of its bytes is marked again.
#[derive(Clone, Default)]
pub(crate) struct Pieces(BTreeMap<u64, Piece>);

impl Pieces {
    /// The live piece that holds all of these bytes.
    pub(crate) fn holding(&self, offset: u64, bytes: u64) -> Option<&Piece> {
        let (_, piece) = self.0.range(..=offset).next_back()?;
        (piece.is_live() && offset.checked_add(bytes)? <= piece.end).then_some(piece)
    }

    /// The piece that an offset is in, or else the neighbour that it most likely strayed from.
    pub(crate) fn nearest(&self, offset: i64) -> Option<&Piece> {
        let offset = offset.max(0) as u64;
        let below = self.0.range(..=offset).next_back().map(|(_, piece)| piece);
        if below.is_some_and(|piece| offset < piece.end) {
            return below;
        }
        let above = self.0.range(offset..).next().map(|(_, piece)| piece);
        let distance = |piece: &Piece| piece.start.abs_diff(offset).min(piece.end.abs_diff(offset));
        below.into_iter().chain(above).min_by_key(|piece| (!piece.is_live(), distance(piece)))
    }

    /// From the last to the first.
    pub(crate) fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Piece> {
        self.0.range(..range.end).rev().map(|(_, piece)| piece).take_while(move |piece| piece.end > range.start)
    }

    /// Leaves these bytes in no piece, and the rest of each live one as it is.
    pub(crate) fn cut_out(&mut self, range: Range<u64>) {
        for old in Vec::from_iter(self.overlapping(range.clone()).copied()) {
            self.0.remove(&old.start);
            let rests =
                [Piece { end: range.start, is_rest: true, ..old }, Piece { start: range.end, is_rest: true, ..old }];
            self.0.extend(rests.into_iter().filter(|it| it.is_live() && it.start < it.end).map(|it| (it.start, it)));
        }
    }

    /// Undoes that.
    pub(crate) fn put_back(&mut self, piece: Piece) {
        let rest_at = |offset| self.holding(offset, 1).filter(|it| it.is_rest);
        let start = piece.start.checked_sub(1).and_then(rest_at).map_or(piece.start, |it| it.start);
        self.insert(Piece { start, end: rest_at(piece.end).map_or(piece.end, |it| it.end), ..piece });
    }

    /// Replaces whatever it overlaps.
    pub(crate) fn insert(&mut self, piece: Piece) {
        for start in self.overlapping(piece.start..piece.end).map(|old| old.start).collect::<Vec<_>>() {
            self.0.remove(&start);
        }
        self.0.insert(piece.start, piece);
    }
}
