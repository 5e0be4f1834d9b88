//! In a process that is NVIDIA's `ptxas`, keeps the PTX that its cubin was made from.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::{env, fs, ptr};

use gpucheck_toolkit::store::Store;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(super) fn prepare() {
    // SAFETY: the C library has set the name before any constructor runs, and this library is never unloaded.
    unsafe {
        if CStr::from_ptr(program_invocation_short_name).to_bytes().starts_with(b"ptxas") {
            on_exit(keep, ptr::null_mut());
        }
    }
}

extern "C" fn keep(status: c_int, _: *mut c_void) {
    let (inputs, output) = files(env::args_os().skip(1));
    let texts = inputs.iter().filter(|file| fs::metadata(file).is_ok_and(|it| it.is_file())).flat_map(fs::read);
    let texts = texts.map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned());
    let texts: Vec<String> = texts.filter(|text| text.contains(".version")).collect();
    if status == 0
        && !texts.is_empty()
        && fs::metadata(&output).is_ok_and(|it| it.is_file())
        && let Ok(cubin) = fs::read(output)
    {
        Store::of_this_run().keep_origin(&cubin, &texts);
    }
}

/// The words that may name an input, and the output.
fn files(mut words: impl Iterator<Item = OsString>) -> (Vec<OsString>, OsString) {
    let (mut inputs, mut output) = (Vec::new(), OsString::from("elf.o"));
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        match text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value))) {
            ("-o" | "--output-file", value) => {
                output = value.map(Into::into).or_else(|| words.next()).unwrap_or_default()
            }
            _ if text.starts_with('-') => {}
            _ => inputs.push(word),
        }
    }
    (inputs, output)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_output_is_found_in_each_spelling() {
        for (words, output) in [("-v k.ptx -o k.o", "k.o"), ("--output-file=k.o k.ptx", "k.o"), ("-O3 k.ptx", "elf.o")]
        {
            assert_eq!(super::files(words.split(' ').map(Into::into)), (vec!["k.ptx".into()], output.into()));
        }
    }
}
