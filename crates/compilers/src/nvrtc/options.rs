//! The options that we add to a compile, and those of the user's that we need to understand.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gpucheck_toolkit::records::Gap;

/// The oldest target of the NVRTC that `setup` installs.
const OLDEST_TARGET: u32 = 75;

/// These go after the user's own, whose include paths therefore win.
pub(crate) fn added(own: &[&CStr], headers: Option<&Path>) -> Vec<CString> {
    let gives_lines = [c"-G", c"--device-debug", c"-lineinfo", c"--generate-line-info"];
    let lines = (!own.iter().any(|option| gives_lines.contains(option))).then(|| c"-lineinfo".to_owned());
    // Since CUDA 13, CUB, Thrust and libcu++ are one folder down.
    let folders = headers.into_iter().flat_map(|headers| [headers.to_owned(), headers.join("cccl")]);
    let includes = folders.filter_map(|folder| CString::new([b"-I", folder.as_os_str().as_bytes()].concat()).ok());
    lines.into_iter().chain(includes).collect()
}

/// A target that the user's own toolkit may well accept, so that a refusal is our gap and not their bug. Raising it
/// would change `__CUDA_ARCH__`, and check other code than ships.
pub(crate) fn retired_target(own: &[&CStr]) -> Option<Gap> {
    let number = |option: &&CStr| {
        let target = option.to_str().ok()?.rsplit(['=', ' ']).next()?;
        target.strip_prefix("sm_").or(target.strip_prefix("compute_"))?.parse::<u32>().ok()
    };
    let old = own.iter().filter(|option| !option.to_bytes().starts_with(b"-D")).filter_map(number).min()?;
    (old < OLDEST_TARGET).then(|| Gap {
        what: format!("compiling for sm_{old}, which the NVRTC from `cargo gpucheck setup` no longer does"),
        help: format!("compile for sm_{OLDEST_TARGET} or newer, or name a CUDA 12 toolkit in CUDA_HOME"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_added_unless_the_user_asked_for_them() {
        let headers = Some(Path::new("/a b/include"));
        assert_eq!(added(&[c"-DG"], headers), [c"-lineinfo", c"-I/a b/include", c"-I/a b/include/cccl"]);
        for own in [c"-G", c"--generate-line-info"] {
            assert!(added(&[own], None).is_empty());
        }
    }

    #[test]
    fn only_an_old_target_is_our_gap() {
        for own in [&[c"--gpu-architecture=compute_70"][..], &[c"-arch", c"sm_70"]] {
            assert!(retired_target(own).unwrap().what.contains("sm_70"));
        }
        assert_eq!(retired_target(&[c"-arch=sm_75", c"-DOLD=sm_50", c"--no-such-option"]), None);
    }
}
