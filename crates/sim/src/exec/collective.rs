//! Instructions that the lanes of a member mask run together, and synccheck's rule for those masks.
//!
//! Each lane waits for the live lanes in its mask, which may come to another instruction of the same kind (PTX ISA,
//! `shfl.sync`). A lane must be in its own mask. A shuffle from a lane that takes no part gives an undefined value.

use gpucheck_report::Kind;

use super::warp::{Group, Status};
use super::{Machine, tracking};
use crate::check::undefined::Provenance;
use crate::diagnose;
use crate::isa::Collective;
use crate::lanes::{Lanes, Row, Simd, truth};
use crate::program::{BasicBlock, Detail, End, Fixed};

/// The fastest path: a ballot, or a shuffle whose distance and limits are constants, with the whole warp in its mask and running.
#[inline(always)]
pub(super) fn run_if_fixed(machine: &mut Machine<'_>, block: &BasicBlock) -> bool {
    let is_fixed = block.fixed.is_some() && machine.group == Lanes::ALL && !machine.warp.is_tracked();
    if is_fixed {
        run_fixed(Simd::ANY, machine.registers.rows, block);
    }
    is_fixed
}

#[inline(always)]
pub(super) fn run_fixed(simd: Simd, rows: &mut [Row], block: &BasicBlock) {
    let Some(Fixed { sources, output, in_range }) = block.fixed.as_deref() else { return };
    let input = &rows[usize::from(block.input)];
    match sources {
        Some(sources) => rows[usize::from(*output)] = simd.permuted(input, sources),
        None => rows[usize::from(*output)] = Row::splat(simd.truths(input).0),
    }
    if let Some((row, values)) = in_range {
        rows[usize::from(*row)] = *values;
    }
}

/// The fast path: the running lanes are exactly the live members of the one mask that they all give.
#[inline(never)]
pub(super) fn run_if_converged(machine: &mut Machine<'_>, block: &BasicBlock, operation: Collective) -> bool {
    let detail = machine.program.detail(block.detail);
    let (lanes, masks) = (machine.group, machine.row(detail.inputs[detail.inputs.len() - 1]));
    let mask = Lanes(masks[lanes.first()]);
    if mask & machine.warp.live != lanes
        || Row::or_of(|lane| (masks[lane] ^ mask.0) & machine.registers.active[lane]) != 0
    {
        return false;
    }
    if let Collective::Shuffle(mode) = operation
        && !machine.warp.is_tracked()
    {
        let [values, distance, limits] = [0, 1, 2].map(|input| machine.row(detail.inputs[input]));
        let (sources, in_range) = mode.sources(distance, limits);
        if !(Lanes(Row::or_of(|lane| 1 << sources[lane] & machine.registers.active[lane])) - lanes).any() {
            let values = values.permuted(&sources);
            machine.write(detail.outputs[0], &values);
            machine.write(detail.outputs[1], &in_range);
            return true;
        }
    }
    if let Collective::Pure(op, data) = operation
        && lanes == Lanes::ALL
        && !machine.warp.is_tracked()
    {
        let (rows, scratch) = (&mut machine.registers.rows, &mut machine.launch.scratch);
        let count = detail.inputs.len() - 1;
        scratch.clear();
        scratch.extend(detail.inputs[..count].iter().map(|&row| rows[usize::from(row)]));
        scratch.resize(count + detail.outputs.len(), Row::ZERO);
        let (inputs, outputs) = scratch.split_at_mut(count);
        (op.run)(inputs, outputs, lanes, data);
        detail.outputs.iter().zip(outputs).for_each(|(&row, output)| rows[usize::from(row)] = *output);
        return true;
    }
    execute(machine, operation, mask, &[(detail, lanes)]);
    true
}

pub(super) fn wait(machine: &mut Machine<'_>, at: u32) {
    let (lanes, detail) = (machine.group, machine.program.end_of(at));
    let mut masks = *machine.row(detail.inputs[detail.inputs.len() - 1]);
    let outsiders = lanes.filter(|lane| !Lanes(masks[lane]).has(lane));
    if outsiders.any() {
        let mask = masks[outsiders.first()];
        machine.report(Kind::BadMask, outsiders, detail.place, |host, thread, _| {
            diagnose::not_in_mask(host, thread, mask)
        });
        // They go on alone, so that the lanes which the mask does name are not held up.
        outsiders.iter().for_each(|lane| masks[lane] = Lanes::only(lane).0);
    }
    machine.warp.member_masks.blend(&masks, &lanes.to_row());
    machine.warp.park(at, lanes, Status::AtCollective);
    complete_waiting(machine);
}

