//! The Rust types that rows take and give, and how each lies in 32-bit planes.

use gpucheck_ptx::Type;

use crate::lanes::truth;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Value(Type),
    /// The condition code, which no operand names.
    Carry,
}

impl Slot {
    pub(crate) const fn planes(self) -> usize {
        match self {
            Self::Value(Type::B128) => 4,
            Self::Value(Type::U64 | Type::S64 | Type::F64) => 2,
            _ => 1,
        }
    }

    /// The bits of each plane that count. The rest of a narrow value's plane may hold anything.
    pub(crate) fn plane_masks(self) -> impl Iterator<Item = u32> {
        let mask = match self {
            Self::Value(ty) if ty != Type::Pred && ty.bytes() < 4 => (1 << (8 * ty.bytes())) - 1,
            _ => u32::MAX,
        };
        std::iter::repeat_n(mask, self.planes())
    }
}

pub(super) const fn planes_of(slots: &[Slot]) -> usize {
    match slots {
        [] => 0,
        [first, rest @ ..] => first.planes() + planes_of(rest),
    }
}

/// One operand. Each method moves `at` past its planes.
pub(super) trait Value: Sized {
    const SLOT: Slot;
    fn take(planes: &[u32], at: &mut usize) -> Self;
    fn put(self, planes: &mut [u32], at: &mut usize);
}

macro_rules! one_plane {
    ($($rust:ty, $slot:expr, $from:expr, $to:expr;)*) => {$(
        impl Value for $rust {
            const SLOT: Slot = $slot;

            #[inline(always)]
            fn take(planes: &[u32], at: &mut usize) -> Self {
                *at += 1;
                $from(planes[*at - 1])
            }

            #[inline(always)]
            fn put(self, planes: &mut [u32], at: &mut usize) {
                planes[*at] = $to(self);
                *at += 1;
            }
        }
    )*};
}

/// The carry flag.
#[derive(Clone, Copy)]
pub(super) struct Carry(pub(super) bool);

/// A predicate as it lies in its plane, for the rows that are faster without testing it.
#[derive(Clone, Copy)]
pub(super) struct Truth(pub(super) u32);

one_plane! {
    Truth, Slot::Value(Type::Pred), Truth, |Truth(plane)| plane;
    bool, Slot::Value(Type::Pred), |plane| plane != 0, truth;
    Carry, Slot::Carry, |plane| Carry(plane != 0), |Carry(carry)| truth(carry);
    u8, Slot::Value(Type::U8), |plane| plane as u8, u32::from;
    i8, Slot::Value(Type::S8), |plane| plane as i8, |value| value as u32;
    u16, Slot::Value(Type::U16), |plane| plane as u16, u32::from;
    i16, Slot::Value(Type::S16), |plane| plane as i16, |value| value as u32;
    u32, Slot::Value(Type::U32), |plane| plane, |value| value;
    i32, Slot::Value(Type::S32), |plane| plane as i32, |value| value as u32;
    f32, Slot::Value(Type::F32), f32::from_bits, f32::to_bits;
}

/// A 64-bit integer as its low and high halves, for the rows that are faster without joining them.
#[derive(Clone, Copy)]
pub(super) struct Halves(pub(super) u32, pub(super) u32);

macro_rules! two_halves {
    ($($rust:ty, $slot:ident, $half:ty, $join:expr, $split:expr;)*) => {$(
        impl Value for $rust {
            const SLOT: Slot = Slot::Value(Type::$slot);

            #[inline(always)]
            fn take(planes: &[u32], at: &mut usize) -> Self {
                $join(<$half>::take(planes, at), <$half>::take(planes, at))
            }

            #[inline(always)]
            fn put(self, planes: &mut [u32], at: &mut usize) {
                let (low, high): ($half, $half) = $split(self);
                low.put(planes, at);
                high.put(planes, at);
            }
        }
    )*};
}

#[inline(always)]
fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
fn split(value: u64) -> (u32, u32) {
    (value as u32, (value >> 32) as u32)
}

two_halves! {
    Halves, U64, u32, Halves, |Halves(low, high)| (low, high);
    u64, U64, u32, join, split;
    i64, S64, u32, |low, high| join(low, high) as i64, |value| split(value as u64);
    f64, F64, u32, |low, high| f64::from_bits(join(low, high)), |value: f64| split(value.to_bits());
    u128, B128, u64, |low, high| u128::from(low) | u128::from(high) << 64,
        |value: u128| (value as u64, (value >> 64) as u64);
}

/// What a row gives: one value or a tuple.
pub(super) trait Results {
    const SLOTS: &[Slot];
    fn put_all(self, planes: &mut [u32]);
}

impl<A: Value> Results for A {
    const SLOTS: &[Slot] = &[A::SLOT];

    #[inline(always)]
    fn put_all(self, planes: &mut [u32]) {
        self.put(planes, &mut 0);
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name: Value),*> Results for ($($name,)*) {
            const SLOTS: &[Slot] = &[$($name::SLOT),*];

            #[inline(always)]
            fn put_all(self, planes: &mut [u32]) {
                let mut at = 0;
                $(self.$index.put(planes, &mut at);)*
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2, D 3) }
