//! cuBLASLt's descriptors, which are plain tables of attributes. cuBLAS manual, "cuBLASLt Datatypes Reference".

use std::collections::BTreeMap;

use crate::blas::INVALID_VALUE;
use crate::handles::Handles;
use crate::{Ptr, Result, misuse, unsupported};

static DESCRIPTORS: Handles<Descriptor> = Handles::new(INVALID_VALUE);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Sort {
    Operation,
    Layout,
    Preference,
}

/// For a type that follows from the others.
pub(super) const UNSET: u64 = u32::MAX as u64;

struct Row {
    attribute: Attribute,
    sort: Sort,
    number: u32,
    bytes: usize,
    default: u64,
}

/// Each row is a name, its number, its size, and its default if that is not zero.
macro_rules! attributes {
    ($($sort:ident { $($name:ident = $number:literal, $bytes:literal $(, $default:expr)?;)* })*) => {
        /// With the names of the header, less their prefix.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        pub(super) enum Attribute {
            $($($name,)*)*
        }

        const ROWS: &[Row] = &[$($(
            Row { attribute: Attribute::$name, sort: Sort::$sort, number: $number, bytes: $bytes, default: 0 $(| $default)? },
        )*)*];
    };
}

attributes! {
    Operation {
        COMPUTE_TYPE = 0, 4; SCALE_TYPE = 1, 4; POINTER_MODE = 2, 4;
        TRANSA = 3, 4; TRANSB = 4, 4; TRANSC = 5, 4; FILL_MODE = 6, 4, 2;
        EPILOGUE = 7, 4, 1; BIAS_POINTER = 8, 8; BIAS_BATCH_STRIDE = 10, 8; BIAS_DATA_TYPE = 26, 4, UNSET;
        EPILOGUE_AUX_POINTER = 11, 8; EPILOGUE_AUX_LD = 12, 8; EPILOGUE_AUX_BATCH_STRIDE = 13, 8;
        EPILOGUE_AUX_DATA_TYPE = 22, 4, UNSET; EPILOGUE_AUX_SCALE_POINTER = 23, 8; EPILOGUE_AUX_AMAX_POINTER = 24, 8;
        ALPHA_VECTOR_BATCH_STRIDE = 14, 8; SM_COUNT_TARGET = 15, 4; FAST_ACCUM = 25, 1;
        A_SCALE_POINTER = 17, 8; B_SCALE_POINTER = 18, 8; C_SCALE_POINTER = 19, 8; D_SCALE_POINTER = 20, 8;
        A_SCALE_MODE = 31, 4; B_SCALE_MODE = 32, 4; C_SCALE_MODE = 33, 4; D_SCALE_MODE = 34, 4;
        AMAX_D_POINTER = 21, 8; EPILOGUE_AUX_SCALE_MODE = 35, 4; D_OUT_SCALE_POINTER = 36, 8; D_OUT_SCALE_MODE = 37, 4;
    }
    Layout {
        TYPE = 0, 4; ORDER = 1, 4; ROWS = 2, 8; COLS = 3, 8; LD = 4, 8;
        BATCH_COUNT = 5, 4, 1; STRIDED_BATCH_OFFSET = 6, 8; PLANE_OFFSET = 7, 8; BATCH_MODE = 8, 4;
    }
    Preference {
        SEARCH_MODE = 0, 4; MAX_WORKSPACE_BYTES = 1, 8; REDUCTION_SCHEME_MASK = 3, 4, 7; MAX_WAVES_COUNT = 9, 4;
        MIN_ALIGNMENT_A_BYTES = 5, 4, 256; MIN_ALIGNMENT_B_BYTES = 6, 4, 256;
        MIN_ALIGNMENT_C_BYTES = 7, 4, 256; MIN_ALIGNMENT_D_BYTES = 8, 4, 256; IMPL_MASK = 12, 8, u64::MAX;
    }
}

#[derive(Clone)]
pub(super) struct Descriptor(Sort, BTreeMap<Attribute, u64>);

impl Descriptor {
    pub(super) fn create(sort: Sort, values: &[(Attribute, u64)], out: Ptr<u64>) -> Result {
        out.set(DESCRIPTORS.insert(Self(sort, values.iter().copied().collect())))
    }

    pub(super) fn destroy(handle: u64) -> Result {
        if handle == 0 { Ok(()) } else { DESCRIPTORS.remove(handle) }
    }

    pub(super) fn of(handle: u64, sort: Sort) -> Result<Self> {
        let found = Some(DESCRIPTORS.with(handle, |it| it.clone())?).filter(|it| it.0 == sort);
        found.ok_or_else(|| misuse(None, format!("the descriptor is no {sort:?}"), "check the order of the arguments"))
    }

    pub(super) fn get(&self, attribute: Attribute) -> u64 {
        self.1.get(&attribute).copied().unwrap_or(ROWS[attribute as usize].default)
    }

    /// We have only the default of these.
    pub(super) fn refuse(&self, lacked: &[Attribute]) -> Result {
        let changed = lacked.iter().find(|&&it| self.get(it) != ROWS[it as usize].default);
        changed.map_or(Ok(()), |it| Err(unsupported(format!("cuBLASLt with `{it:?}` set"))))
    }
}

pub(super) fn set(handle: u64, sort: Sort, number: u32, from: Ptr<u8>, size: usize) -> Result {
    Descriptor::of(handle, sort)?;
    let row = Row::of(sort, number)?;
    row.check_size(size)?;
    let value = from.list(size)?.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte));
    DESCRIPTORS.with(handle, |it| _ = it.1.insert(row.attribute, value))
}

/// With no room it only tells the size.
pub(super) fn get(handle: u64, sort: Sort, number: u32, to: Ptr<u8>, room: usize, written: Ptr<usize>) -> Result {
    let row = Row::of(sort, number)?;
    let value = Descriptor::of(handle, sort)?.get(row.attribute).to_le_bytes();
    if room != 0 {
        row.check_size(room)?;
    }
    written.offer(row.bytes);
    value.into_iter().take(room).enumerate().try_for_each(|(index, byte)| to.at(index).set(byte))
}

impl Row {
    fn of(sort: Sort, number: u32) -> Result<&'static Self> {
        let row = ROWS.iter().find(|row| row.sort == sort && row.number == number);
        row.ok_or_else(|| unsupported(format!("attribute {number} of cuBLASLt's {sort:?} descriptor")))
    }

    fn check_size(&self, given: usize) -> Result {
        if given == self.bytes {
            return Ok(());
        }
        let cause = format!("`{:?}` has {} bytes, and `sizeInBytes` is {given}", self.attribute, self.bytes);
        Err(misuse(None, cause, "pass a value of the type that the manual gives for it"))
    }
}
