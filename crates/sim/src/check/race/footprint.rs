//! What a whole piece of stream work touched, where it need not be told apart by thread.

use std::ops::Range;
use std::sync::Arc;

use super::{Conflict, Knowledge, LaunchRecord, Offsets, Spread, Stamp, ThreadWitness, WarpAccess, Witness};
use crate::class::Scope;
use crate::lanes::Simd;
use crate::program::Kin;
use crate::{Call, bitmap};

/// What a copy, a memset, an allocation or a free does to a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostAccess {
    Read,
    Write,
    /// A stream's strong write of one flag, which others may poll.
    Signal,
    Allocate,
    Free,
}

pub(super) struct Footprint {
    pub(super) stamp: Stamp,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    /// The spans are in ascending order. Each has its work's count in the stream, and the footprint's stamp is the last of those.
    Transfer { call: Call, access: HostAccess, spans: Vec<(Range<usize>, u64)> },
    /// What one load of a kernel read, with one bit for each element of its size. With a family other than zero it is the lowest
    /// load of a lead, and stands for them all.
    Reads { launch: Arc<LaunchRecord>, site: u32, family: u16, shift: u32, bits: Vec<u64> },
}

impl Footprint {
    #[cold]
    pub(super) fn of_reads(launch: &Arc<LaunchRecord>, (site, family): (u32, u16), length: usize) -> Self {
        let shift = launch.program.sites[site as usize].class.size.trailing_zeros();
        let bits = vec![0; (length >> shift) / 64 + 1];
        Self {
            stamp: launch.operation.stamp,
            shape: Shape::Reads { launch: Arc::clone(launch), site, family, shift, bits },
        }
    }

    #[inline(always)]
    pub(super) fn is_of(&self, stamp: Stamp, load: (u32, u16)) -> bool {
        self.stamp == stamp && matches!(self.shape, Shape::Reads { site, family, .. } if (site, family) == load)
    }

    #[inline(always)]
    pub(super) fn add(&mut self, access: &WarpAccess<'_>) {
        let Shape::Reads { bits, .. } = &mut self.shape else { return };
        let shift = access.class.size.trailing_zeros();
        let Offsets::Halves { starts, stride } = *access.offsets else {
            // Bytes, since lanes that update one word in turn would each wait for the one before.
            const _: () = assert!(cfg!(target_endian = "little"));
            let bits = bytemuck::cast_slice_mut::<u64, u8>(bits);
            return access.offsets.for_each(
                access.lanes,
                0,
                #[inline(always)]
                |_, start| {
                    bits[(start >> shift) / 8] |= 1 << ((start >> shift) % 8);
                },
            );
        };
        for first in [starts[0] >> shift, starts[1] >> shift] {
            let mask = if stride == 0 { 1_u128 } else { 0xffff } << (first % 64);
            bits[first / 64] |= mask as u64;
            if mask >> 64 != 0 {
                bits[first / 64 + 1] |= (mask >> 64) as u64;
            }
        }
    }

    #[inline(always)]
    pub(super) fn add_all(&mut self, simd: Simd, spread: &Spread) {
        let Shape::Reads { bits, shift, .. } = &mut self.shape else { return };
        let (mut bits, shift) = (&mut bits[..], *shift);
        simd.run(
            #[inline(always)]
            move |simd| {
                spread.visit(
                    simd,
                    &mut bits,
                    1 << shift,
                    #[inline(always)]
                    |bits, run| _ = bitmap::set(bits, run.start >> shift..run.end >> shift),
                    #[inline(always)]
                    |bits, start| {
                        bytemuck::cast_slice_mut::<u64, u8>(bits)[start >> shift >> 3] |= 1 << ((start >> shift) % 8)
                    },
                )
            },
        );
    }

    /// Takes in another of the same load and launch. False if it is not one.
    pub(super) fn unite(&mut self, other: &Self) -> bool {
        let Shape::Reads { site, family, bits: more, .. } = &other.shape else { return false };
        let is_same = self.is_of(other.stamp, (*site, *family));
        if let (true, Shape::Reads { bits, .. }) = (is_same, &mut self.shape) {
            bits.iter_mut().zip(more).filter(|(_, more)| **more != 0).for_each(|(word, more)| *word |= more);
        }
        is_same
    }

    pub(super) fn writes(&self) -> bool {
        matches!(self.shape, Shape::Transfer { access, .. } if access != HostAccess::Read)
    }

    /// As of a thread's access. The host's may be atomic for all that we can tell.
    pub(super) fn scope(&self) -> Option<Scope> {
        match &self.shape {
            Shape::Transfer { call, access, .. } => {
                (*access == HostAccess::Signal || call.is_access()).then_some(Scope::System)
            }
            Shape::Reads { launch, site, .. } => launch.program.sites[*site as usize].class.scope,
        }
    }

