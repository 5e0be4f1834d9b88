//! PTX ISA, "Integer Arithmetic Instructions" and "Extended-Precision Integer Arithmetic Instructions".
//!
//! Division by zero is no fault, since correct compiler output does it. It gives all ones, as hardware does.

use gpucheck_ptx::Type;

use super::Flow::{Carries, Multiplies};
use super::Word::{Hi, Max, Sub, Subc};
use super::operand::{Carry, Halves};
use super::row::lane_ops;
use super::{LaneOp, Modifiers};

pub(super) const ROWS: &[LaneOp] = lane_ops! {
    simd "add.{s16,u16}" (a: u16, b: u16) -> u16 [Carries] = a.wrapping_add(b);
    simd "add.{s32,u32}" (a: u32, b: u32) -> u32 [Carries] = a.wrapping_add(b);
    simd "add.{s64,u64}" (a: Halves, b: Halves) -> Halves [Carries] = add(a, b);
    simd "sub.{s16,u16}" (a: u16, b: u16) -> u16 [Carries] = a.wrapping_sub(b);
    simd "sub.{s32,u32}" (a: u32, b: u32) -> u32 [Carries] = a.wrapping_sub(b);
    simd "sub.{s64,u64}" (a: Halves, b: Halves) -> Halves [Carries] =
        Halves(a.0.wrapping_sub(b.0), a.1.wrapping_sub(b.1).wrapping_sub((a.0 < b.0).into()));
    "add.sat.s32" (a: i32, b: i32) -> i32 = a.saturating_add(b);
    "sub.sat.s32" (a: i32, b: i32) -> i32 = a.saturating_sub(b);
    "sad.{s16,u16}" (a: u16, b: u16, c: u16; m) -> u16 = c.wrapping_add(distance(a, b, m) as u16);
    "sad.{s32,u32}" (a: u32, b: u32, c: u32; m) -> u32 = c.wrapping_add(distance(a, b, m) as u32);
    "sad.{s64,u64}" (a: u64, b: u64, c: u64; m) -> u64 = c.wrapping_add(distance(a, b, m) as u64);

    simd "mul.lo.{s16,u16}" (a: u16, b: u16) -> u16 [Multiplies] = a.wrapping_mul(b);
    simd "mul.lo.{s32,u32}" (a: u32, b: u32) -> u32 [Multiplies] = a.wrapping_mul(b);
    simd "mul.lo.{s64,u64}" (a: u64, b: u64) -> u64 [Multiplies] = a.wrapping_mul(b);
    "mul.hi.{s16,u16}" (a: u16, b: u16; m) -> u16 = product(a, b, m) as u16;
    simd "mul.hi.s32" (a: i32, b: i32) -> i32 = ((i64::from(a) * i64::from(b)) >> 32) as i32;
    simd "mul.hi.u32" (a: u32, b: u32) -> u32 = ((u64::from(a) * u64::from(b)) >> 32) as u32;
    "mul.hi.s64" (a: i64, b: i64) -> i64 = ((i128::from(a) * i128::from(b)) >> 64) as i64;
    "mul.hi.u64" (a: u64, b: u64) -> u64 = ((u128::from(a) * u128::from(b)) >> 64) as u64;
    simd "mul.wide.s16" (a: i16, b: i16) -> i32 [Multiplies] = i32::from(a) * i32::from(b);
    simd "mul.wide.u16" (a: u16, b: u16) -> u32 [Multiplies] = u32::from(a) * u32::from(b);
    simd "mul.wide.s32" (a: i32, b: i32) -> i64 [Multiplies] = i64::from(a) * i64::from(b);
    simd "mul.wide.u32" (a: u32, b: u32) -> u64 [Multiplies] = u64::from(a) * u64::from(b);
    simd "mad.lo.{s16,u16}" (a: u16, b: u16, c: u16) -> u16 [Multiplies] = a.wrapping_mul(b).wrapping_add(c);
    // No PTX spells these. Lowering makes them of a `mul.wide` by a power of two above 1, and an `add`.
    simd "index.s32" (a: i32, shift: u32, c: Halves) -> Halves [Multiplies] =
        add(Halves((a as u32).wrapping_shl(shift), a.wrapping_shr(shift.wrapping_neg()) as u32), c);
    simd "index.u32" (a: u32, shift: u32, c: Halves) -> Halves [Multiplies] =
        add(Halves(a.wrapping_shl(shift), a.wrapping_shr(shift.wrapping_neg())), c);
    simd "mad.lo.{s32,u32}" (a: u32, b: u32, c: u32) -> u32 [Multiplies] = a.wrapping_mul(b).wrapping_add(c);
    simd "mad.lo.{s64,u64}" (a: u64, b: u64, c: u64) -> u64 [Multiplies] = a.wrapping_mul(b).wrapping_add(c);
    "mad.hi.{s16,u16}" (a: u16, b: u16, c: u16; m) -> u16 = c.wrapping_add(product(a, b, m) as u16);
    "mad.hi.{s32,u32}" (a: u32, b: u32, c: u32; m) -> u32 = c.wrapping_add(product(a, b, m) as u32);
    "mad.hi.{s64,u64}" (a: u64, b: u64, c: u64; m) -> u64 = c.wrapping_add(product(a, b, m));
    "mad.hi.sat.s32" (a: u32, b: u32, c: i32; m) -> i32 = c.saturating_add(product(a, b, m) as i32);
    "mad.wide.s16" (a: i16, b: i16, c: i32) -> i32 [Multiplies] = (i32::from(a) * i32::from(b)).wrapping_add(c);
    "mad.wide.u16" (a: u16, b: u16, c: u32) -> u32 [Multiplies] = (u32::from(a) * u32::from(b)).wrapping_add(c);
    simd "mad.wide.s32" (a: i32, b: i32, c: i64) -> i64 [Multiplies] = (i64::from(a) * i64::from(b)).wrapping_add(c);
    simd "mad.wide.u32" (a: u32, b: u32, c: u64) -> u64 [Multiplies] = (u64::from(a) * u64::from(b)).wrapping_add(c);
    "mul24.{lo,hi}.{s32,u32}" (a: u32, b: u32; m) -> i32 = product24(a, b, m);
    "mad24.{lo,hi}.{s32,u32}" (a: u32, b: u32, c: i32; m) -> i32 = product24(a, b, m).wrapping_add(c);
    "mad24.hi.sat.s32" (a: u32, b: u32, c: i32; m) -> i32 = product24(a, b, m).saturating_add(c);
    simd "dp4a.{s32,u32}.{s32,u32}" (a: u32, b: u32, c: i32; m) -> i32 = c.wrapping_add(dot::<4>(a, b, m));
    "dp2a.{lo,hi}.{s32,u32}.{s32,u32}" (a: u32, b: u32, c: i32; m) -> i32 =
        c.wrapping_add(dot::<2>(a, if m.has(Hi) { b >> 16 } else { b }, m));

    "div.s16" (a: i16, b: i16) -> i16 = if b == 0 { -1 } else { a.wrapping_div(b) };
    simd "div.s32" (a: i32, b: i32) -> i32 = if b == 0 { -1 } else { signed_quotient(a, b) };
    "div.s64" (a: i64, b: i64) -> i64 = if b == 0 { -1 } else { a.wrapping_div(b) };
    "div.u16" (a: u16, b: u16) -> u16 = a.checked_div(b).unwrap_or(!0);
    simd "div.u32" (a: u32, b: u32) -> u32 = if b == 0 { !0 } else { quotient(a, b) };
    "div.u64" (a: u64, b: u64) -> u64 = a.checked_div(b).unwrap_or(!0);
    "rem.s16" (a: i16, b: i16) -> i16 = if b == 0 { -1 } else { a.wrapping_rem(b) };
    simd "rem.s32" (a: i32, b: i32) -> i32 =
        if b == 0 { -1 } else { a.wrapping_sub(signed_quotient(a, b).wrapping_mul(b)) };
    "rem.s64" (a: i64, b: i64) -> i64 = if b == 0 { -1 } else { a.wrapping_rem(b) };
    "rem.u16" (a: u16, b: u16) -> u16 = a.checked_rem(b).unwrap_or(!0);
    simd "rem.u32" (a: u32, b: u32) -> u32 = if b == 0 { !0 } else { a.wrapping_sub(quotient(a, b).wrapping_mul(b)) };
    "rem.u64" (a: u64, b: u64) -> u64 = a.checked_rem(b).unwrap_or(!0);

    "abs.s16" (a: i16) -> i16 = a.wrapping_abs();
    simd "abs.s32" (a: i32) -> i32 = a.wrapping_abs();
    "abs.s64" (a: i64) -> i64 = a.wrapping_abs();
    "neg.s16" (a: i16) -> i16 [Carries] = a.wrapping_neg();
    simd "neg.s32" (a: i32) -> i32 [Carries] = a.wrapping_neg();
    "neg.s64" (a: i64) -> i64 [Carries] = a.wrapping_neg();
    "min.s16" (a: i16, b: i16) -> i16 = a.min(b);
    "min.u16" (a: u16, b: u16) -> u16 = a.min(b);
    simd "min.s32" (a: i32, b: i32) -> i32 = a.min(b);
    simd "min.u32" (a: u32, b: u32) -> u32 = a.min(b);
    "min.s64" (a: i64, b: i64) -> i64 = a.min(b);
    "min.u64" (a: u64, b: u64) -> u64 = a.min(b);
    "max.s16" (a: i16, b: i16) -> i16 = a.max(b);
    "max.u16" (a: u16, b: u16) -> u16 = a.max(b);
    simd "max.s32" (a: i32, b: i32) -> i32 = a.max(b);
    simd "max.u32" (a: u32, b: u32) -> u32 = a.max(b);
    "max.s64" (a: i64, b: i64) -> i64 = a.max(b);
    "max.u64" (a: u64, b: u64) -> u64 = a.max(b);
    "{min,max}.relu.s16" (a: i16, b: i16; m) -> i16 = if m.has(Max) { a.max(b) } else { a.min(b) }.max(0);
    "{min,max}.relu.s32" (a: i32, b: i32; m) -> i32 = if m.has(Max) { a.max(b) } else { a.min(b) }.max(0);
};

