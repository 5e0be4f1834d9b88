//! The fastest path of loads: those whose lead has found them all valid, written and free of races only move their bytes.
//!
//! `lower::kin` says which have a lead. If it finds anything else it reports nothing, and each load takes its usual way.

use super::elements;
use super::resolve::{self, Part, Target};
use super::{Machine, watch};
use crate::check::race::Offsets;
use crate::lanes::{HALF, Lanes, Row};
use crate::memory::Store;
use crate::program::{Action, LEAD_AT, LEADS, Op};

/// In bytes, on average, between kin whose gaps are asked about.
pub(super) const WIDEST_GAP: usize = 512;

/// Where the lowest of some kin reads.
#[derive(Default)]
pub(super) struct Cleared {
    target: Option<Target>,
    halves: Option<([usize; 2], usize)>,
    each: Row,
}

impl Cleared {
    pub(super) fn forget(&mut self) {
        self.target = None;
    }
}

#[inline(always)]
pub(super) fn lead(machine: &mut Machine<'_>, op: &Op) {
    let Action::Lead(access, lead) = &machine.program.detail(op.detail).action else { return };
    let (slot, mut scratch) = (usize::from(lead.slot) % LEADS, Row::ZERO);
    machine.launch.cleared[slot].forget();
    if machine.active != Lanes::ALL || machine.launch.is_blind {
        return;
    }
    let Some((target, span)) = resolve::plain_span(machine, access, &op.rows, lead.span) else { return };
    let (low, high) = (machine.row(op.rows[0]), machine.row(op.rows[1]));
    let offsets = match span.halves(low, high) {
        Some(halves) => halves,
        None if span.each(low, high, Lanes::ALL, &mut scratch) == Lanes::ALL => {
            Offsets::Each { origin: 0, row: &scratch }
        }
        None => return,
    };
    let part = Part { target, offsets, lanes: Lanes::ALL };
    let count = machine.program.kin[usize::from(lead.family) - 1].len();
    if !is_written(machine.open(part.target).0, (&offsets, Lanes::ALL), (lead.span, count), access.class.size.into())
        || !watch::takes_kin(machine, access, &part, lead.family)
    {
        return;
    }
    let cleared = &mut machine.launch.cleared[slot];
    match part.offsets {
        Offsets::Halves { starts, stride } => {
            (cleared.target, cleared.halves) = (Some(part.target), Some((starts, stride)))
        }
        Offsets::Each { row, .. } => *cleared = Cleared { target: Some(part.target), halves: None, each: *row },
    }
}

/// It asks of the gaps between the kin too, and so does not try where those are wide.
#[inline(always)]
pub(super) fn is_written(
    store: &Store,
    (offsets, lanes): (&Offsets<'_>, Lanes),
    (span, count): (u16, usize),
    size: usize,
) -> bool {
    let span = usize::from(span);
    let has = |start: usize, length: usize| store.init.is_written(start..start + span + length);
    match *offsets {
        _ if store.init.is_complete() => true,
        Offsets::Halves { starts, stride } => {
            span < WIDEST_GAP * count && starts.iter().all(|&start| has(start, (HALF - 1) * stride + size))
        }
        Offsets::Each { .. } if span == 0 => store.init.are_all_written(offsets, lanes, size),
        Offsets::Each { .. } => span < 64 * count && lanes.iter().all(|lane| has(offsets.start(lane), size)),
    }
}

#[inline(always)]
pub(super) fn load<const SIZE: usize>(machine: &mut Machine<'_>, op: &Op) {
    let cleared = &machine.launch.cleared[usize::from(op.rows[LEAD_AT]) % LEADS];
    let store = match cleared.target.filter(|_| machine.active == Lanes::ALL) {
        Some(Target::Shared(index)) => Some(&machine.cluster.shared[index]),
        Some(Target::Allocation(id)) => machine.memory[id].store.as_deref(),
        _ => None,
    };
    let Some(store) = store else { return machine.call(machine.launch.handlers.regular[SIZE.ilog2() as usize], op) };
    let (bytes, rows) = (&store.bytes.get()[usize::from(op.rows[LEAD_AT + 1])..], &mut machine.registers.rows);
    let offsets = match cleared.halves {
        Some((starts, stride)) => Offsets::Halves { starts, stride },
        None => Offsets::Each { origin: 0, row: &cleared.each },
    };
    elements::read_whole::<SIZE>(bytes, &offsets, rows, &op.rows);
}