    /// Whether it is before whoever knows this. It does not say which threads read, so any news of their launch will do.
    pub(super) fn is_known_to(&self, known: &Knowledge) -> bool {
        known.has_work(self.stamp) || (matches!(self.shape, Shape::Reads { .. }) && known.has_part_of(self.stamp))
    }

    /// Takes in later work that goes on up the buffer in the same way, so that a loop over slices leaves one footprint.
    pub(super) fn absorb(&mut self, later: &mut Self) -> bool {
        let (
            Shape::Transfer { call, access, spans },
            Shape::Transfer { call: same_call, access: same_access, spans: more },
        ) = (&mut self.shape, &mut later.shape)
        else {
            return false;
        };
        let goes_on = (self.stamp.stream, call, access) == (later.stamp.stream, same_call, same_access)
            && spans.last().zip(more.first()).is_some_and(|(last, next)| last.0.end <= next.0.start);
        if goes_on {
            spans.append(more);
            self.stamp = later.stamp;
        }
        goes_on
    }

    /// Whether all of its work is later in the same stream.
    pub(super) fn comes_after(&self, other: &Self) -> bool {
        let Shape::Transfer { spans, .. } = &self.shape else { return false };
        self.stamp.stream == other.stamp.stream && spans.first().is_some_and(|&(_, count)| count > other.stamp.count)
    }

    /// For each of its loads, or for its transfers: the first of the bytes that it touched, other than by work that `is_before`.
    pub(super) fn overlaps(
        &self,
        bytes: &Range<usize>,
        is_before: impl Fn(Stamp) -> bool,
    ) -> impl Iterator<Item = Conflict> {
        self.parts().filter_map(move |Kin { site, distance }| {
            let distance = usize::from(distance);
            let offset =
                self.overlap(&(bytes.start.saturating_sub(distance)..bytes.end.checked_sub(distance)?), &is_before)?;
            Some(Conflict::new(self.witness(site), offset + distance))
        })
    }

    fn parts(&self) -> impl Iterator<Item = Kin> {
        let (site, kin) = match self.shape {
            Shape::Reads { ref launch, family: family @ 1.., .. } => {
                (None, &*launch.program.kin[usize::from(family) - 1])
            }
            Shape::Reads { site, .. } => (Some(site), &[][..]),
            Shape::Transfer { .. } => (Some(0), &[][..]),
        };
        site.map(|site| Kin { site, distance: 0 }).into_iter().chain(kin.iter().copied())
    }

    fn overlap(&self, bytes: &Range<usize>, is_before: impl Fn(Stamp) -> bool) -> Option<usize> {
        let start = match &self.shape {
            Shape::Transfer { spans, .. } => {
                let later = &spans[spans.partition_point(|(span, _)| span.end <= bytes.start)..];
                let mut inside = later.iter().take_while(|(span, _)| span.start < bytes.end);
                inside.find(|&&(_, count)| !is_before(Stamp { count, ..self.stamp }))?.0.start
            }
            Shape::Reads { shift, bits, .. } => {
                let mut words = bitmap::words(bytes.start >> shift..bytes.end.div_ceil(1 << shift));
                let (index, found) = words.find_map(|(index, mask)| {
                    Some((index, bits.get(index)? & mask)).filter(|&(_, found)| found != 0)
                })?;
                (index * 64 + found.trailing_zeros() as usize) << shift
            }
        };
        (start < bytes.end).then(|| start.max(bytes.start))
    }

    /// Whether whatever conflicts with an earlier footprint conflicts with this one too.
    pub(super) fn covers(&self, earlier: &Self) -> bool {
        match (&self.shape, &earlier.shape) {
            (Shape::Transfer { spans, .. }, Shape::Transfer { spans: old, .. }) => {
                spans.iter().map(|it| &it.0).eq(old.iter().map(|it| &it.0))
                    && (self.writes() || !earlier.writes())
                    && self.scope() <= earlier.scope()
            }
            (Shape::Reads { shift, bits, .. }, Shape::Reads { shift: old_shift, bits: old, .. }) => {
                shift == old_shift
                    && self.parts().map(|it| it.distance).eq(earlier.parts().map(|it| it.distance))
                    && self.scope() <= earlier.scope()
                    && bits.iter().zip(old).all(|(new, old)| old & !new == 0)
            }
            _ => false,
        }
    }

    fn witness(&self, site: u32) -> Witness {
        match &self.shape {
            Shape::Transfer { call, access, .. } => Witness::Host(*call, *access),
            Shape::Reads { launch, .. } => {
                let (launch, site) = (Arc::clone(launch), site as usize);
                Witness::Thread(ThreadWitness { launch, site, thread: None })
            }
        }
    }
}
