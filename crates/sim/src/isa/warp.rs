//! The instructions whose results depend on other lanes (PTX ISA, "Parallel Synchronization and Communication
//! Instructions", and `shfl.sync`).

use gpucheck_ptx::Type::{self, Pred, U32, U64};

use super::Modifiers;
use super::Word::Abs;
use super::float::extreme;
use super::format::F32;
use super::spelling::fits;
use crate::lanes::{Lanes, Row, truth};

#[derive(Clone, Copy)]
pub(crate) enum Collective {
    /// `bar.warp.sync`, the only one that orders memory.
    Sync,
    /// From a value, a distance and the limits, to a value and a predicate.
    Shuffle(ShuffleMode),
    /// With a number for the operation, such as a packed shape.
    Pure(&'static WarpOp, u64),
}

impl Collective {
    /// Whether lanes at the two can run together.
    pub(crate) fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Sync, Self::Sync) => true,
            (Self::Shuffle(a), Self::Shuffle(b)) => a == b,
            (Self::Pure(a, a_data), Self::Pure(b, b_data)) => a.pattern == b.pattern && a_data == b_data,
            _ => false,
        }
    }
}

/// From the input planes, the lanes that take part and the operation's number, to the output planes.
pub(crate) type WarpFunction = fn(&[Row], &mut [Row], Lanes, u64);

pub(crate) struct WarpOp {
    pub(crate) pattern: &'static str,
    /// Before the member mask.
    pub(crate) inputs: &'static [Type],
    pub(crate) outputs: &'static [Type],
    pub(crate) run: WarpFunction,
    /// The same for undefined bits. Without it, any undefined input spoils every output of every lane.
    pub(crate) undefined: Option<WarpFunction>,
    /// Its results are undefined if any lane has exited or does not exist.
    pub(crate) needs_every_lane: bool,
}

impl WarpOp {
    /// Lowering knows its operands.
    pub(super) const fn of_matrices(name: &'static str, run: WarpFunction, undefined: WarpFunction) -> Self {
        Self { undefined: Some(undefined), needs_every_lane: true, ..op(name, &[], &[], run) }
    }

