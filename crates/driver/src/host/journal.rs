//! The driver's side of [`gpucheck_report::protocol`]: the settings, the journal and the tally.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use gpucheck_host::allocator::LACKED_BYTES;
use gpucheck_host::memory::map_words;
use gpucheck_report::Severity;
use gpucheck_report::protocol::{Event, JOURNAL_EXTENSION, SETTINGS_FILE, Settings, TALLY_EXTENSION, Tally, VERSION};
use gpucheck_sim::Output;

type Words = [AtomicU64; Tally::BYTES / 8];

#[derive(Default)]
pub(super) struct Journal {
    /// None with no runner, when events go to stderr.
    files: Option<(PathBuf, &'static Words)>,
    tally: Tally,
}

impl Journal {
    pub(super) fn open() -> (Self, Result<Settings, String>) {
        let Some(folder) = gpucheck_host::run_folder() else {
            return (Self::default(), Ok(Settings::default()));
        };
        match create_files(&folder) {
            Ok(files) => {
                let lacked_bytes = &files.1[Tally::LACKED_BYTES_WORD];
                // If the call that lacked them goes on all the same, it clears this as it ends.
                LACKED_BYTES.store(ptr::from_ref(lacked_bytes).cast_mut(), Ordering::Relaxed);
                let mut journal = Self { files: Some(files), ..Self::default() };
                journal.record(&Event::Start { version: VERSION });
                if super::python::is_running() {
                    journal.record(&Event::Interpreter);
                }
                (journal, read_settings(&folder))
            }
            Err(error) => {
                gpucheck_host::tell_of_no_journal(&error.to_string());
                (Self::default(), Err(format!("a run with no journal in `{}`: {error}", folder.display())))
            }
        }
    }

    pub(super) fn record(&mut self, event: &Event) {
        let Some((path, _)) = &self.files else { return super::print(Output::Stderr, describe(event).as_bytes()) };
        if append(path, event).is_err() {
            self.tally.lost_events += 1;
            self.publish(self.tally);
        }
    }

    pub(super) fn publish(&mut self, tally: Tally) {
        self.tally = Tally { lost_events: self.tally.lost_events, ..tally };
        let Some((_, words)) = self.files else { return };
        for (word, bytes) in words.iter().zip(self.tally.to_bytes().as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Ordering::Relaxed);
        }
    }
}

/// Opens the file anew each time: events are rare, and a program may close descriptors that it does not own.
fn append(path: &Path, event: &Event) -> io::Result<()> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    File::options().append(true).open(path)?.write_all(&line)
}

fn create_files(folder: &Path) -> io::Result<(PathBuf, &'static Words)> {
    let folder = std::path::absolute(folder)?;
    // A process id comes back after `exec`, and in a long run.
    let mut turn = 0;
    let journal = loop {
        let path = folder.join(format!("{}-{turn}.{JOURNAL_EXTENSION}", std::process::id()));
        match File::create_new(&path) {
            Ok(_) => break path,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => turn += 1,
            Err(error) => return Err(error),
        }
    };
    let mut tally = File::create_new(journal.with_extension(TALLY_EXTENSION))?;
    // Written rather than sized, so that a full disk is an error here and not a signal later.
    tally.write_all(&Tally::default().to_bytes())?;
    Ok((journal, map_words(&tally)?))
}

fn read_settings(folder: &Path) -> Result<Settings, String> {
    let unreadable = |error: &dyn std::error::Error| format!("settings that the driver cannot read: {error}");
    let bytes = fs::read(folder.join(SETTINGS_FILE)).map_err(|error| unreadable(&error))?;
    // The version comes first, since another version's settings may have another shape.
    let settings: serde_json::Value = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    if settings["version"] != VERSION {
        return Err(format!("a runner that speaks protocol {}, as this driver speaks {VERSION}", settings["version"]));
    }
    serde_json::from_value(settings).map_err(|error| unreadable(&error))
}

/// A plain rendering, for a program that runs with no runner.
fn describe(event: &Event) -> String {
    let text = match event {
        Event::Finding { finding, .. } => {
            let severity = if finding.severity == Severity::Warning { "warning" } else { "error" };
            let mut text = format!("{severity}[{}]: {}", finding.kind, finding.message);
            for place in finding.locations.iter().chain(&finding.related) {
                let _ = write!(text, "\n  --> {}:{} {}", place.file, place.line, place.label.as_deref().unwrap_or(""));
            }
            for (label, lines) in [("note", &finding.notes), ("help", &finding.help)] {
                text.extend(lines.iter().map(|line| format!("\n   = {label}: {line}")));
            }
            text
        }
        Event::Unsupported { unsupported } => {
            let help = unsupported.help.iter().map(|help| format!("\n   = help: {help}"));
            format!("unsupported: {}{}", unsupported.what, help.collect::<String>())
        }
        Event::Note { text } => format!("note: {text}"),
        Event::Bug { message } => format!("a bug in the simulator: {message}"),
        _ => return String::new(),
    };
    format!("gpucheck: {}\n", text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}"))
}
