//! Chooses the function behind each instruction for a gang, and has those that need no file of their own.

use super::{Exodus, Gang, access};
use crate::exec::elements::with_size;
use crate::isa::{Handler, LaneOp, Registers, variants};
use crate::lanes::{Lanes, Simd, Warps};
use crate::program::{Action, Op, Path};

macro_rules! handler {
    ($function:expr) => {
        Handler::of(|gang: &mut Gang<'_>, op, _| $function(gang, op))
    };
    (simd $function:expr) => {
        Handler::of(|gang: &mut Gang<'_>, op, _| {
            gang.simd.run(
                #[inline(always)]
                move |simd| $function(gang, op, simd),
            )
        })
    };
}

/// `sums_commute` says that the program has no strong access but integer sums whose old values nobody wants.
pub(in crate::exec) fn handler_for(action: &Action, sums_commute: bool) -> Handler {
    match action {
        Action::Copy => variants!(each Registers<'_>, Registers::copy_row).choose(),
        Action::Lane(LaneOp { simd: Some(variants), .. }, _) => variants.choose(),
        Action::Guard { .. } => handler!(simd guard),
        Action::Unguard => handler!(simd unguard),
        Action::Lead(..) => handler!(access::lead),
        Action::Load(access) if access.is_regular() => {
            with_size!(access.class.size, SIZE => handler!(simd access::load::<SIZE>))
        }
        Action::Store(access) if access.is_regular() => {
            with_size!(access.class.size, SIZE => handler!(simd access::store::<SIZE>))
        }
        Action::Atomic(..) if sums_commute => handler!(simd access::sum),
        Action::Load(access) | Action::Store(access)
            if access.class.scope.is_none() && matches!(access.path, Path::Plain | Path::NonCoherent) =>
        {
            handler!(one_by_one)
        }
        Action::Lane(..) | Action::IsSpace(..) | Action::ActiveMask => handler!(one_by_one),
        Action::Allocate { .. } | Action::SaveStack | Action::RestoreStack => handler!(one_by_one),
        Action::Require(_) | Action::Demand(_) | Action::CheckNan(..) => handler!(one_by_one),
        _ => handler!(leave),
    }
}

#[inline(always)]
fn guard(gang: &mut Gang<'_>, op: &Op, simd: Simd) {
    let is_negated = matches!(gang.program.detail(op.detail).action, Action::Guard { negated: true });
    gang.chosen = Warps::NONE;
    for index in gang.running.warps() {
        let (lanes, truths) = (gang.groups[index], simd.truths(&gang.registers[index].rows[usize::from(op.rows[0])]));
        let active = if is_negated { lanes - truths } else { lanes & truths };
        gang.activate(simd, index, active);
        gang.chosen |= Lanes(u32::from(active.any()) << index);
    }
    if gang.chosen.any() {
        gang.program.reached.mark(op.detail);
    }
}

#[inline(always)]
fn unguard(gang: &mut Gang<'_>, _: &Op, simd: Simd) {
    gang.chosen = gang.running;
    for index in gang.running.warps() {
        gang.activate(simd, index, gang.groups[index]);
    }
}

fn one_by_one(gang: &mut Gang<'_>, op: &Op) {
    gang.run_each(gang.chosen, op);
}

fn leave(gang: &mut Gang<'_>, _: &Op) {
    gang.exodus = gang.chosen.any().then_some(Exodus::Before);
}