/// Runs each collective whose live members have all arrived.
pub(super) fn complete_waiting(machine: &mut Machine<'_>) {
    let program = machine.program;
    let operation_at = |at: u32| match program.blocks[at as usize].end {
        End::Collective(operation) => operation,
        _ => unreachable!("lanes wait for a collective only at one"),
    };
    let mut unchecked = machine.warp.lanes_with(Status::AtCollective);
    while unchecked.any() {
        let mask = Lanes(machine.warp.member_masks[unchecked.first()]);
        let members = unchecked.filter(|lane| machine.warp.member_masks[lane] == mask.0);
        unchecked -= members;
        let is_member = |group: &&Group| group.status == Status::AtCollective && (group.lanes & members).any();
        let groups: Vec<_> = machine.warp.groups.iter().filter(is_member).copied().collect();
        let operation = operation_at(groups[0].at);
        if members == mask & machine.warp.live && groups.iter().all(|group| operation_at(group.at).is_like(operation)) {
            let parts: Vec<_> = groups.iter().map(|group| (program.end_of(group.at), group.lanes & members)).collect();
            execute(machine, operation, mask, &parts);
            machine.warp.release(Status::AtCollective, members, |group| program.blocks[group.at as usize].next);
        }
    }
}

/// Each part is an instruction with the lanes that are at it.
#[inline(never)]
fn execute(machine: &mut Machine<'_>, operation: Collective, mask: Lanes, parts: &[(&Detail, Lanes)]) {
    let lanes = parts.iter().fold(Lanes::NONE, |all, &(_, lanes)| all | lanes);
    if let Collective::Sync = operation {
        return super::watch::sync_warp(machine, lanes);
    }
    let (input_count, output_count) = (parts[0].0.inputs.len() - 1, parts[0].0.outputs.len());
    let gather = |row_of: &dyn Fn(usize) -> Row| -> Vec<Row> {
        let mut inputs = vec![Row::ZERO; input_count];
        for (detail, lanes) in parts {
            let mask = lanes.to_row();
            inputs.iter_mut().zip(&detail.inputs).for_each(|(input, &row)| input.blend(&row_of(row.into()), &mask));
        }
        inputs
    };
    let inputs = gather(&|row| machine.registers.rows[row]);
    let undefined =
        machine.warp.is_tracked().then(|| [0, 1].map(|half| gather(&|row| machine.warp.undefined[row][half])));
    let mut outputs = vec![Row::ZERO; output_count];
    let mut shadows = vec![[Row::ZERO; 2]; if undefined.is_some() { output_count } else { 0 }];
    let (members, mut misled) = (mask, None);
    match operation {
        Collective::Sync => {}
        Collective::Shuffle(mode) => {
            let sources;
            (sources, outputs[1]) = mode.sources(&inputs[1], &inputs[2]);
            misled = Some((lanes.filter(|lane| !lanes.has(sources[lane] as usize)), sources));
            let shuffle = |row: &Row| row.permuted(&sources);
            outputs[0] = shuffle(&inputs[0]);
            if let Some([bits, origins]) = &undefined {
                let is_blind = |lane: usize| bits[1][lane] | bits[2][lane] != 0;
                let (moved_bits, moved_origins) = (shuffle(&bits[0]), shuffle(&origins[0]));
                shadows[0][0] = Row::from_fn(|lane| moved_bits[lane] | truth(is_blind(lane)));
                shadows[0][1] =
                    Row::from_fn(|lane| if is_blind(lane) { origins[1][lane] } else { moved_origins[lane] });
            }
        }
        Collective::Pure(op, data) => {
            if op.needs_every_lane && lanes != Lanes::ALL {
                machine.report(Kind::BadMask, parts[0].1, parts[0].0.place, |host, thread, _| {
                    diagnose::partial_warp(host, thread, lanes.count())
                });
            }
            (op.run)(&inputs, &mut outputs, lanes, data);
            if let Some([bits, origins]) = &undefined
                && let Some(input) = bits.iter().position(|bits| bits.nonzero().any())
            {
                let origin = Provenance(origins[input][bits[input].nonzero().first()]);
                let mut spread = vec![Row::splat(u32::MAX); output_count];
                if let Some(undefined) = op.undefined {
                    spread.fill(Row::ZERO);
                    undefined(bits, &mut spread, lanes, data);
                }
                shadows = spread.into_iter().map(|bits| [bits, Row::splat(origin.computed().0)]).collect();
            }
        }
    }
    for (detail, lanes) in parts {
        let mask = lanes.to_row();
        for (index, &row) in detail.outputs.iter().enumerate() {
            machine.registers.rows[usize::from(row)].blend(&outputs[index], &mask);
            for (half, shadow) in shadows.get(index).into_iter().flatten().enumerate() {
                machine.warp.undefined[usize::from(row)][half].blend(shadow, &mask);
            }
        }
        if let Some((misled, sources)) = &misled
            && (*misled & *lanes).any()
        {
            tracking::read_absent_lanes(machine, detail, *misled & *lanes, (members, sources));
        }
    }
}
