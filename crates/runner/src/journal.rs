//! Reads what the driver left in a run's folder. Whatever cannot be read becomes a doubt, which is never a pass.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use gpucheck_report::protocol::{Event, JOURNAL_EXTENSION, TALLY_EXTENSION, Tally, VERSION};
use gpucheck_report::{Coverage, Finding, Unsupported};

/// What one process's driver said.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// Those that no `reset` took.
    pub(crate) findings: Vec<Finding>,
    /// Those that the latest `reset` took.
    pub(crate) last_taken: Vec<Finding>,
    /// Those that `assert_no_errors` last failed for.
    pub(crate) kept: Vec<Finding>,
    /// What the driver could not simulate, its own bugs included. The program was told, and may have failed for it.
    pub(crate) gaps: Vec<Unsupported>,
    /// Why this record may be incomplete.
    pub(crate) doubts: Vec<Unsupported>,
    /// That compute-sanitizer left errors out, which matters only if those that it printed are excused.
    pub(crate) unprinted: Option<String>,
    pub(crate) notes: Vec<String>,
    /// Notes for a test that does not pass.
    pub(crate) hints: Vec<String>,
    pub(crate) hidden_pieces: bool,
    pub(crate) coverage: Coverage,
    pub(crate) tally: Tally,
    /// The exit handler ran, so leaks have been reported.
    pub(crate) exited: bool,
    pub(crate) is_interpreter: bool,
}

impl Journal {
    /// In the order of the process ids, which is nearly always the order in which they started.
    pub(crate) fn of_all_processes(folder: &Path) -> Vec<Self> {
        let mut journals: Vec<Self> = match stems(folder) {
            Ok(stems) => stems.iter().map(|stem| Self::read(stem)).collect(),
            Err(error) => vec![Self::default().doubting(format!("the driver's records could not be listed: {error}"))],
        };
        for journal in &mut journals {
            let later = |kept: &Finding| journal.findings.iter().any(|it| it.is_same_bug(kept));
            journal.kept.retain(|kept| !later(kept));
            journal.findings.append(&mut journal.kept);
        }
        journals
    }

    pub(crate) fn of_process(folder: &Path, id: u32) -> Self {
        let stems = stems(folder).unwrap_or_default();
        let own = stems.iter().rfind(|stem| numbers(stem).first() == Some(&id));
        let mut journal = own.map(|stem| Self::read(stem)).unwrap_or_default();
        super::nvrtc::restore_sources(std::slice::from_mut(&mut journal), &mut [], folder, &mut |_| Vec::new());
        journal
    }

    fn read(stem: &Path) -> Self {
        let journal = match fs::read(stem.with_extension(JOURNAL_EXTENSION)) {
            Ok(bytes) => Self::parse(&bytes),
            Err(error) => Self::default().doubting(format!("the driver's journal could not be read: {error}")),
        };
        match fs::read(stem.with_extension(TALLY_EXTENSION)).ok().and_then(|bytes| Tally::from_bytes(&bytes)) {
            None => journal.doubting("the driver's totals could not be read"),
            Some(tally) if tally.lost_events > 0 => {
                Self { tally, ..journal }.doubting("the driver could not write all that it found: is the disk full?")
            }
            Some(tally) if tally.lacked_bytes > 0 => {
                let what = format!("the simulator ran out of memory, when it needed {} bytes more", tally.lacked_bytes);
                let help =
                    Some("use smaller buffers, fewer tests at once, or `--checkers` without racecheck".to_owned());
                Self {
                    tally,
                    gaps: [journal.gaps, vec![Unsupported { help, ..Unsupported::new(what) }]].concat(),
                    ..journal
                }
            }
            Some(tally) => Self { tally, ..journal },
        }
    }

