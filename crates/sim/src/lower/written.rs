//! Which arguments and variables a kernel may write through, so that racecheck can keep less about the other buffers.
//!
//! It follows the high half of each global store's address back to its sources. A pointer that is rebuilt from narrow
//! loads or through a multiplication escapes it, so racecheck takes the answer as a hint and notices when it is wrong.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::{Plane, Routine};
use crate::address::is_device_address;
use crate::isa::Flow;
use crate::program::{Action, End, Preset};

pub(super) struct Written {
    /// The offsets of 8-byte words in the arguments.
    pub(super) arguments: Vec<usize>,
    /// One near each variable.
    pub(super) addresses: Vec<u64>,
}

/// None if it may write through a pointer from elsewhere.
pub(super) fn written(routine: &Routine, presets: &[Preset]) -> Option<Written> {
    let (mut definitions, mut stores) = (vec![Vec::new(); routine.planes], Vec::new());
    for block in &routine.blocks {
        for step in block.all_steps() {
            step.outputs.iter().for_each(|plane| definitions[plane.index()].push((step, &block.end)));
            if matches!(step.action, Action::Tensor(copy) if !copy.shared.class.writes())
                || matches!(step.action, Action::Discard(_))
            {
                return None;
            }
            if matches!(step.action, Action::Store(access) | Action::Atomic(access, ..) if access.window.is_none()) {
                stores.push(step.inputs[1]);
            }
        }
    }
    let (mut pending, mut users) = (stores.clone(), FxHashMap::<Plane, Vec<Plane>>::default());
    let (mut written, mut pointers) = (Written { arguments: Vec::new(), addresses: Vec::new() }, Vec::new());
    while let Some(plane) = pending.pop() {
        if let Some(preset) = plane.preset().map(|index| presets[index]) {
            match (preset, address(&preset)) {
                (Preset::Argument { offset, .. }, _) => written.arguments.push(offset as usize & !7),
                (_, Some(address)) => written.addresses.push(address),
                _ => continue,
            }
            pointers.push(plane);
            continue;
        }
        if routine.parameters.contains(&plane) {
            return None;
        }
        for (step, end) in std::mem::take(&mut definitions[plane.index()]) {
            let sources = match (step.action, end) {
                (Action::Lane(op, _), _) if op.flow == Flow::Multiplies => {
                    &step.inputs[op.inputs.iter().take(2).map(|slot| slot.planes()).sum()..]
                }
                (Action::Copy | Action::Lane(..), _) | (Action::End, End::Collective(_)) => &step.inputs,
                (Action::Load(access) | Action::Atomic(access, ..), _) if access.class.size < 8 => &[][..],
                _ => return None,
            };
            pending.extend(sources);
            sources.iter().for_each(|&source| users.entry(source).or_default().push(plane));
        }
    }
    // A store whose pointer has escaped may be to any variable that is named.
    let mut traced = FxHashSet::default();
    while let Some(plane) = pointers.pop() {
        traced.insert(plane);
        pointers.extend(users.remove(&plane).into_iter().flatten());
    }
    if !stores.iter().all(|plane| traced.contains(plane)) {
        written.addresses = presets.iter().filter_map(address).collect();
    }
    Some(written)
}

fn address(preset: &Preset) -> Option<u64> {
    let &Preset::Constant(high) = preset else { return None };
    Some(u64::from(high) << 32).filter(|&address| is_device_address(address))
}
