//! The macro that turns a row into its decoder entry, its function for one lane and its 32-lane loop.

use super::{Modifiers, Op, Registers, Slot, Variants};
use crate::lanes::{Row, WARP_SIZE};

/// In planes.
pub(crate) const MAX_INPUTS: usize = 12;
pub(crate) const MAX_OUTPUTS: usize = 4;

/// An instruction whose results in each lane depend on that lane's operands alone.
pub(crate) struct LaneOp {
    pub(crate) pattern: &'static str,
    pub(crate) inputs: &'static [Slot],
    pub(crate) outputs: &'static [Slot],
    pub(crate) flow: Flow,
    pub(crate) scalar: fn(&[u32; MAX_INPUTS], Modifiers) -> [u32; MAX_OUTPUTS],
    pub(crate) simd: Option<Variants>,
}

/// Which bits of the results an undefined bit of an operand spoils.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// All of them. This is the default.
    Mixes,
    /// The one in the same position.
    Bitwise,
    /// The same, but only where its value can change the result. The first three operands are data.
    Logic,
    /// That one and those above it.
    Carries,
    /// As `Carries`, but not from either of the first two operands if the other is zero.
    Multiplies,
    /// Those that it is moved, anded or ored into, if its operand has a bit in `data`. Otherwise all of them.
    Moves { data: u8 },
}

/// Every operand is data.
pub(super) const MOVES: Flow = Flow::Moves { data: u8::MAX };
/// The first operand is data, and the others steer it.
pub(super) const MOVES_FIRST: Flow = Flow::Moves { data: 1 };
/// The first two are data.
pub(super) const MOVES_TWO: Flow = Flow::Moves { data: 3 };

#[inline(always)]
pub(super) fn run_simd<const INPUTS: usize, const OUTPUTS: usize>(
    registers: &mut Registers<'_>,
    op: &Op,
    meaning: impl Fn(&[u32], &mut [u32]),
) {
    // One test of bounds serves all the operands.
    let highest = op.rows[..INPUTS + OUTPUTS].iter().fold(0, |highest, &row| highest.max(usize::from(row)));
    let rows = &mut registers.rows[..highest + 1];
    let mut inputs = [&Row::ZERO; INPUTS];
    for (input, &row) in inputs.iter_mut().zip(&op.rows[OUTPUTS..]) {
        *input = &rows[usize::from(row).min(highest)];
    }
    let mut outputs = [Row::ZERO; OUTPUTS];
    for lane in 0..WARP_SIZE {
        let (mut operands, mut results) = ([0; INPUTS], [0; OUTPUTS]);
        for plane in 0..INPUTS {
            operands[plane] = inputs[plane][lane];
        }
        meaning(&operands, &mut results);
        for plane in 0..OUTPUTS {
            outputs[plane][lane] = results[plane];
        }
    }
    let targets = outputs.iter().zip(op.rows.iter().map(|&row| usize::from(row).min(highest)));
    if op.rows[Op::MARK_AT] == Op::WRITES_ALL_LANES || registers.is_whole {
        for (output, row) in targets {
            rows[row] = *output;
        }
    } else {
        for (output, row) in targets {
            rows[row].blend(output, &registers.active);
        }
    }
}

/// Gives a `&[LaneOp]`. Several literals in a row are joined, for macros that write patterns.
macro_rules! lane_ops {
    ($(
        $($simd:ident)? $($pattern:literal)+ ($($operand:tt: $type:ty),* $(; $modifiers:ident)?) -> $results:ty
        $([$flow:expr])? = $meaning:expr;
    )*) => {&[$({
        use $crate::isa::operand::{Results, Value};
        use $crate::isa::{Flow, LaneOp, MAX_OUTPUTS, Modifiers, Slot};

        #[inline(always)]
        fn meaning(operands: &[u32], _modifiers: Modifiers, results: &mut [u32]) {
            let mut at = 0;
            $(let $operand = <$type as Value>::take(operands, &mut at);)*
            $(let $modifiers = _modifiers;)?
            <$results as Results>::put_all($meaning, results);
        }
        const INPUTS: &[Slot] = &[$(<$type as Value>::SLOT),*];
        const OUTPUTS: &[Slot] = <$results as Results>::SLOTS;
        LaneOp {
            pattern: concat!($($pattern),+),
            inputs: INPUTS,
            outputs: OUTPUTS,
            flow: [$($flow,)? Flow::Mixes][0],
            scalar: |operands, modifiers| {
                let mut results = [0; MAX_OUTPUTS];
                meaning(operands, modifiers, &mut results);
                results
            },
            simd: $crate::isa::row::simd_variants!($($simd)? ; $($modifiers)?),
        }
    }),*]};
}
pub(super) use lane_ops;

macro_rules! simd_variants {
    (; $($modifiers:ident)?) => {
        None
    };
    (simd; $($modifiers:ident)?) => {{
        use $crate::isa::operand::planes_of;

        const _: () = assert!(planes_of(INPUTS) + planes_of(OUTPUTS) <= 10, "an op names only ten rows");
        #[inline(always)]
        fn run(registers: &mut $crate::isa::Registers<'_>, op: &$crate::isa::Op) {
            let modifiers = [$({ let $modifiers = registers.modifiers[op.detail as usize]; $modifiers },)? Modifiers::default()][0];
            $crate::isa::row::run_simd::<{ planes_of(INPUTS) }, { planes_of(OUTPUTS) }>(
                registers,
                op,
                #[inline(always)]
                |operands, results| meaning(operands, modifiers, results),
            );
        }
        Some($crate::isa::variants!(each $crate::isa::Registers<'_>, run))
    }};
}
pub(super) use simd_variants;
