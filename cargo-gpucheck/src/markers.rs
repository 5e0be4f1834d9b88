//! Reads from a test binary which GPU tests it has, and whether it has the standard harness.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use gpucheck_report::spec::Marker;
use memchr::memmem;

/// Only the standard harness reads this variable.
const SIGN_OF_STANDARD_HARNESS: &[u8] = b"RUST_TEST_SHUFFLE_SEED";

/// With its debug information, a binary can be gigabytes long.
const PIECE_BYTES: usize = 256 << 10;

pub(crate) struct Contents {
    pub(crate) markers: Vec<Marker>,
    pub(crate) has_standard_harness: bool,
}

pub(crate) fn read(binary: &Path) -> io::Result<Contents> {
    let mut file = BufReader::new(File::open(binary)?);
    let [starts, signs] = offsets(&mut file, [Marker::prefix().as_ref(), SIGN_OF_STANDARD_HARNESS], PIECE_BYTES)?;
    let marker_at = |start| {
        let mut text = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.read_until(0, &mut text)?;
        Marker::parse(String::from_utf8_lossy(&text).trim_end_matches('\0')).map_err(io::Error::other)
    };
    let markers = starts.into_iter().map(marker_at).collect::<io::Result<_>>()?;
    Ok(Contents { markers, has_standard_harness: !signs.is_empty() })
}

/// Where each needle starts.
fn offsets<const N: usize>(mut input: impl Read, needles: [&[u8]; N], piece: usize) -> io::Result<[Vec<u64>; N]> {
    let longest = needles.iter().map(|needle| needle.len()).max().unwrap_or(0);
    let (mut found, mut window, mut start) = (needles.map(|_| Vec::new()), Vec::with_capacity(piece + longest), 0);
    loop {
        let seen = window.len();
        if input.by_ref().take(piece as u64).read_to_end(&mut window)? == 0 {
            return Ok(found);
        }
        for (needle, found) in needles.iter().zip(&mut found) {
            let new = memmem::find_iter(&window, needle).filter(|at| at + needle.len() > seen);
            found.extend(new.map(|at| start + at as u64));
        }
        start += window.drain(..window.len().saturating_sub(longest)).len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_needle_is_found_once_wherever_the_pieces_end() {
        let text = b"abcde..xy.abcdexyabcd.xy";
        for piece in 1..30 {
            assert_eq!(
                offsets(&text[..], [b"abcde", b"xy"], piece).unwrap(),
                [vec![0, 10], vec![7, 15, 22]],
                "{piece}"
            );
        }
    }
}
