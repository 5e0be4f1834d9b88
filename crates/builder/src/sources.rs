//! Where the internal crates' sources are, and their hash. The build script has this file too.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// All that the runner and the libraries are built from, without their `gpucheck-`.
const CRATES: &str = "abi builder capture compilers driver host libraries preload ptx recorder report runner sanitizer \
                      sim toolkit vocabulary";

/// Those that lie beside one of them. A checkout calls a crate `NAME`, `cargo vendor` `gpucheck-NAME`, and a registry
/// adds the version.
pub(crate) fn beside(own: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    CRATES.split(' ').filter_map(|name| {
        let in_full = [format!("gpucheck-{name}-{}", env!("CARGO_PKG_VERSION")), format!("gpucheck-{name}")];
        let names = in_full.into_iter().chain(own.ends_with("builder").then(|| name.to_owned()));
        Some((name, names.map(|it| own.with_file_name(it)).find(|folder| folder.join("Cargo.toml").is_file())?))
    })
}

/// All that decides what is built.
pub(crate) fn all(own: &Path) -> Vec<PathBuf> {
    // A published crate's neighbours may not be unpacked yet, but its lock file has the checksum of each.
    if own.join("Cargo.lock").exists() {
        return vec![own.join("Cargo.lock"), own.join("src")];
    }
    let top = ["../../Cargo.toml", "../../Cargo.lock"].map(|name| own.join(name));
    let crates = beside(own).flat_map(|(_, folder)| [folder.join("Cargo.toml"), folder.join("src")]);
    crates.chain(top.into_iter().filter(|file| own.ends_with("builder") && file.exists())).collect()
}

pub(crate) fn hash(paths: &[PathBuf]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    for path in paths {
        let contents = match fs::read_dir(path) {
            Ok(entries) => {
                hash(&Vec::from_iter(entries.flatten().map(|it| it.path()).collect::<BTreeSet<_>>()))?.into()
            }
            Err(_) => fs::read(path)?,
        };
        (path.file_name(), contents).hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}
