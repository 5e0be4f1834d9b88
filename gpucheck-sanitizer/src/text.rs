//! The text form, as it is found: mixed with the program's own output, and behind a CI service's timestamps.

use crate::frame::Frame;
use crate::log::{Log, Run};
use crate::record::{Record, Side, number};

const PREFIX: &str = "=========";

/// How the lines within a record begin, for logs whose indentation has been lost.
const CONTINUATIONS: [&str; 12] = [
    "at ",
    "by thread",
    "and ",
    "in ",
    "Address ",
    "Access to ",
    "Saved host",
    "Host Frame",
    "Device Frame",
    "Read Thread",
    "Write Thread",
    "Current Value",
];

impl Log {
    /// All the runs in a text. None if no line of it is the tool's.
    pub fn from_text(text: &str) -> Option<Self> {
        let (mut log, mut run, mut record) = (Self::default(), None::<Run>, None::<Record>);
        for line in without_colours(text).split(['\n', '\r']) {
            let Some(own) = own_part(line) else {
                log.note_output(line);
                continue;
            };
            let words = own.trim();
            let is_within = own.starts_with("    ") || CONTINUATIONS.iter().any(|start| words.starts_with(start));
            match &mut record {
                _ if words.is_empty() => {}
                Some(record) if is_within => add_line(record, words),
                _ => {
                    record.take().into_iter().for_each(|record| run.get_or_insert_default().add(&record));
                    if matches!(words, "COMPUTE-SANITIZER" | "CUDA-MEMCHECK") {
                        run.replace(Run::default()).into_iter().for_each(|run| log.add(run));
                    } else {
                        record = Some(begin(words));
                    }
                }
            }
        }
        record.into_iter().for_each(|record| run.get_or_insert_default().add(&record));
        log.add(run?);
        Some(log)
    }
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let first = parts.next();
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';';
    let rest = parts.map(|part| {
        part.trim_start_matches(is_parameter).strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(part)
    });
    first.into_iter().chain(rest).collect()
}

/// What follows the tool's prefix. Rules of `=`, which test runners like to print, are not that.
fn own_part(line: &str) -> Option<&str> {
    let (_, own) = line.split_once(PREFIX)?;
    ((own.is_empty() || own.starts_with(' ')) && !own.trim_end().ends_with("==")).then_some(own)
}

fn begin(line: &str) -> Record {
    let is_level = |word: &str| ["error", "warning", "warn", "info"].contains(&&*word.to_ascii_lowercase());
    let headline = line.split_once(':').filter(|(word, _)| is_level(word)).map_or(line, |(_, rest)| rest.trim());
    let mut record = Record { headline: headline.to_owned(), ..Record::default() };
    if let Some(sides) = headline.strip_prefix("Race reported between ") {
        record.sides.extend(sides.split(" and ").filter_map(side));
    }
    record
}

fn add_line(record: &mut Record, line: &str) {
    if let Some(frame) = line.strip_prefix("Host Frame:") {
        if record.host.is_empty() {
            record.host.push(Vec::new());
        }
        record.host.last_mut().into_iter().for_each(|frames| frames.push(Frame::parse(frame)));
    } else if line.starts_with("Saved host backtrace") {
        record.host.push(Vec::new());
    } else if let Some(frame) = line.strip_prefix("at ").or(line.strip_prefix("Device Frame:")) {
        record.device.push(Frame::parse(frame));
    } else if let Some((thread, block)) = line.strip_prefix("by ").and_then(|rest| rest.split_once(" in ")) {
        record.thread = Some((thread.to_owned(), block.to_owned()));
    } else if let Some(side) = side(line.trim_start_matches("and ")) {
        record.sides.push(side);
    } else if !line.starts_with("in ") {
        record.details.push(line.to_owned());
    }
}

/// `Read access at PLACE [4 hazards]` or `Write Thread (0,0,0) at PLACE`.
fn side(text: &str) -> Option<Side> {
    let (who, place) = text.split_once(" at ")?;
    let (access, who) = who.split_once(' ').filter(|(access, _)| matches!(*access, "Read" | "Write"))?;
    let counted = place.rsplit_once(" [").filter(|(_, count)| count.contains("hazard"));
    Some(Side {
        writes: access == "Write",
        thread: who.strip_prefix("Thread ").map(|index| format!("thread {}", index.replace(' ', ""))),
        frame: Frame::parse(counted.map_or(place, |(place, _)| place)),
        hazards: counted.and_then(|(_, count)| number(count)).unwrap_or(1),
    })
}