    fn parse(bytes: &[u8]) -> Self {
        let mut journal = Self::default();
        let mut positions = HashMap::new();
        let (mut version, mut damaged) = (None, false);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let Ok(event) = serde_json::from_slice(line) else {
                damaged = true;
                continue;
            };
            match event {
                Event::Start { version: started } => version = Some(started),
                Event::Finding { id, finding } => {
                    positions.insert(id, journal.findings.len());
                    journal.findings.push(*finding);
                }
                Event::Count { id, count, shares } => {
                    if let Some(&position) = positions.get(&id) {
                        (journal.findings[position].count, journal.findings[position].shares) = (count, shares);
                    }
                }
                Event::Picture { id, picture } => {
                    if let Some(&position) = positions.get(&id) {
                        journal.findings[position].picture = picture;
                    }
                }
                Event::Way { id, way } => {
                    if let Some(&position) = positions.get(&id) {
                        journal.findings[position].ways.push(way);
                    }
                }
                Event::Remark { id, note } => {
                    if let Some(&position) = positions.get(&id) {
                        journal.findings[position].notes.push(note);
                    }
                }
                Event::Coverage { coverage } => journal.coverage.absorb(coverage),
                Event::Unsupported { unsupported } => journal.gaps.push(unsupported),
                Event::Note { text } => journal.notes.push(text),
                Event::Hint { text } => journal.hints.push(text),
                Event::Interpreter => journal.is_interpreter = true,
                Event::HiddenPieces => journal.hidden_pieces = true,
                Event::Keep => journal.kept.clone_from(&journal.last_taken),
                Event::Reset => {
                    positions.clear();
                    journal.last_taken = std::mem::take(&mut journal.findings);
                }
                Event::Bug { message } => journal.gaps.push(Unsupported {
                    help: Some("this is a fault in gpucheck and not in your code: please report it".to_owned()),
                    ..Unsupported::new(format!("a bug in the simulator: {message}"))
                }),
                Event::Exit => journal.exited = true,
            }
        }
        match version {
            Some(VERSION) if !damaged => journal,
            Some(VERSION) | None => {
                journal.doubting("the driver's journal is cut off or damaged, so findings may be missing")
            }
            Some(other) => journal.doubting(format!("the driver speaks protocol {other}, and this runner {VERSION}")),
        }
    }

    /// Whether its checkers had anything to watch.
    pub(super) fn has_work(&self) -> bool {
        self.tally.launches > 0 || self.tally.allocations > 0
    }

    pub(super) fn doubting(mut self, why: impl Into<String>) -> Self {
        self.doubts.push(Unsupported::new(why));
        self
    }
}

/// Each process's `PID-N`, whichever of its two files it got to create.
fn stems(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut stems = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == JOURNAL_EXTENSION || extension == TALLY_EXTENSION) {
            stems.push(path.with_extension(""));
        }
    }
    stems.sort_by_cached_key(|stem| (numbers(stem), stem.clone()));
    stems.dedup();
    Ok(stems)
}

fn numbers(stem: &Path) -> Vec<u32> {
    stem.file_name().unwrap_or_default().to_string_lossy().split('-').filter_map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use gpucheck_report::Kind;

    use super::*;

    fn lines(events: &[Event]) -> String {
        let start = [Event::Start { version: VERSION }];
        start.iter().chain(events).map(|event| serde_json::to_string(event).unwrap() + "\n").collect()
    }

    fn found(id: u32, kind: Kind) -> Event {
        Event::Finding { id, finding: Box::new(Finding::new(kind, "")) }
    }

    #[test]
    fn a_reset_takes_findings_and_never_a_gap() {
        let gap = Event::Unsupported { unsupported: Unsupported::new("textures") };
        let count = Event::Count { id: 0, count: 5, shares: Vec::new() };
        let events = [found(0, Kind::Trap), count, gap, Event::Reset, found(1, Kind::Leak)];
        let journal = Journal::parse(lines(&events).as_bytes());
        assert_eq!((journal.last_taken[0].kind, journal.last_taken[0].count), (Kind::Trap, 5));
        assert_eq!((journal.findings.len(), journal.gaps.len(), journal.doubts.len()), (1, 1, 0));
    }

    #[test]
    fn a_journal_cut_anywhere_in_a_line_is_doubted_and_keeps_the_rest() {
        let whole = lines(&[found(0, Kind::Trap), found(1, Kind::Leak)]);
        for length in whole.trim_end().rfind('\n').unwrap() + 2..whole.len() - 1 {
            let journal = Journal::parse(&whole.as_bytes()[..length]);
            assert_eq!((journal.findings.len(), journal.doubts.len()), (1, 1));
        }
        assert_eq!(Journal::parse(b"").doubts.len(), 1);
    }

    #[test]
    fn lost_events_or_a_missing_file_are_doubted() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        for name in ["9-0.journal", "10-0.journal", "11-0.journal"] {
            write(name, lines(&[]).as_bytes());
        }
        write("9-0.tally", &Tally::default().to_bytes());
        write("10-0.tally", &Tally { lost_events: 1, ..Tally::default() }.to_bytes());
        write("12-0.tally", &Tally::default().to_bytes());
        let doubts: Vec<usize> =
            Journal::of_all_processes(folder.path()).iter().map(|journal| journal.doubts.len()).collect();
        assert_eq!(doubts, [0, 1, 1, 1]);
    }
}
