//! Removes copies and unused results. Parameters, immediates, address conversions and most `mov`s cost nothing after it.
//!
//! It never removes an access to memory, since each must be checked.

use super::Tables;
use super::fuse::fuse;
use super::ir::{Plane, Routine, Step};
use crate::program::Action;

pub(super) fn simplify(routine: &mut Routine, tables: &mut Tables, is_plain: bool) {
    if !is_plain {
        forward_copies(routine);
        fuse(routine, tables);
    }
    // Whether an atomic's result is used decides whether its loop can be a spin, so the plain path needs this too.
    remove_unused(routine);
}

/// How many places write each plane.
pub(super) fn count_writes(routine: &Routine) -> Vec<u32> {
    let mut writes = vec![0; routine.planes];
    let outputs = routine.blocks.iter().flat_map(|block| block.all_steps()).flat_map(|step| &step.outputs);
    outputs.chain(&routine.parameters).for_each(|plane| writes[plane.index()] += 1);
    writes
}

/// Where a plane that is written only once is written.
#[derive(Clone, Copy)]
struct Definition {
    block: usize,
    position: usize,
}

fn forward_copies(routine: &mut Routine) {
    let writes = count_writes(routine);
    let is_in_loop = blocks_in_loops(routine);
    let mut definitions = vec![None; routine.planes];
    for plane in routine.parameters.iter().filter(|plane| writes[plane.index()] == 1) {
        definitions[plane.index()] = Some(Definition { block: usize::MAX, position: 0 });
    }
    let (mut sources, mut last_reads): (Vec<Option<Plane>>, _) = (vec![None; routine.planes], vec![0; routine.planes]);
    let mut position = 0;
    for (index, block) in routine.blocks.iter().enumerate() {
        for step in block.all_steps() {
            position += 1;
            step.inputs
                .iter()
                .filter(|plane| plane.preset().is_none())
                .for_each(|plane| last_reads[plane.index()] = position);
            for output in step.outputs.iter().filter(|output| writes[output.index()] == 1) {
                definitions[output.index()] = Some(Definition { block: index, position });
                if !matches!(step.action, Action::Copy) || step.is_conditional {
                    continue;
                }
                let input = step.inputs[0];
                let source = sources.get(input.index()).copied().flatten().unwrap_or(input);
                // The copy must never be read while it holds an older value than its source does.
                let is_safe = |Definition { block, position }| {
                    is_in_loop.get(block) != Some(&true) || (block == index && last_reads[output.index()] < position)
                };
                if source != *output && (source.preset().is_some() || definitions[source.index()].is_some_and(is_safe))
                {
                    sources[output.index()] = Some(source);
                }
            }
        }
    }
    for input in routine.blocks.iter_mut().flat_map(|block| block.all_steps_mut()).flat_map(|step| &mut step.inputs) {
        *input = sources.get(input.index()).copied().flatten().unwrap_or(*input);
    }
}

/// True of every block that lies between the two ends of a backward edge, which includes all that are in loops.
fn blocks_in_loops(routine: &Routine) -> Vec<bool> {
    let mut last_in_loop = vec![None; routine.blocks.len()];
    for (index, block) in routine.blocks.iter().enumerate() {
        block.successors().filter(|&head| head <= index).for_each(|head| last_in_loop[head] = Some(index));
    }
    let mut end = None;
    let is_in_loop = |(index, last)| {
        end = end.max(last);
        end >= Some(index)
    };
    last_in_loop.into_iter().enumerate().map(is_in_loop).collect()
}

pub(super) fn count_reads(routine: &Routine) -> Vec<u32> {
    let mut reads = vec![0_u32; routine.planes];
    for plane in routine.blocks.iter().flat_map(|block| block.all_steps()).flat_map(|step| &step.inputs) {
        reads.get_mut(plane.index()).into_iter().for_each(|reads| *reads += 1);
    }
    reads
}

fn remove_unused(routine: &mut Routine) {
    let mut reads = count_reads(routine);
    for block in routine.blocks.iter_mut().rev() {
        let mut kept: Vec<Step> = Vec::with_capacity(block.steps.len());
        for mut step in block.steps.drain(..).rev() {
            let is_unused = step.outputs.iter().all(|plane| reads[plane.index()] == 0);
            match step.action {
                Action::Copy | Action::Lane(..) if is_unused => {
                    step.inputs
                        .iter()
                        .for_each(|plane| reads.get_mut(plane.index()).into_iter().for_each(|reads| *reads -= 1));
                    continue;
                }
                Action::Atomic(..) if is_unused => step.outputs.clear(),
                _ => {}
            }
            kept.push(step);
        }
        block.steps = kept.into_iter().rev().collect();
    }
}
