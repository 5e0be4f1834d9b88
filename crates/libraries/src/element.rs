//! The types of elements. All arithmetic is in `f64`, which holds each of them exactly, and a result is rounded once.

use crate::{Result, unsupported};
use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half};
use rustc_apfloat::{Float, FloatConvert};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    I8,
    I32,
    U32,
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    /// From a `cudaDataType`.
    pub(crate) fn of(number: u32) -> Result<Self> {
        Ok(match number {
            0 => Self::F32,
            1 => Self::F64,
            2 => Self::F16,
            3 => Self::I8,
            10 => Self::I32,
            14 => Self::Bf16,
            28 => Self::E4m3,
            29 => Self::E5m2,
            _ => return Err(unsupported(format!("cuBLAS on elements of `cudaDataType` {number}"))),
        })
    }

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::E4m3 | Self::E5m2 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::I8 => (bits as i8).into(),
            Self::I32 => (bits as i32).into(),
            Self::U32 => (bits as u32).into(),
            Self::E4m3 => f64::from_bits(convert::<Float8E4M3FN, Double>(bits)),
            Self::E5m2 => f64::from_bits(convert::<Float8E5M2, Double>(bits)),
            Self::F16 => f64::from_bits(convert::<Half, Double>(bits)),
            Self::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    pub(crate) fn encode(self, value: f64, bytes: &mut [u8]) {
        let bits = match self {
            Self::I8 | Self::I32 | Self::U32 => value as i64 as u64,
            // The 8-bit types saturate.
            Self::E4m3 => convert::<Double, Float8E4M3FN>(value.clamp(-448.0, 448.0).to_bits()),
            Self::E5m2 => convert::<Double, Float8E5M2>(value.clamp(-57344.0, 57344.0).to_bits()),
            Self::F16 => convert::<Double, Half>(value.to_bits()),
            Self::Bf16 => convert::<Double, BFloat>(value.to_bits()),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
        };
        bytes.copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }
}

fn convert<From: FloatConvert<To>, To: Float>(bits: u64) -> u64 {
    From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64
}
