//! PTX ISA, "Logic and Shift Instructions", the bit-field instructions, and `mov` between vectors and scalars.

use super::Flow::{Bitwise, Logic};
use super::Word::{And, B4e, Clamp, Ecl, Ecr, F4e, Left, Rc8, Shiftamt};
use super::integer::value;
use super::operand::{Halves, Truth};
use super::row::{MOVES, MOVES_FIRST, MOVES_TWO, lane_ops};
use super::{LaneOp, Modifiers};

pub(super) const ROWS: &[LaneOp] = lane_ops! {
    simd "and.pred" (a: Truth, b: Truth) -> Truth [MOVES] = Truth(a.0 & b.0);
    simd "and.b16" (a: u16, b: u16) -> u16 [MOVES] = a & b;
    simd "and.b32" (a: u32, b: u32) -> u32 [MOVES] = a & b;
    simd "and.b64" (a: Halves, b: Halves) -> Halves [MOVES] = Halves(a.0 & b.0, a.1 & b.1);
    simd "or.pred" (a: Truth, b: Truth) -> Truth [MOVES] = Truth(a.0 | b.0);
    simd "or.b16" (a: u16, b: u16) -> u16 [MOVES] = a | b;
    simd "or.b32" (a: u32, b: u32) -> u32 [MOVES] = a | b;
    simd "or.b64" (a: Halves, b: Halves) -> Halves [MOVES] = Halves(a.0 | b.0, a.1 | b.1);
    simd "xor.pred" (a: bool, b: bool) -> bool = a ^ b;
    simd "xor.b16" (a: u16, b: u16) -> u16 [Bitwise] = a ^ b;
    simd "xor.b32" (a: u32, b: u32) -> u32 [Bitwise] = a ^ b;
    simd "xor.b64" (a: Halves, b: Halves) -> Halves [Bitwise] = Halves(a.0 ^ b.0, a.1 ^ b.1);
    simd "not.pred" (a: bool) -> bool = !a;
    simd "not.b16" (a: u16) -> u16 [Bitwise] = !a;
    simd "not.b32" (a: u32) -> u32 [Bitwise] = !a;
    simd "not.b64" (a: u64) -> u64 [Bitwise] = !a;
    "cnot.b16" (a: u16) -> u16 = (a == 0).into();
    "cnot.b32" (a: u32) -> u32 = (a == 0).into();
    "cnot.b64" (a: u64) -> u64 = (a == 0).into();
    simd "lop3.b32" (a: u32, b: u32, c: u32, table: u32) -> u32 [Logic] = look_up(a, b, c, table);
    "lop3.{and,or}.b32" (a: u32, b: u32, c: u32, table: u32, q: bool; m) -> (u32, bool) = {
        let result = look_up(a, b, c, table);
        (result, if m.has(And) { result != 0 && q } else { result != 0 || q })
    };

    // The count clamps, where Rust's would wrap.
    simd "shl.b16" (a: u16, n: u32) -> u16 [MOVES_FIRST] = a.unbounded_shl(n);
    simd "shl.b32" (a: u32, n: u32) -> u32 [MOVES_FIRST] = a.unbounded_shl(n);
    simd "shl.b64" (a: Halves, n: u32) -> Halves [MOVES_FIRST] =
        Halves(a.0.unbounded_shl(n), a.1.unbounded_shl(n) | spill(a.0, n, u32::unbounded_shr, u32::unbounded_shl));
    simd "shr.{b16,u16}" (a: u16, n: u32) -> u16 [MOVES_FIRST] = a.unbounded_shr(n);
    simd "shr.{b32,u32}" (a: u32, n: u32) -> u32 [MOVES_FIRST] = a.unbounded_shr(n);
    simd "shr.{b64,u64}" (a: Halves, n: u32) -> Halves [MOVES_FIRST] =
        Halves(a.0.unbounded_shr(n) | spill(a.1, n, u32::unbounded_shl, u32::unbounded_shr), a.1.unbounded_shr(n));
    simd "shr.s16" (a: i16, n: u32) -> i16 [MOVES_FIRST] = a >> n.min(15);
    simd "shr.s32" (a: i32, n: u32) -> i32 [MOVES_FIRST] = a >> n.min(31);
    simd "shr.s64" (a: i64, n: u32) -> i64 [MOVES_FIRST] = a >> n.min(63);
    simd "shf.{l,r}.{wrap,clamp}.b32" (a: u32, b: u32, n: u32; m) -> u32 [MOVES_TWO] = {
        let down = if m.has(Left) { 32 - count(n, m) } else { count(n, m) };
        a.unbounded_shr(down) | b.unbounded_shl(32 - down)
    };

    simd "popc.b32" (a: u32) -> u32 = a.count_ones();
    "popc.b64" (a: u64) -> u32 = a.count_ones();
    simd "clz.b32" (a: u32) -> u32 = a.leading_zeros();
    "clz.b64" (a: u64) -> u32 = a.leading_zeros();
    "brev.b32" (a: u32) -> u32 [MOVES] = a.reverse_bits();
    "brev.b64" (a: u64) -> u64 [MOVES] = a.reverse_bits();
    "bfind.shiftamt?.{s32,u32}" (a: u32; m) -> u32 = highest(value(a, m.types[0]), 31, m);
    "bfind.shiftamt?.{s64,u64}" (a: u64; m) -> u32 = highest(value(a, m.types[0]), 63, m);
    "fns.b32" (mask: u32, base: u32, offset: i32) -> u32 = nth_set(mask, base, offset).unwrap_or(!0);
    "bmsk.{wrap,clamp}.b32" (at: u32, length: u32; m) -> u32 = low_bits(count(length, m)).unbounded_shl(count(at, m));
    "szext.{wrap,clamp}.{s32,u32}" (a: u32, length: u32; m) -> u32 [MOVES_FIRST] =
        extract(value(a, m.types[0]), 0, count(length, m), m) as u32;
    simd "bfe.u32" (a: u32, at: u32, length: u32) -> u32 [MOVES_FIRST] =
        a.unbounded_shr(at & 255) & low_bits(length & 255);
    simd "bfe.s32" (a: i32, at: u32, length: u32; m) -> u32 [MOVES_FIRST] =
        extract(a.into(), at & 255, length & 255, m) as u32;
    "bfe.{s64,u64}" (a: u64, at: u32, length: u32; m) -> u64 [MOVES_FIRST] =
        extract(value(a, m.types[0]), at, length, m);
    simd "bfi.b32" (a: u32, b: u32, at: u32, length: u32) -> u32 [MOVES_TWO] = {
        let mask = low_bits(length & 255).unbounded_shl(at & 255);
        b & !mask | a.unbounded_shl(at & 255) & mask
    };
    "bfi.b64" (a: u64, b: u64, at: u32, length: u32) -> u64 [MOVES_TWO] = {
        let mask = (!u64::MAX.unbounded_shl(length)).unbounded_shl(at);
        b & !mask | a.unbounded_shl(at) & mask
    };
    simd "prmt.b32" (a: u32, b: u32, c: u32) -> u32 [MOVES_TWO] = permute(a, b, c);
    "prmt.b32.{f4e,b4e,rc8,ecl,ecr,rc16}" (a: u32, b: u32, c: u32; m) -> u32 [MOVES_TWO] =
        permute(a, b, selectors(m)[c as usize % 4]);

    "mov.b16" (a: u8, b: u8) -> u16 [MOVES] = u16::from_le_bytes([a, b]);
    simd "mov.b32" (a: u16, b: u16) -> u32 [MOVES] = u32::from(a) | u32::from(b) << 16;
    simd "mov.b32" (a: u8, b: u8, c: u8, d: u8) -> u32 [MOVES] = u32::from_le_bytes([a, b, c, d]);
    "mov.b64" (a: u16, b: u16, c: u16, d: u16) -> u64 [MOVES] =
        [d, c, b, a].iter().fold(0, |all, &part| all << 16 | u64::from(part));
    "mov.b16" (a: u16) -> (u8, u8) [MOVES] = a.to_le_bytes().into();
    simd "mov.b32" (a: u32) -> (u16, u16) [MOVES] = (a as u16, (a >> 16) as u16);
    simd "mov.b32" (a: u32) -> (u8, u8, u8, u8) [MOVES] = a.to_le_bytes().into();
    "mov.b64" (a: u64) -> (u16, u16, u16, u16) [MOVES] = [0, 16, 32, 48].map(|at| (a >> at) as u16).into();
};

