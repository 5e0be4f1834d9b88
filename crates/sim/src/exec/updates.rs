//! Atomics whose old values nobody wants, put off by the helpers of a launch on several cores. See `cores`.

use super::Machine;
use super::resolve::Part;
use crate::Cells;
use crate::isa::{MAX_INPUTS, Word};
use crate::lanes::{Lanes, Row};
use crate::memory::{AllocId, Memory};
use crate::program::{Action, Op, Program};

/// For one stretch of blocks. A kernel that has more does little else, and would gain nothing.
const MOST_WORDS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Updates {
    all: Vec<Update>,
    /// For each lane of each: the low half of its offset, and its operands.
    words: Vec<u32>,
}

struct Update {
    buffer: AllocId,
    detail: u32,
    lanes: Lanes,
    origin: usize,
}

/// For lanes that have been checked.
pub(super) fn put_off(machine: &mut Machine<'_>, op: &Op, buffer: AllocId, part: &Part<'_>) {
    if machine.warp.is_tracked() || machine.launch.put_off.words.len() > MOST_WORDS {
        machine.ends_trial();
        return;
    }
    let (mut scratch, operands) = (Row::ZERO, &machine.program.detail(op.detail).inputs[2..]);
    let ((origin, offsets), Updates { all, words }) = (part.offsets.each(&mut scratch), &mut machine.launch.put_off);
    all.push(Update { buffer, detail: op.detail, lanes: part.lanes, origin });
    for row in [offsets].into_iter().chain(operands.iter().map(|&row| &machine.registers.rows[usize::from(row)])) {
        if part.lanes == Lanes::ALL {
            words.extend(row.0)
        } else {
            words.extend(part.lanes.iter().map(|lane| row[lane]))
        }
    }
}

impl Updates {
    pub(super) fn buffers(&self) -> impl Iterator<Item = AllocId> {
        self.all.chunk_by(|a, b| a.buffer == b.buffer).map(|same| same[0].buffer)
    }

    pub(super) fn make(&self, program: &Program, first_lane: u32, memory: &mut Memory) {
        let mut words = &self.words[..];
        for &Update { buffer, detail, lanes, origin } in &self.all {
            let detail = program.detail(detail);
            let Action::Atomic(access, operation, modifiers) = detail.action else { continue };
            let (count, size) = (lanes.count() as usize, usize::from(access.class.size));
            let Some(own) = words.split_off(..count * (detail.inputs.len() - 1)) else { return };
            let bytes = &memory.open(buffer).0.bytes.get()[origin..];
            if let ([offsets, terms], true) =
                (own.as_chunks::<32>().0, operation.is_atomic_sum() && lanes == Lanes::ALL)
            {
                bytes.add_words(offsets, terms);
                continue;
            }
            for lane in lanes.iter_from(first_lane) {
                let mut column = own[(lanes - Lanes(u32::MAX << lane)).count() as usize..].iter().step_by(count);
                let (element, mut inputs) =
                    (&bytes[column.next().map_or(0, |&it| it as usize)..][..size], [0; MAX_INPUTS]);
                element.copy_to(&mut bytemuck::cast_slice_mut(&mut inputs)[..size]);
                inputs[size.div_ceil(4)..].iter_mut().zip(column).for_each(|(input, &word)| *input = word);
                element.put(&bytemuck::cast_slice(&(operation.scalar)(&inputs, modifiers.with(Word::Ftz)))[..size]);
            }
        }
    }
}
