//! The function behind each instruction, built for any processor and for two widths of SIMD, and chosen at run time.

use super::Modifiers;
use crate::lanes::{Row, Simd, Warps, Width};

/// An index into a warp's registers.
pub(crate) type RowId = u16;

/// What the hot loop reads of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub(crate) run: Handler,
    /// The first of its outputs and then its inputs.
    pub(crate) rows: [RowId; 10],
    pub(crate) detail: u32,
}

impl Op {
    /// Its last row, which is free for a mark unless it is needed.
    pub(crate) const MARK_AT: usize = 9;
    /// The mark of arithmetic whose outputs hold nothing for the lanes that take no part.
    pub(crate) const WRITES_ALL_LANES: RowId = RowId::MAX;
}

const _: () = assert!(size_of::<Op>() <= 32, "two ops should share a cache line");

/// All that arithmetic can reach. The interpreter's state starts with this, so one indirect call runs any instruction.
/// A gang's starts with one for each warp.
pub(crate) struct Registers<'a> {
    pub(crate) rows: &'a mut [Row],
    /// By an op's detail.
    pub(crate) modifiers: &'a [Modifiers],
    /// The lanes that take part, as a predicate.
    pub(crate) active: Row,
    /// No lane that is left out has a value to keep.
    pub(crate) is_whole: bool,
}

impl Registers<'_> {
    /// Writes the active lanes.
    #[inline(always)]
    pub(crate) fn write(&mut self, row: RowId, values: &Row) {
        let row = &mut self.rows[usize::from(row)];
        if self.is_whole { *row = *values } else { row.blend(values, &self.active) }
    }

    #[inline(always)]
    pub(crate) fn copy_row(&mut self, op: &Op) {
        let row = self.rows[usize::from(op.rows[1])];
        self.write(op.rows[0], &row);
    }
}

/// With the type of its state forgotten.
pub(crate) type Function = unsafe fn(*mut (), &Op, Warps);

/// A function that this processor can run.
#[derive(Clone, Copy)]
pub(crate) struct Handler(Function);

impl Handler {
    /// For a function that chooses its own width of SIMD, or needs none.
    pub(crate) fn of<S>(function: fn(&mut S, &Op, Warps)) -> Self {
        // SAFETY: a reference is passed as a pointer is.
        Self(unsafe { std::mem::transmute::<fn(&mut S, &Op, Warps), Function>(function) })
    }

    /// # Safety
    /// `S` must be, or start with, the state that was named to [`variants!`]. If that was for each warp, it must start with an
    /// array of those which has all the `warps`.
    #[inline(always)]
    pub(crate) unsafe fn call<S>(self, state: &mut S, op: &Op, warps: Warps) {
        // SAFETY: the caller vouches for the state, and `Variants::choose` has checked for the target features.
        unsafe { (self.0)(std::ptr::from_mut(state).cast(), op, warps) }
    }
}

/// Made by [`variants!`] alone.
#[derive(Clone, Copy)]
pub(crate) struct Variants {
    pub(crate) portable: Function,
    #[cfg(target_arch = "x86_64")]
    pub(crate) avx2: Function,
    #[cfg(target_arch = "x86_64")]
    pub(crate) avx512: Function,
}

impl Variants {
    pub(crate) fn choose(self) -> Handler {
        Handler(match Simd::detect().width() {
            Width::Portable => self.portable,
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => self.avx2,
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => self.avx512,
        })
    }
}

/// Builds the [`Variants`] of a function, which must be `#[inline(always)]` along with all of it that should use SIMD.
macro_rules! variants {
    ($state:ty, $function:expr) => {
        $crate::isa::variants!(@build |state: &mut $state, op, _warps| $function(state, op))
    };
    (each $state:ty, $function:expr) => {
        $crate::isa::variants!(@build |first: *mut $state, op, warps| {
            for index in warps.iter() {
                // SAFETY: the caller of the handler vouches for the array.
                $function(unsafe { &mut *first.add(index) }, op)
            }
        })
    };
    (@build |$state:ident: $type:ty, $op:ident, $warps:ident| $body:expr) => {{
        use $crate::isa::{Function, Op, Variants};
        use $crate::lanes::Warps;

        unsafe fn portable($state: $type, $op: &Op, $warps: Warps) {
            $body
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        unsafe fn avx2($state: $type, $op: &Op, $warps: Warps) {
            $body
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512vl,avx512bw,avx512dq,bmi1,bmi2,popcnt")]
        unsafe fn avx512($state: $type, $op: &Op, $warps: Warps) {
            $body
        }
        // SAFETY: a reference is passed as a pointer is. It stays one in the functions, which tells the optimiser more.
        unsafe {
            Variants {
                portable: std::mem::transmute::<unsafe fn($type, &Op, Warps), Function>(portable),
                #[cfg(target_arch = "x86_64")]
                avx2: std::mem::transmute::<unsafe fn($type, &Op, Warps), Function>(avx2),
                #[cfg(target_arch = "x86_64")]
                avx512: std::mem::transmute::<unsafe fn($type, &Op, Warps), Function>(avx512),
            }
        }
    }};
}
pub(crate) use variants;