/// The instructions that read or write the carry flag, for each width.
///
/// Hardware subtracts by adding the complement, so after a subtraction the flag is set if there was no borrow.
macro_rules! extended_precision {
    ($($int:ty, $types:literal;)*) => {
        lane_ops! {$(
            "{add,sub}.cc." $types (a: $int, b: $int; m) -> ($int, Carry) =
                flag(a.carrying_add(if m.has(Sub) { !b } else { b }, m.has(Sub)));
            "{addc,subc}." $types (a: $int, b: $int, carry: Carry; m) -> $int =
                a.carrying_add(if m.has(Subc) { !b } else { b }, carry.0).0;
            "{addc,subc}.cc." $types (a: $int, b: $int, carry: Carry; m) -> ($int, Carry) =
                flag(a.carrying_add(if m.has(Subc) { !b } else { b }, carry.0));
            "mad.{lo,hi}.cc." $types (a: $int, b: $int, c: $int; m) -> ($int, Carry) =
                flag(c.overflowing_add(product(a, b, m) as $int));
            "madc.{lo,hi}." $types (a: $int, b: $int, c: $int, carry: Carry; m) -> $int =
                c.carrying_add(product(a, b, m) as $int, carry.0).0;
            "madc.{lo,hi}.cc." $types (a: $int, b: $int, c: $int, carry: Carry; m) -> ($int, Carry) =
                flag(c.carrying_add(product(a, b, m) as $int, carry.0));
        )*}
    };
}

