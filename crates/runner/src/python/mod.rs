//! Has each Python of a run import our `sitecustomize.py`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Makes the folder that has only that file, inside the one of our libraries.
pub(super) fn folder_in(libraries: &Path) -> io::Result<PathBuf> {
    let folder = libraries.join("python");
    let file = folder.join("sitecustomize.py");
    if !file.exists() {
        fs::create_dir_all(&folder)?;
        let mut draft = tempfile::Builder::new().make_in(&folder, |path| fs::File::create_new(path))?;
        draft.write_all(include_bytes!("sitecustomize.py"))?;
        draft.persist(file)?;
    }
    Ok(folder)
}
