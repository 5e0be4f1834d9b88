//! NCCL's types of element, and its reductions. Floats are combined in `f64` and rounded once.

use std::fmt;

use crate::element::Element;
use crate::{Result, misuse, unsupported};

/// By `ncclDataType_t`. An integer has its size, and whether it is signed.
const TYPES: [(&str, Number); 12] = [
    ("ncclInt8", Number::Integer(1, true)),
    ("ncclUint8", Number::Integer(1, false)),
    ("ncclInt32", Number::Integer(4, true)),
    ("ncclUint32", Number::Integer(4, false)),
    ("ncclInt64", Number::Integer(8, true)),
    ("ncclUint64", Number::Integer(8, false)),
    ("ncclFloat16", Number::Float(Element::F16)),
    ("ncclFloat32", Number::Float(Element::F32)),
    ("ncclFloat64", Number::Float(Element::F64)),
    ("ncclBfloat16", Number::Float(Element::Bf16)),
    ("ncclFloat8e4m3", Number::Float(Element::E4m3)),
    ("ncclFloat8e5m2", Number::Float(Element::E5m2)),
];

/// By `ncclRedOp_t`.
pub(super) const OPERATIONS: [&str; 5] = ["ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg"];
const PRODUCT: u32 = 1;
const MAXIMUM: u32 = 2;
const MINIMUM: u32 = 3;
const AVERAGE: u32 = 4;

#[derive(Clone, Copy)]
enum Number {
    Integer(usize, bool),
    Float(Element),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Type(usize);

impl Type {
    pub(super) fn of(number: u32, operation: Option<u32>) -> Result<Self> {
        match number as usize {
            index if index >= TYPES.len() => Err(misuse(None, format!("{number} is no `ncclDataType_t`"), "pass one")),
            _ if operation > Some(AVERAGE) => Err(unsupported("a reduction of NCCL's that is not built in")),
            index => Ok(Self(index)),
        }
    }

    pub(super) fn bytes(self) -> usize {
        match TYPES[self.0].1 {
            Number::Integer(bytes, _) => bytes,
            Number::Float(element) => element.bytes(),
        }
    }

    /// Each part is as long as `out`.
    pub(super) fn reduce(self, op: u32, parts: &[&[u8]], out: &mut [u8]) {
        let (size, divisor) = (self.bytes(), if op == AVERAGE { parts.len().max(1) } else { 1 });
        for (index, out) in out.chunks_exact_mut(size).enumerate() {
            let each = parts.iter().map(|part| &part[index * size..][..size]);
            match TYPES[self.0].1 {
                Number::Float(element) => {
                    let combine = |a: f64, b| match op {
                        PRODUCT => a * b,
                        MAXIMUM => a.max(b),
                        MINIMUM => a.min(b),
                        _ => a + b,
                    };
                    let all = each.map(|bytes| element.decode(bytes)).reduce(combine);
                    element.encode(all.unwrap_or(0.0) / divisor as f64, out);
                }
                Number::Integer(_, is_signed) => {
                    let unused = 128 - 8 * size;
                    let wrap = |it: i128| if is_signed { it << unused >> unused } else { it & !(-1 << (8 * size)) };
                    let combine = |a: i128, b| match op {
                        PRODUCT => wrap(a.wrapping_mul(b)),
                        MAXIMUM => a.max(b),
                        MINIMUM => a.min(b),
                        _ => wrap(a + b),
                    };
                    let decode = |bytes: &[u8]| wrap(bytes.iter().rfold(0, |all, &byte| all << 8 | i128::from(byte)));
                    let all = each.map(decode).reduce(combine).unwrap_or(0) / divisor as i128;
                    out.copy_from_slice(&all.to_le_bytes()[..size]);
                }
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", TYPES[self.0].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_wrap_and_keep_their_sign() {
        for (index, op, expected) in
            [(0, 0, 44), (0, MAXIMUM, 100), (1, MAXIMUM, 200), (1, AVERAGE, 22), (0, PRODUCT, 32)]
        {
            let mut out = [0];
            Type(index).reduce(op, &[&[200], &[100]], &mut out);
            assert_eq!(out, [expected], "{index} {op}");
        }
    }
}
