//! Turns `base + index * size`, which comes before nearly every access, into one step with no multiplication.

use rustc_hash::FxHashMap;

use super::Tables;
use super::ir::{Plane, Routine};
use crate::isa::{self, LaneOp, Modifiers};
use crate::program::{Action, Preset};

/// A widening multiplication by a power of two.
#[derive(Clone, Copy)]
struct Product {
    high: Plane,
    index: Plane,
    shift: u32,
    fused: &'static LaneOp,
}

pub(super) fn fuse(routine: &mut Routine, tables: &mut Tables) {
    let row = |spelling| isa::rows_for(spelling).next().expect("these rows exist");
    let forms = [(row("mul.wide.s32"), row("index.s32")), (row("mul.wide.u32"), row("index.u32"))];
    let add = row("add.u64");
    for block in &mut routine.blocks {
        // By their low plane, for as long as none of their planes is written again.
        let mut products = FxHashMap::<Plane, Product>::default();
        for step in &mut block.steps {
            let pattern = if let Action::Lane(op, _) = step.action { op.pattern } else { "" };
            let product_at = |at: usize| {
                products
                    .get(&step.inputs[at])
                    .filter(|product| product.high == step.inputs[at + 1])
                    .map(|product| (at, *product))
            };
            if pattern == add.pattern
                && let Some((at, Product { index, shift, fused, .. })) = product_at(0).or_else(|| product_at(2))
            {
                step.inputs =
                    vec![index, tables.preset(Preset::Constant(shift)), step.inputs[2 - at], step.inputs[3 - at]];
                step.action = Action::Lane(fused, Modifiers::default());
            }
            if products.len() > 64 {
                products.clear();
            }
            products.retain(|low, product| {
                ![*low, product.high, product.index].iter().any(|plane| step.outputs.contains(plane))
            });
            if let Some(&(_, fused)) = forms.iter().find(|(multiply, _)| multiply.pattern == pattern)
                && !step.is_conditional
                && let Some(Preset::Constant(size @ 2..=0x4000_0000)) =
                    step.inputs[1].preset().map(|index| tables.presets[index])
                && size.is_power_of_two()
                && !step.outputs.contains(&step.inputs[0])
            {
                products.insert(
                    step.outputs[0],
                    Product { high: step.outputs[1], index: step.inputs[0], shift: size.ilog2(), fused },
                );
            }
        }
    }
}
