//! A `libcudart_static.a` that passes each call on to the shared runtime, for scripts that link it by that name.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// No call of the runtime takes a float or more than these words, so one signature passes on the arguments of any.
const PRELUDE: &str = r#"#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p
static void *find(const char *name) {
    void *library = dlopen(SONAME, RTLD_LAZY), *function = library ? dlsym(library, name) : 0;
    if (!function) fprintf(stderr, "gpucheck: this build needs %s from " SONAME "\n", name), abort();
    return function;
}
#define PASS_ON(name) long name(WORDS(long)) { \
    static long (*function)(WORDS(long)); \
    if (!function) function = find(#name); \
    return function(WORDS()); \
}
"#;

pub(super) fn make(real: &Path, ours: &Path) -> io::Result<()> {
    let folder = tempfile::tempdir_in(ours.parent().unwrap_or(ours))?;
    let calls: String = functions(&fs::read(real)?).iter().map(|name| format!("PASS_ON({name})\n")).collect();
    let soname = if real.with_file_name("libcudart.so.12").exists() { "libcudart.so.12" } else { "libcudart.so.13" };
    fs::write(folder.path().join("calls.c"), format!("#define SONAME \"{soname}\"\n{PRELUDE}{calls}"))?;
    for (program, arguments) in [("cc", "-c -fPIC calls.c"), ("ar", "rcs calls.a calls.o")] {
        if !Command::new(program).args(arguments.split(' ')).current_dir(&folder).status().is_ok_and(|it| it.success())
        {
            return Err(io::Error::other(format!("`{program} {arguments}` failed")));
        }
    }
    fs::rename(folder.path().join("calls.a"), ours)
}

/// An archive begins with an index: a count, an offset for each symbol, and their names.
fn functions(archive: &[u8]) -> BTreeSet<&str> {
    const HEADERS: usize = 8 + 60;
    let Some((count, rest)) = archive.get(HEADERS..).and_then(<[u8]>::split_first_chunk) else { return [].into() };
    let count = u32::from_be_bytes(*count) as usize;
    let names = rest.get(4 * count..).unwrap_or_default().split(|&byte| byte == 0).take(count);
    let is_call = |name: &&str| {
        name.trim_start_matches('_').starts_with("cuda") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    names.filter_map(|name| str::from_utf8(name).ok()).filter(is_call).collect()
}