    /// It only moves bits, and so moves undefined ones in the same way.
    pub(super) const fn permutation(name: &'static str, run: WarpFunction) -> Self {
        Self::of_matrices(name, run, run)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

impl ShuffleMode {
    /// The lane that each lane reads, and whether it was in range. One that is not reads itself.
    #[inline(always)]
    pub(crate) fn sources(self, distances: &Row, limits: &Row) -> (Row, Row) {
        #[inline(always)]
        fn each(distances: &Row, limits: &Row, source: impl Fn(i32, i32, i32, i32) -> (i32, bool)) -> (Row, Row) {
            let (mut sources, mut in_range) = (Row::ZERO, Row::ZERO);
            for lane in 0..32 {
                let (segment, clamp) = ((limits[lane] >> 8 & 31) as i32, (limits[lane] & 31) as i32);
                let (from, is_in_range) = source(
                    lane as i32,
                    (distances[lane] & 31) as i32,
                    segment,
                    lane as i32 & segment | clamp & !segment,
                );
                (sources[lane], in_range[lane]) =
                    (if is_in_range { from as u32 } else { lane as u32 }, truth(is_in_range));
            }
            (sources, in_range)
        }
        match self {
            Self::Up => each(distances, limits, |lane, distance, _, bound| (lane - distance, lane - distance >= bound)),
            Self::Down => {
                each(distances, limits, |lane, distance, _, bound| (lane + distance, lane + distance <= bound))
            }
            Self::Butterfly => {
                each(distances, limits, |lane, distance, _, bound| (lane ^ distance, lane ^ distance <= bound))
            }
            Self::Index => each(distances, limits, |lane, index, segment, bound| {
                let from = lane & segment | index & !segment;
                (from, from <= bound)
            }),
        }
    }
}

impl WarpOp {
    /// The interpreter has a path of its own for this one.
    pub(crate) fn is_ballot(&self) -> bool {
        self.pattern == "vote.sync?.ballot.b32"
    }
}

pub(crate) fn warp_op(spelling: &str) -> Option<&'static WarpOp> {
    OPS.iter().find(|op| fits(op.pattern, spelling))
}

const fn op(pattern: &'static str, inputs: &'static [Type], outputs: &'static [Type], run: WarpFunction) -> WarpOp {
    WarpOp { pattern, inputs, outputs, run, undefined: None, needs_every_lane: false }
}

/// One value for the whole warp, from a `u32` or an `i32` in each lane.
macro_rules! reduction {
    ($pattern:literal, $type:ty, $combine:expr) => {
        op($pattern, &[U32], &[U32], |inputs, outputs, lanes, _| {
            outputs[0] =
                Row::splat(lanes.iter().map(|lane| inputs[0][lane] as $type).reduce($combine).unwrap_or(0) as u32);
        })
    };
}

static OPS: &[WarpOp] = &[
    WarpOp { undefined: Some(ballot), ..op("vote.sync?.ballot.b32", &[Pred], &[U32], ballot) },
    op("vote.sync?.all.pred", &[Pred], &[Pred], |inputs, outputs, lanes, _| {
        outputs[0] = verdict(inputs[0].truths() & lanes == lanes)
    }),
    op("vote.sync?.any.pred", &[Pred], &[Pred], |inputs, outputs, lanes, _| {
        outputs[0] = verdict((inputs[0].truths() & lanes).any())
    }),
    op("vote.sync?.uni.pred", &[Pred], &[Pred], |inputs, outputs, lanes, _| {
        outputs[0] = verdict(peers(inputs, lanes, lanes.first()) == lanes)
    }),
    op("match.any.sync.b32", &[U32], &[U32], match_any),
    op("match.any.sync.b64", &[U64], &[U32], match_any),
    op("match.all.sync.b32", &[U32], &[U32, Pred], match_all),
    op("match.all.sync.b64", &[U64], &[U32, Pred], match_all),
    reduction!("redux.sync.add.{s32,u32}", u32, u32::wrapping_add),
    reduction!("redux.sync.min.s32", i32, i32::min),
    reduction!("redux.sync.min.u32", u32, u32::min),
    reduction!("redux.sync.max.s32", i32, i32::max),
    reduction!("redux.sync.max.u32", u32, u32::max),
    reduction!("redux.sync.and.b32", u32, |a, b| a & b),
    reduction!("redux.sync.or.b32", u32, |a, b| a | b),
    reduction!("redux.sync.xor.b32", u32, |a, b| a ^ b),
    op("redux.sync.{min,max}.abs?.NaN?.f32", &[U32], &[U32], |inputs, outputs, lanes, words| {
        let m = Modifiers::of_words(words);
        let values = lanes.iter().map(|lane| F32.value(inputs[0][lane] & u32::MAX >> u8::from(m.has(Abs)), m));
        outputs[0] = Row::splat(F32.round(values.reduce(|a, b| extreme(a, b, m)).unwrap_or(0.0), m));
    }),
    op("elect.sync", &[], &[U32, Pred], |_, outputs, lanes, _| {
        outputs.copy_from_slice(&[Row::splat(lanes.first() as u32), Lanes::only(lanes.first()).to_row()]);
    }),
];

fn verdict(value: bool) -> Row {
    Row::splat(truth(value))
}

fn ballot(inputs: &[Row], outputs: &mut [Row], lanes: Lanes, _: u64) {
    outputs[0] = Row::splat((inputs[0].nonzero() & lanes).0);
}

/// The lanes whose value is that of `lane`.
fn peers(planes: &[Row], lanes: Lanes, lane: usize) -> Lanes {
    planes.iter().fold(lanes, |peers, plane| peers & Lanes::from_fn(|other| plane[other] == plane[lane]))
}

fn match_any(inputs: &[Row], outputs: &mut [Row], lanes: Lanes, _: u64) {
    outputs[0] = Row::from_fn(|lane| peers(inputs, lanes, lane).0);
}

fn match_all(inputs: &[Row], outputs: &mut [Row], lanes: Lanes, _: u64) {
    let agree = peers(inputs, lanes, lanes.first()) == lanes;
    outputs.copy_from_slice(&[Row::splat(truth(agree) & lanes.0), verdict(agree)]);
}