/// What a 64-bit shift by `n` moves from one half into the other. A count that wraps is out of range, and gives zero.
#[inline(always)]
fn spill(half: u32, n: u32, back: impl Fn(u32, u32) -> u32, onward: impl Fn(u32, u32) -> u32) -> u32 {
    back(half, 32_u32.wrapping_sub(n.min(64))) | onward(half, n.wrapping_sub(32))
}

#[inline(always)]
fn low_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}

/// A count of bits under `.clamp` or `.wrap`.
#[inline(always)]
fn count(count: u32, m: Modifiers) -> u32 {
    if m.has(Clamp) { count.min(32) } else { count % 32 }
}

/// In each position, the bit of the table that the three operands' bits number.
#[inline(always)]
fn look_up(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let choose = |chooser: u32, one: u32, zero: u32| chooser & one | !chooser & zero;
    let entry = |index: u32| (table >> index & 1).wrapping_neg();
    let by_c = |first: u32| choose(c, entry(first + 1), entry(first));
    choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
}

/// The highest bit that differs from the sign.
fn highest(value: i128, top: u32, m: Modifiers) -> u32 {
    value.max(!value).checked_ilog2().map_or(!0, |at| if m.has(Shiftamt) { top - at } else { at })
}

/// Counts up or down from `base`, which is included. An offset of zero looks only there.
fn nth_set(mask: u32, base: u32, offset: i32) -> Option<u32> {
    let positions = (0..if offset == 0 { 1 } else { 32 }).map(|step| base.wrapping_add_signed(step * offset.signum()));
    let mut set = positions.take_while(|&at| at < 32).filter(|at| mask >> at & 1 != 0);
    set.nth(offset.unsigned_abs().saturating_sub(1) as usize)
}

