//! Which arguments and variables a kernel may write through, so that racecheck can keep less about the other buffers.
//!
//! It follows the high half of each global store's address back to its sources. A pointer that is rebuilt from narrow
//! loads or through a multiplication escapes it, so racecheck takes the answer as a hint and notices when it is wrong.

use super::ir::Routine;
use crate::isa::Flow;
use crate::program::{Action, End, Preset};

/// What the high halves are made from. None if it may write through a pointer from elsewhere.
pub(super) fn written_sources(routine: &Routine, presets: &[Preset]) -> Option<Vec<Preset>> {
    let (mut definitions, mut pending) = (vec![Vec::new(); routine.planes], Vec::new());
    for block in &routine.blocks {
        for step in block.all_steps() {
            step.outputs.iter().for_each(|plane| definitions[plane.index()].push((step, &block.end)));
            if matches!(step.action, Action::Tensor(copy) if !copy.shared.class.writes())
                || matches!(step.action, Action::Discard(_))
            {
                return None;
            }
            if matches!(step.action, Action::Store(access) | Action::Atomic(access, ..) if access.window.is_none()) {
                pending.push(step.inputs[1]);
            }
        }
    }
    let mut sources = Vec::new();
    while let Some(plane) = pending.pop() {
        if let Some(preset) = plane.preset() {
            sources.push(presets[preset]);
            continue;
        }
        if routine.parameters.contains(&plane) {
            return None;
        }
        for (step, end) in std::mem::take(&mut definitions[plane.index()]) {
            match (step.action, end) {
                (Action::Lane(op, _), _) if op.flow == Flow::Multiplies => {
                    pending.extend(step.inputs.iter().skip(op.inputs.iter().take(2).map(|slot| slot.planes()).sum()));
                }
                (Action::Copy | Action::Lane(..), _) | (Action::End, End::Collective(_)) => {
                    pending.extend(&step.inputs)
                }
                (Action::Load(access) | Action::Atomic(access, ..), _) if access.class.size < 8 => {}
                _ => return None,
            }
        }
    }
    Some(sources)
}
