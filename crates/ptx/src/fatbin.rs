//! PTX and cubins out of fatbins, the containers in which nvcc keeps a program's code for several architectures.
//!
//! A fatbin is a header and then entries back to back, each with a header of its own. All numbers are little-endian.

use std::io::Read;

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// What nvcc wraps around a fatbin: this number, a version, and a pointer to it.
pub const WRAPPER: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
pub const HEADER_BYTES: u64 = 16;

const ENTRY_HEADER_BYTES: u64 = 64;
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// Marks a target such as `sm_90a`, whose code runs on that architecture alone.
const SPECIFIC_TARGET: u64 = 0x10_0000;
/// Far above any real module. It keeps a damaged size from exhausting memory.
const MAX_TEXT_BYTES: u64 = crate::MAX_BYTES as u64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it does not start with the fatbin magic number")]
    NotAFatbin,
    #[error("the part at byte {0} is cut off or has an impossible size")]
    BadSize(u64),
    #[error("the entry at byte {0} does not decompress: {1}")]
    BadCompression(u64, String),
}

struct Entry<'a> {
    offset: u64,
    architecture: u64,
    flags: u64,
    payload: &'a [u8],
    text_bytes: u64,
}

/// The length of a whole fatbin, given at least its first [`HEADER_BYTES`].
pub fn length(header: &[u8]) -> Result<u64, Error> {
    if !header.starts_with(&MAGIC) {
        return Err(Error::NotAFatbin);
    }
    let header = slice(header, 0, HEADER_BYTES).ok_or(Error::BadSize(0))?;
    number(header, 6, 2).checked_add(number(header, 8, 8)).ok_or(Error::BadSize(0))
}

/// The PTX that an `sm_NN` device would take: the newest that is not newer than it, or else the oldest there is, and of
/// `sm_90` and `sm_90a` the second. None if the fatbin holds only machine code.
pub fn ptx(fatbin: &[u8], device: u32) -> Result<Option<String>, Error> {
    let text =
        |bytes: Vec<u8>| String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into();
    Ok(best(fatbin, KIND_PTX, device)?.map(text))
}

/// The cubin that is nearest to the device, by the same rule.
pub fn cubin(fatbin: &[u8], device: u32) -> Result<Option<Vec<u8>>, Error> {
    best(fatbin, KIND_CUBIN, device)
}

fn best(fatbin: &[u8], kind: u64, device: u32) -> Result<Option<Vec<u8>>, Error> {
    let device = u64::from(device);
    let best = entries(fatbin, kind)?.into_iter().min_by_key(|entry| {
        let is_specific = entry.flags & SPECIFIC_TARGET != 0;
        let can_run = entry.architecture == device || (entry.architecture < device && !is_specific);
        (!can_run, entry.architecture.abs_diff(device), !is_specific)
    });
    best.map(|entry| entry.bytes()).transpose()
}

fn entries(fatbin: &[u8], kind: u64) -> Result<Vec<Entry<'_>>, Error> {
    let end = length(fatbin)?;
    let (mut offset, mut entries) = (number(fatbin, 6, 2), Vec::new());
    let fatbin = slice(fatbin, 0, end).ok_or(Error::BadSize(0))?;
    while offset < end {
        let header = slice(fatbin, offset, ENTRY_HEADER_BYTES).ok_or(Error::BadSize(offset))?;
        let (header_bytes, padded_bytes, flags) = (number(header, 4, 4), number(header, 8, 8), number(header, 40, 8));
        let padded = slice(fatbin, offset + header_bytes, padded_bytes).filter(|_| header_bytes >= ENTRY_HEADER_BYTES);
        let bytes = if flags & (LZ4 | ZSTD) == 0 { padded_bytes } else { number(header, 16, 4) };
        let payload = padded.and_then(|padded| slice(padded, 0, bytes)).ok_or(Error::BadSize(offset))?;
        if number(header, 0, 2) == kind {
            let (architecture, text_bytes) = (number(header, 28, 4), number(header, 56, 8));
            entries.push(Entry { offset, architecture, flags, payload, text_bytes });
        }
        offset += header_bytes + padded_bytes;
    }
    Ok(entries)
}

impl Entry<'_> {
    fn bytes(&self) -> Result<Vec<u8>, Error> {
        if self.text_bytes > MAX_TEXT_BYTES {
            return Err(Error::BadSize(self.offset));
        }
        let damaged = |error: &dyn std::fmt::Display| Error::BadCompression(self.offset, error.to_string());
        let mut bytes = Vec::new();
        if self.flags & ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(self.payload).map_err(|error| damaged(&error))?;
            decoder.take(MAX_TEXT_BYTES).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        } else if self.flags & LZ4 != 0 {
            bytes =
                lz4_flex::block::decompress(self.payload, self.text_bytes as usize).map_err(|error| damaged(&error))?;
        } else {
            bytes = self.payload.to_vec();
        }
        Ok(bytes)
    }
}

fn slice(bytes: &[u8], start: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
}

/// A field of a header whose length has been checked.
fn number(header: &[u8], offset: usize, bytes: usize) -> u64 {
    header[offset..offset + bytes].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}