/// A field, extended as the type says.
fn extract(value: i128, at: u32, length: u32, m: Modifiers) -> u64 {
    let unused = 128 - length.min(64);
    let field = (value >> at.min(64)).unbounded_shl(unused);
    if m.is_signed(0) { field.unbounded_shr(unused) as u64 } else { (field as u128).unbounded_shr(unused) as u64 }
}

/// Each digit of `selectors` picks one of the eight bytes, or with its top bit that byte's sign.
#[inline(always)]
fn permute(a: u32, b: u32, selectors: u32) -> u32 {
    let mut result = 0;
    for index in 0..4 {
        let selector = selectors >> (4 * index);
        let on_top = (if selector & 4 == 0 { a } else { b } << (8 * (!selector & 3))) as i32;
        result |= ((on_top >> if selector & 8 == 0 { 24 } else { 31 }) as u32 & 255) << (8 * index);
    }
    result
}

/// What each mode of `prmt` stands for, by the low two bits of its last operand.
fn selectors(m: Modifiers) -> [u32; 4] {
    match () {
        _ if m.has(F4e) => [0x3210, 0x4321, 0x5432, 0x6543],
        _ if m.has(B4e) => [0x5670, 0x6701, 0x7012, 0x0123],
        _ if m.has(Rc8) => [0x0000, 0x1111, 0x2222, 0x3333],
        _ if m.has(Ecl) => [0x3210, 0x3211, 0x3222, 0x3333],
        _ if m.has(Ecr) => [0x0000, 0x1110, 0x2210, 0x3210],
        _ => [0x1010, 0x3232, 0x1010, 0x3232],
    }
}
