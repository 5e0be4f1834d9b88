//! Fetches NVIDIA's wheels from the user's Python package index and unpacks them, with no Python.
//!
//! Each wheel is pinned by its hash, so an index or a proxy can withhold it but never change it.

mod curl;
mod index;
mod pins;
mod settings;
#[cfg(all(test, unix))]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

pub(crate) use self::pins::{Wheel, nvcc, pinned, sanitizer};
pub(crate) use self::settings::Settings;
use crate::error::Error;

/// Lists what was unpacked, so that a lost or cut file is noticed.
const INVENTORY: &str = "inventory.json";
type Inventory = Vec<(PathBuf, u64)>;

pub(crate) enum Progress<'a> {
    /// Another process is installing.
    Waiting,
    Started {
        wheel: &'a Wheel,
        from: &'a str,
    },
    Received(u64),
    Verified,
}

/// A folder that an earlier release filled may lack some of the wheels.
pub(crate) fn is_installed(wheels: &[Wheel], folder: &Path) -> bool {
    let record = |wheel: &Wheel| format!("{}-{}.dist-info", wheel.project.replace('-', "_"), wheel.version);
    wheels.iter().all(|wheel| folder.join(record(wheel)).is_dir()) && is_whole(folder)
}

pub(crate) fn is_whole(folder: &Path) -> bool {
    let inventory = fs::read(folder.join(INVENTORY)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let is_there =
        |(file, size): &(PathBuf, u64)| fs::metadata(folder.join(file)).is_ok_and(|file| file.len() == *size);
    inventory.is_some_and(|inventory: Inventory| inventory.iter().all(is_there))
}

/// The folder appears whole or not at all. Callers take turns, and a later one finds the work done.
pub(crate) fn install(
    wheels: &[Wheel],
    folder: &Path,
    settings: &Settings,
    show: &mut dyn FnMut(Progress<'_>),
) -> Result<(), Error> {
    let unwritable = || Error::io(format!("write `{}` (XDG_CACHE_HOME chooses where)", folder.display()));
    let beside = |suffix: &str| folder.with_added_extension(suffix);
    let turn = create_cache(folder).and_then(|()| File::create(beside("lock"))).map_err(unwritable())?;
    if matches!(turn.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        show(Progress::Waiting);
        turn.lock().map_err(unwritable())?;
    }
    if is_installed(wheels, folder) {
        return Ok(());
    }
    // Only a killed run leaves one of these behind.
    let work = beside("partial");
    let _ = fs::remove_dir_all(&work);
    let outcome = (|| {
        let (download, unpacked) = (work.join("download"), work.join("unpacked"));
        fs::create_dir_all(&unpacked).map_err(unwritable())?;
        let mut inventory = Inventory::new();
        for wheel in wheels {
            fetch(wheel, &download, settings, show)?;
            inventory.extend(unpack(&download, &unpacked).map_err(Error::io(format!("unpack `{}`", wheel.file)))?);
        }
        fs::write(unpacked.join(INVENTORY), serde_json::json!(inventory).to_string()).map_err(unwritable())?;
        let _ = fs::rename(folder, work.join("damaged"));
        fs::rename(&unpacked, folder).map_err(unwritable())
    })();
    let _ = fs::remove_dir_all(&work);
    outcome
}

/// The runtime unpacks its libraries there too, and only if it is private.
fn create_cache(folder: &Path) -> io::Result<()> {
    gpucheck_host::create_private(folder.parent().unwrap_or(folder))
}

/// Tries each place that the settings name, until one gives the pinned bytes.
fn fetch(wheel: &Wheel, to: &Path, settings: &Settings, show: &mut dyn FnMut(Progress<'_>)) -> Result<(), Error> {
    let mut failures = String::new();
    for place in &settings.places {
        let from = index::without_secrets(place.address());
        let attempt = index::find(wheel, place, settings, to).and_then(|url| {
            show(Progress::Started { wheel, from: &from });
            curl::download(&url, to, wheel.bytes, settings, &mut |bytes| show(Progress::Received(bytes)))
        });
        let why = match attempt {
            Ok(_) => match sha256(to).map_err(Error::io("read the download"))? {
                hash if hash == wheel.sha256 => {
                    show(Progress::Verified);
                    return Ok(());
                }
                hash => format!("its SHA-256 is {hash}, and should be {}", wheel.sha256),
            },
            Err(curl::Failure::Transfer(why)) => why,
            Err(curl::Failure::NotRun(error)) if error.kind() == io::ErrorKind::NotFound => return Err(Error::NoCurl),
            Err(curl::Failure::NotRun(error)) => return Err(Error::io("run curl")(error)),
        };
        failures.push_str(&format!("\n  from {from}: {why}"));
    }
    Err(Error::Download { file: wheel.file.clone(), failures })
}

fn sha256(file: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(file)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

fn unpack(wheel: &Path, folder: &Path) -> io::Result<Inventory> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(wheel)?))?;
    let mut inventory = Inventory::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // The `.alt` libraries are a second copy of the compiler, and half of the bytes.
        let is_wanted = |name: &PathBuf| entry.is_file() && !name.to_string_lossy().contains(".alt.so");
        let Some(name) = entry.enclosed_name().filter(is_wanted) else { continue };
        let path = folder.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let file = gpucheck_host::create_with_mode(0o644 | entry.unix_mode().unwrap_or(0) & 0o111);
        inventory.push((name, io::copy(&mut entry, &mut file.open(path)?)?));
    }
    Ok(inventory)
}
