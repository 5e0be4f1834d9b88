//! The runner as a program. It lies beside the libraries, and does for a test binary all that the binary does not hold.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::path::Path;
use std::process::{self, ExitCode};
use std::{env, fs, thread};

use gpucheck_report::Severity;
use gpucheck_report::protocol::{SETTINGS_FILE, Settings};
use gpucheck_report::spec::Marker;

use crate::hardware::parent;
use crate::{Checkers, Journal, harness};

pub fn main() -> ExitCode {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    let outcome = match (words.first().and_then(|job| job.to_str()), words.get(1..).unwrap_or_default()) {
        (Some("parent"), words) => Some(parent::run(words)),
        (Some("test"), [program]) => {
            markers().and_then(|mut all| Some(harness::one_test(program.as_ref(), &all.pop()?, io::stdout())))
        }
        (Some("alone"), [program, marker]) => {
            let marker = Marker::parse(&marker.to_string_lossy()).ok();
            marker.map(|marker| harness::one_test(program.as_ref(), &marker, io::stderr()))
        }
        (Some("harness"), words @ [program, ..]) => {
            markers().map(|all| harness::all_tests(program.as_ref(), all, words))
        }
        (Some(job @ ("findings" | "taken")), [folder, id]) => {
            id.to_str().and_then(|id| answer(folder.as_ref(), id.parse().ok()?, job == "taken"))
        }
        _ => None,
    };
    outcome.unwrap_or_else(|| {
        eprintln!("error: this program is for gpucheck's own use, and could not do what was asked: {words:?}");
        ExitCode::from(2)
    })
}

/// They are on stdin, and an empty one ends them. Stdin itself ends only when the test binary has died, and then so do we.
fn markers() -> Option<Vec<Marker>> {
    let texts = io::stdin().lock().split(0).map_while(Result::ok).take_while(|text| !text.is_empty());
    let markers = texts.map(|text| Marker::parse(&String::from_utf8_lossy(&text)).ok()).collect();
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(2)
    });
    markers
}

/// For a test's query, as fields that each end with a NUL: the checkers that are on, and then one process's findings.
fn answer(folder: &Path, id: u32, only_taken: bool) -> Option<ExitCode> {
    let settings: Settings = serde_json::from_slice(&fs::read(folder.join(SETTINGS_FILE)).ok()?).ok()?;
    let (journal, mut fields) = (Journal::of_process(folder, id), vec![Checkers(settings.checkers).to_string()]);
    for it in if only_taken { journal.last_taken } else { journal.findings } {
        fields.extend([it.kind.to_string(), (it.severity == Severity::Warning).to_string(), it.count.to_string()]);
        fields.extend([it.kernel.unwrap_or_default(), it.message, it.locations.len().to_string()]);
        fields.extend(it.locations.into_iter().flat_map(|place| [place.file, place.line.to_string()]));
    }
    let text: String = fields.iter().map(|field| field.replace('\0', "") + "\0").collect();
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()).ok().map(|()| ExitCode::SUCCESS)
}
