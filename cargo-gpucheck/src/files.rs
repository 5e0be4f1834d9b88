//! Reads files as people save them, and writes ours so that a reader sees all or nothing.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use gpucheck_report::{Report, decode};
use tempfile::NamedTempFile;

use crate::error::Error;

const MAX_TEXT_BYTES: u64 = 1 << 30;

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let too_large = || io::Error::other("it is larger than 1 GiB");
        if file.metadata()?.len() > MAX_TEXT_BYTES
            || file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT_BYTES
        {
            return Err(too_large());
        }
        Ok(decode(&bytes))
    };
    read().map_err(Error::io(format!("read `{}`", path.display())))
}

pub(crate) fn read_report(path: &Path) -> Result<Report, Error> {
    Report::from_json(&read_text(path)?).map_err(|source| Error::NotAReport { path: path.to_owned(), source })
}

/// Removes an old file, and finds out whether a new one can be written.
pub(crate) fn clear(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if is_written_in_place(path) {
        return if path.is_file() && !path.starts_with("/dev") { fs::write(path, "") } else { Ok(()) };
    }
    beside(path)?;
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// By a rename, so that a reader sees the whole report or none.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    if is_written_in_place(path) {
        return fs::write(path, text);
    }
    let mut file = beside(path)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// A rename would replace a link, a pipe or `/dev/stdout` rather than write to it.
fn is_written_in_place(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|entry| !entry.is_file())
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    // Opened by hand to get the usual permissions, where a temporary file's are private.
    tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))
}