pub(super) const EXTENDED: &[LaneOp] = extended_precision! { u32, "{s32,u32}"; u64, "{s64,u64}"; };

#[inline(always)]
fn add(a: Halves, b: Halves) -> Halves {
    let low = a.0.wrapping_add(b.0);
    Halves(low, a.1.wrapping_add(b.1).wrapping_add((low < a.0).into()))
}

fn flag<T>((sum, carry): (T, bool)) -> (T, Carry) {
    (sum, Carry(carry))
}

/// The number that all the bits of a `T` stand for, signed if the type is.
pub(super) fn value<T: Into<u64>>(bits: T, ty: Option<Type>) -> i128 {
    let (bits, unused) = (i128::from(bits.into()), 128 - 8 * size_of::<T>());
    if ty.is_some_and(Type::is_signed) { bits << unused >> unused } else { bits }
}

fn distance<T: Into<u64>>(a: T, b: T, m: Modifiers) -> u128 {
    value(a, m.types[0]).abs_diff(value(b, m.types[0]))
}

/// The half of the product that `.lo` or `.hi` chooses.
fn product<T: Into<u64>>(a: T, b: T, m: Modifiers) -> u64 {
    (value(a, m.types[0]).wrapping_mul(value(b, m.types[0])) >> if m.has(Hi) { 8 * size_of::<T>() } else { 0 }) as u64
}

/// The low or high 32 of the product's 48 bits.
fn product24(a: u32, b: u32, m: Modifiers) -> i32 {
    let [a, b] = [a, b].map(|operand| i64::from(field(operand, 0, 24, m.is_signed(0))));
    ((a * b) >> if m.has(Hi) { 16 } else { 0 }) as i32
}

/// Of the `N` parts of `a` and the low `N` bytes of `b`.
#[inline(always)]
fn dot<const N: u32>(a: u32, b: u32, m: Modifiers) -> i32 {
    let mut sum = 0;
    for index in 0..N {
        sum += field(a, index, 32 / N, m.is_signed(0)) * field(b, index, 8, m.is_signed(1));
    }
    sum
}

/// One of the fields of fewer than 32 bits that a word is made of.
#[inline(always)]
pub(super) fn field(word: u32, index: u32, bits: u32, is_signed: bool) -> i32 {
    let sign = i32::from(is_signed) << (bits - 1);
    ((word >> (index * bits) & ((1 << bits) - 1)) as i32 ^ sign) - sign
}

/// Processors have SIMD division only for floating point. The added half keeps the quotient further from a whole number
/// than its error is, and the last addition leaves the nearest integer in the low bits.
#[inline(always)]
fn quotient(a: u32, b: u32) -> u32 {
    ((f64::from(a) + 0.5) / f64::from(b) - 0.5 + (3_u64 << 51) as f64).to_bits() as u32
}

#[inline(always)]
fn signed_quotient(a: i32, b: i32) -> i32 {
    let magnitude = quotient(a.unsigned_abs(), b.unsigned_abs()) as i32;
    if a ^ b < 0 { magnitude.wrapping_neg() } else { magnitude }
}
