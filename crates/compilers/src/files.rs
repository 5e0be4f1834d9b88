//! Rewrites the `.file` lines of compiled PTX.
//!
//! NVRTC puts the working directory before every name, even that of a source that was only a string. We take it off
//! again, and point the names of such sources at their saved text.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gpucheck_toolkit::records::Records;

/// A program or one of its named headers.
pub(crate) struct Source {
    pub(crate) name: PathBuf,
    pub(crate) text: Vec<u8>,
}

pub(crate) struct Files<'a> {
    sources: &'a [Source],
    headers: Option<&'a Path>,
    /// The spellings of the working directory.
    here: Vec<PathBuf>,
    records: Option<Records>,
}

impl Source {
    /// As the store keeps them: a name, its text, the next name, and so on.
    pub(crate) fn to_texts(sources: &[Self]) -> Vec<&[u8]> {
        sources.iter().flat_map(|source| [source.name.as_os_str().as_bytes(), &source.text]).collect()
    }

    pub(crate) fn from_texts(texts: &[String]) -> impl Iterator<Item = Self> {
        texts.as_chunks().0.iter().map(|[name, text]| Self { name: name.into(), text: text.clone().into() })
    }
}

impl<'a> Files<'a> {
    pub(crate) fn here(sources: &'a [Source], headers: Option<&'a Path>) -> Self {
        let here = env::current_dir().into_iter().chain(env::var_os("PWD").map(Into::into)).collect();
        Self { sources, headers, here, records: Records::of_this_run() }
    }

    pub(crate) fn rewrite(&self, ptx: &[u8]) -> Vec<u8> {
        let mut rewritten = Vec::with_capacity(ptx.len());
        for line in ptx.split_inclusive(|&byte| byte == b'\n') {
            match quoted_name(line) {
                Some((before, name, after)) => {
                    let name = self.rename(Path::new(OsStr::from_bytes(&unescape(name))));
                    rewritten.extend([before, &escape(name.as_os_str().as_bytes()), after].concat());
                }
                None => rewritten.extend_from_slice(line),
            }
        }
        rewritten
    }

    /// Saves the log of a compile that failed. Its lines about a place start as in `name(12): error`.
    pub(crate) fn keep_log(&self, log: &str) {
        let line = |line: &str| match line.split_once("): ").and_then(|(place, _)| place.rsplit_once('(')) {
            Some((name, _)) if !line.starts_with(' ') => {
                format!("{}{}\n", self.rename(name.as_ref()).display(), &line[name.len()..])
            }
            _ => format!("{line}\n"),
        };
        if let Some(records) = &self.records {
            let _ = records.add_log(&log.lines().map(line).collect::<String>());
        }
    }

    fn rename(&self, recorded: &Path) -> PathBuf {
        // Wherever the toolkit is, the simulator knows by this folder that a line is not the user's own.
        if let Some(header) = self.headers.and_then(|headers| recorded.strip_prefix(headers).ok()) {
            return Path::new("cuda/include").join(header);
        }
        let relative = self.here.iter().find_map(|here| recorded.strip_prefix(here).ok()).unwrap_or(recorded);
        let is_it = |source: &&Source| {
            source.name == recorded || self.here.iter().any(|here| here.join(&source.name) == recorded)
        };
        let Some(source) = self.sources.iter().find(is_it) else { return relative.to_owned() };
        // A full path for a string is most often in some temporary folder.
        let name = relative.file_name().filter(|_| relative.is_absolute()).map_or(relative, Path::new);
        let kept = self.records.as_ref().and_then(|records| records.keep_source(&name.to_string_lossy(), &source.text));
        kept.map_or_else(|| name.to_owned(), PathBuf::from)
    }
}

/// Splits a `.file` line around what is between its quotes.
fn quoted_name(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    line.trim_ascii_start().strip_prefix(b".file")?;
    let start = line.iter().position(|&byte| byte == b'"')? + 1;
    let end = line.iter().rposition(|&byte| byte == b'"')?;
    Some((&line[..start], line.get(start..end)?, &line[end..]))
}

fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match text {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        text = rest;
    }
}

fn escape(bytes: &[u8]) -> Vec<u8> {
    let escaped = bytes.iter().flat_map(|&byte| match byte {
        b'"' | b'\\' => vec![b'\\', byte],
        b' '..=b'~' => vec![byte],
        _ => format!("\\{byte:03o}").into_bytes(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use gpucheck_toolkit::records::Kept;

    use super::*;

    /// Compiles a source called `name` in `/home/é`, and gives the new name and the text that is kept under it.
    #[track_caller]
    fn check(name: &str, recorded: &str, expected: (&str, Option<&str>)) {
        let folder = tempfile::tempdir().unwrap();
        let records = || Records(folder.path().to_owned());
        let files = Files {
            sources: &[Source { name: name.into(), text: b"text".to_vec() }],
            headers: Some(Path::new("/home/é/kit/include")),
            here: vec!["/home/é".into()],
            records: Some(records()),
        };
        let ptx = files.rewrite(format!("\t.loc 1 2 3\n\t.file\t1 \"{recorded}\", 0, 0\n\0").as_bytes());
        let ptx = String::from_utf8(ptx).unwrap();
        let path = ptx.strip_prefix("\t.loc 1 2 3\n\t.file\t1 \"").unwrap().strip_suffix("\", 0, 0\n\0").unwrap();
        let kept = Kept::parse(path);
        let text = kept.and_then(|kept| records().source(kept));
        assert_eq!((kept.map_or(path, |kept| kept.name), text.as_deref()), expected);
    }

    #[test]
    fn a_string_is_kept_under_its_own_name() {
        check("default_program", r"/home/\303\251/default_program", ("default_program", Some("text")));
        check("./a/é \"\\.cu", r#"/home/\303\251/./a/\303\251 \"\\.cu"#, (r#"a/\303\251 \"\\.cu"#, Some("text")));
        check("/tmp/x1y2/k.cu", "/tmp/x1y2/k.cu", ("k.cu", Some("text")));
    }

    #[test]
    fn real_files_lose_only_what_differs_between_machines() {
        check("k.cu", r"/home/\303\251/gpu/k.cu", ("gpu/k.cu", None));
        check("k.cu", r"/home/\303\251/kit/include/mma.h", ("cuda/include/mma.h", None));
        check("k.cu", "/opt/ours/k.cuh", ("/opt/ours/k.cuh", None));
    }
}
