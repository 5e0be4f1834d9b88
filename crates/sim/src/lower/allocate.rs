//! Lets planes that are never live together share a row, so that a warp's registers stay in the cache.
//!
//! This is linear scan. It is sound however lanes diverge, because an instruction writes only its active lanes. The
//! exception is a *fleeting* plane, which lives within one basic block: those share rows only with each other, where lanes that are
//! elsewhere keep nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::ir::{Plane, Routine};
use crate::program::End;

/// The planes that some path reads before anything has written them.
pub(super) fn unassigned(routine: &Routine) -> Vec<Plane> {
    let starts_live = live_intervals(routine).1.into_iter().map(Plane::new);
    starts_live.filter(|plane| !routine.parameters.contains(plane)).collect()
}

/// Whether each plane is fleeting.
pub(super) fn fleeting(routine: &Routine) -> Vec<bool> {
    let (mut homes, mut is_fleeting) = (vec![None; routine.planes], vec![true; routine.planes]);
    let mut spoil = |plane: &Plane| is_fleeting.get_mut(plane.index()).into_iter().for_each(|it| *it = false);
    routine.parameters.iter().chain(&routine.lasting).for_each(&mut spoil);
    for (index, block) in routine.blocks.iter().enumerate() {
        for step in block.all_steps() {
            step.inputs.iter().filter(|plane| homes.get(plane.index()) != Some(&Some(index))).for_each(&mut spoil);
            for plane in &step.outputs {
                if *homes[plane.index()].get_or_insert(index) != index || step.is_conditional {
                    spoil(plane);
                }
            }
        }
        block.last.outputs.iter().for_each(&mut spoil);
        // Lanes may wait at any other end.
        block.last.inputs.iter().filter(|_| !matches!(block.end, End::Branch(_))).for_each(&mut spoil);
    }
    is_fleeting
}

/// The row of each plane, and how many rows there are.
pub(super) fn assign_rows(routine: &Routine, is_fleeting: &[bool]) -> (Vec<u32>, usize) {
    let mut intervals: Vec<_> =
        live_intervals(routine).0.into_iter().enumerate().filter(|(_, (start, end))| start <= end).collect();
    intervals.sort_by_key(|&(_, (start, _))| start);
    let (mut rows, mut count) = (vec![0; routine.planes], 0);
    let (mut taken, mut free) = (BinaryHeap::<Reverse<(usize, usize)>>::new(), [Vec::new(), Vec::new()]);
    for (plane, (start, end)) in intervals {
        while let Some(&Reverse((_, done))) = taken.peek().filter(|Reverse((until, _))| *until < start) {
            free[usize::from(is_fleeting[done])].push(rows[done]);
            taken.pop();
        }
        rows[plane] = free[usize::from(is_fleeting[plane])].pop().unwrap_or_else(|| {
            count += 1;
            count - 1
        });
        taken.push(Reverse((end, plane)));
    }
    (rows, count as usize)
}

/// For each plane, the first and last position at which it is written, read or needed later. Also the planes that
/// are live on entry.
fn live_intervals(routine: &Routine) -> (Vec<(usize, usize)>, Vec<usize>) {
    let mut intervals = vec![(usize::MAX, 0); routine.planes];
    let mut extend = |plane: usize, position: usize| {
        intervals[plane] = (intervals[plane].0.min(position), intervals[plane].1.max(position))
    };
    routine.parameters.iter().for_each(|plane| extend(plane.index(), 0));
    routine.lasting.iter().for_each(|plane| extend(plane.index(), usize::MAX));
    // For each plane, the blocks that read it before writing it, and those that surely write it.
    let (mut exposed, mut killed) = (vec![Vec::new(); routine.planes], vec![Vec::new(); routine.planes]);
    let (mut bounds, mut predecessors, mut position) = (Vec::new(), vec![Vec::new(); routine.blocks.len()], 0);
    for (index, block) in routine.blocks.iter().enumerate() {
        let start = position + 1;
        for step in block.all_steps() {
            position += 1;
            for plane in step.inputs.iter().filter(|plane| plane.preset().is_none()).map(|plane| plane.index()) {
                extend(plane, position);
                if killed[plane].last() != Some(&index) && exposed[plane].last() != Some(&index) {
                    exposed[plane].push(index);
                }
            }
            for plane in step.outputs.iter().map(|plane| plane.index()) {
                extend(plane, position);
                if !step.is_conditional && killed[plane].last() != Some(&index) {
                    killed[plane].push(index);
                }
            }
        }
        bounds.push((start, position));
        block.successors().for_each(|successor| predecessors[successor].push(index));
    }
    let (mut live_in, mut on_entry) = (vec![usize::MAX; routine.blocks.len()], Vec::new());
    for (plane, mut pending) in exposed.into_iter().enumerate() {
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut live_in[block], plane) != plane {
                extend(plane, bounds[block].0);
                on_entry.extend((block == 0).then_some(plane));
                for &predecessor in &predecessors[block] {
                    extend(plane, bounds[predecessor].1);
                    pending.extend(killed[plane].binary_search(&predecessor).is_err().then_some(predecessor));
                }
            }
        }
    }
    (intervals, on_entry)
}
