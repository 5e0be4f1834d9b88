//! What the facts of a fault amount to. Every finding is an error, but for the reasons that are listed here.

use std::ops::Range;

use gpucheck_report::{Finding, Kind, Severity};

use super::race::{Conflict, Flaw, LaunchRecord, Witness};
use crate::Deed;

/// Why a finding is only a warning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leniency {
    SameValue,
    UnfencedFlag,
    /// With the size of the struct.
    Padding(usize),
    /// The host loaded a vector, of which only later elements race.
    WideLoad,
    /// A leak that a global variable or an interpreter still points to.
    Held,
    /// An argument that does not fit, with which the kernel computes what was meant all the same.
    Harmless,
    /// A compiler may compute a value that it then discards, and a program may want one.
    Nan,
}

pub(crate) fn judge(finding: Finding, leniency: Option<Leniency>) -> Finding {
    Finding { severity: if leniency.is_some() { Severity::Warning } else { Severity::Error }, ..finding }
}

pub(crate) fn kind_of_race(launch: &LaunchRecord, conflict: &Conflict) -> Kind {
    match &conflict.earlier {
        _ if matches!(conflict.flaw, Flaw::Unfenced(_)) => Kind::UnfencedFlag,
        Witness::Thread(earlier) if earlier.launch.operation.stamp == launch.operation.stamp => {
            if conflict.is_same_value { Kind::SameValueRace } else { Kind::DataRace }
        }
        _ => kind_of_outer_race(conflict),
    }
}

/// For a race that is not within one launch.
pub(crate) fn kind_of_outer_race(conflict: &Conflict) -> Kind {
    if matches!(conflict.earlier, Witness::Host(call, _) if call.is_access()) {
        Kind::HostRace
    } else {
        Kind::StreamRace
    }
}

pub(crate) fn of_race(kind: Kind) -> Option<Leniency> {
    match kind {
        Kind::SameValueRace => Some(Leniency::SameValue),
        Kind::UnfencedFlag => Some(Leniency::UnfencedFlag),
        _ => None,
    }
}

/// `start` is where the host's access begins, and `conflicts` are all that it has. `overshoots` says that the last scan
/// which had none was just before it.
pub(crate) fn of_host_race(deed: Deed, start: usize, conflicts: &[Conflict], overshoots: bool) -> Option<Leniency> {
    let is_partial = matches!(deed, Deed::WideRead | Deed::Scan) && conflicts.iter().all(|it| it.offset > start);
    (is_partial || (deed == Deed::Scan && overshoots)).then_some(Leniency::WideLoad)
}

/// `spans` is what was copied, and `gaps` the runs of it that were unwritten. `element` is a type that has no padding.
pub(crate) fn of_download(spans: &[Range<usize>], gaps: &[Range<usize>], element: Option<&str>) -> Option<Leniency> {
    element.is_none().then_some(())?;
    padding_stride(gaps, spans[0].start..spans[spans.len() - 1].end).map(Leniency::Padding)
}

/// Of the runs in an upload that the host never wrote, the one that it forgot. Runs that are alike are the padding of structs or the
/// ends of strings, and so is one inside a small upload.
pub(crate) fn unfilled(mut gaps: Vec<Range<usize>>, uploaded: &Range<usize>) -> Option<Range<usize>> {
    const LARGEST_STRUCT: usize = 128;
    gaps.sort_by_key(Range::len);
    let longest = gaps.pop()?;
    let is_tail = longest.end + 8 > uploaded.end;
    let stands_out = gaps.last().is_none_or(|next| longest.len() > 2 * next.len());
    (stands_out && (is_tail || uploaded.len() > LARGEST_STRUCT)).then_some(longest)
}

/// What a download may be, if that is one struct with padding. The list of libraries' habits goes by these words.
pub(crate) fn struct_in(spans: &[Range<usize>], gaps: &[Range<usize>]) -> Option<&'static str> {
    let copied = spans[0].start..spans[spans.len() - 1].end;
    match gaps.iter().map(Range::len).max()? {
        _ if gaps[0].start == copied.start => None,
        ..8 if copied.len() <= 64 => Some("a small struct"),
        _ if copied.len() <= 256 && copied.len().is_multiple_of(16) => Some("an over-aligned struct"),
        _ => None,
    }
}

/// The period of gaps that look like padding: short, and repeating from one end of the copy to the other.
fn padding_stride(gaps: &[Range<usize>], copied: Range<usize>) -> Option<usize> {
    const MOST_GAPS_PER_STRUCT: usize = 16;
    let last = gaps.last().filter(|_| gaps.iter().all(|gap| gap.len() < 8))?;
    (1..=MOST_GAPS_PER_STRUCT.min(gaps.len() / 2)).find_map(|period| {
        let stride = gaps[period].start - gaps[0].start;
        let repeats = gaps.iter().zip(&gaps[period..]).all(|(a, b)| b.start - a.start == stride && a.len() == b.len());
        // A struct starts with a field, so a gap at its very start is a missing element.
        let has_fields =
            gaps[0].start > copied.start && gaps[0].start - copied.start < stride && copied.end - last.end < stride;
        (repeats && has_fields).then_some(stride)
    })
}

#[cfg(test)]
mod tests {
    use super::{padding_stride, unfilled};

    #[test]
    #[allow(clippy::single_range_in_vec_init, reason = "they are lists of ranges")]
    fn only_a_run_that_stands_out_was_left_unfilled() {
        assert_eq!(unfilled(vec![160..256], &(0..256)), Some(160..256));
        assert_eq!(unfilled(vec![8..16], &(0..16)), Some(8..16));
        assert_eq!(unfilled(vec![8..16, 40..48, 64..512], &(0..512)), Some(64..512));
        assert_eq!(unfilled(vec![8..32, 48..64, 72..96], &(0..512)), None);
        assert_eq!(unfilled(vec![8..16], &(0..32)), None);
    }

    #[test]
    fn padding_is_short_and_repeats_throughout() {
        assert_eq!(padding_stride(&[1..4, 9..12, 17..20], 0..24), Some(8));
        assert_eq!(padding_stride(&[1..4, 9..12, 13..16, 21..24], 0..24), Some(12));
        assert_eq!(padding_stride(&[4..8, 12..16], 0..400), None);
        assert_eq!(padding_stride(&[0..4, 8..12], 0..16), None);
        assert_eq!(padding_stride(&[8..16, 24..32], 0..32), None);
        assert_eq!(padding_stride(std::slice::from_ref(&(20..24)), 0..24), None);
    }
}
