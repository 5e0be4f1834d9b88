//! What the compilers' shims leave for the runner, in the folder of one run.
//!
//! A source goes into the [`Store`] under the hash of its text, and the PTX names it `gpucheck-source-HASH/NAME`. The simulator treats
//! that as any other path, so two programs with one name stay apart without its help.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::store::{Store, hash};

const SOURCE_PREFIX: &str = "gpucheck-source-";
const GAP_PREFIX: &str = "nvrtc-gap-";
const LOG_PREFIX: &str = "nvrtc-log-";
const HASH_DIGITS: usize = 16;

pub struct Records(pub PathBuf);

/// A call that could not be passed on to a compiler, which leaves the verdict unknown.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gap {
    pub what: String,
    pub help: String,
}

/// A path that [`Records::keep_source`] made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kept<'a> {
    pub name: &'a str,
    pub hash: &'a str,
}

impl<'a> Kept<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        // compute-sanitizer may put the working directory first.
        let (hash, name) = path.split_once(SOURCE_PREFIX)?.1.split_once('/')?;
        (hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then_some(Self { name, hash })
    }

    /// Gives every such path in a sentence its plain name back.
    pub fn restore_names(text: &mut String) {
        let starts: Vec<usize> = text.rmatch_indices(SOURCE_PREFIX).map(|(start, _)| start).collect();
        for start in starts {
            if Kept::parse(&text[start..]).is_some() {
                text.replace_range(start..=start + SOURCE_PREFIX.len() + HASH_DIGITS, "");
            }
        }
    }
}

impl Records {
    /// None with no runner.
    pub fn of_this_run() -> Option<Self> {
        gpucheck_host::run_folder().map(Self)
    }

    /// Returns the path for the PTX to carry.
    pub fn keep_source(&self, name: &str, text: &[u8]) -> Option<String> {
        let entry = format!("{SOURCE_PREFIX}{}", hash(text));
        Store::of(&self.0).write(&entry, text).map(|()| format!("{entry}/{name}"))
    }

    /// None for PTX that was compiled with another cache.
    pub fn source(&self, kept: Kept<'_>) -> Option<String> {
        Store::of(&self.0).read(&format!("{SOURCE_PREFIX}{}", kept.hash))
    }

    pub fn add_gap(&self, gap: &Gap) -> io::Result<()> {
        self.write(GAP_PREFIX, format!("{}\0{}", gap.what, gap.help).as_bytes())
    }

    /// Sorted. A record that was cut off still counts.
    pub fn gaps(&self) -> Vec<Gap> {
        let gaps = self.all(GAP_PREFIX).map(|text| {
            let (what, help) = text.split_once('\0').unwrap_or(("a call to a compiler", "run `cargo gpucheck doctor`"));
            Gap { what: what.to_owned(), help: help.to_owned() }
        });
        let mut gaps: Vec<Gap> = gaps.collect();
        gaps.sort();
        gaps
    }

    /// The log of a compile that failed, with the paths of [`Self::keep_source`] for its sources' names.
    pub fn add_log(&self, log: &str) -> io::Result<()> {
        self.write(LOG_PREFIX, log.as_bytes())
    }

    /// Sorted.
    pub fn logs(&self) -> Vec<String> {
        let mut logs: Vec<String> = self.all(LOG_PREFIX).collect();
        logs.sort();
        logs
    }

    fn all(&self, prefix: &'static str) -> impl Iterator<Item = String> + use<> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let files = entries.filter(move |entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        files.map(|file| read(&file.path()).unwrap_or_default())
    }

    /// Names a file for its bytes, so one that exists is already right.
    fn write(&self, prefix: &str, bytes: &[u8]) -> io::Result<()> {
        match fs::File::create_new(self.0.join(format!("{prefix}{}", hash(bytes)))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            file => file?.write_all(bytes),
        }
    }
}

fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
