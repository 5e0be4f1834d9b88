//! The findings that a project had when it began to gate, so that only new ones fail.
//!
//! An entry names its places by their code (a finding's `signature`), so it survives edits elsewhere and any seed.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};

use gpucheck_report::{Backend, Finding, Kind, TestReport};
use serde::Deserialize;

use super::from_toml;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default, rename = "finding")]
    pub entries: Vec<Entry>,
}

/// Covers one finding of each test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    kernel: Option<String>,
    pub kind: Kind,
    at: Vec<String>,
    /// It covers no finding that came about in any other way.
    #[serde(default)]
    ways: BTreeSet<String>,
    /// The first test that showed it. A fault in a host call is covered only in this test, since one helper's line may
    /// allocate for them all.
    pub test: String,
    /// The simulator, unless it says otherwise.
    backend: Option<Backend>,
}

impl Baseline {
    pub const FILE_NAME: &str = "gpucheck-baseline.toml";

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        from_toml(text)
    }

    /// For each finding of a test, the entry that covers it.
    pub fn cover<'a>(&self, test: &str, findings: impl Iterator<Item = &'a Finding>) -> Vec<Option<usize>> {
        let mut taken = Vec::new();
        for finding in findings {
            let wanted = Entry::new(finding, test, Backend::Sim);
            let is_free = |(index, entry): &(usize, &Entry)| {
                entry.is_like(&wanted) && entry.lacks(&wanted).is_empty() && !taken.contains(&Some(*index))
            };
            taken.push(self.entries.iter().enumerate().find(is_free).map(|(index, _)| index));
        }
        taken
    }

    /// Why an entry for a finding's line does not cover it.
    pub(crate) fn near_miss(&self, test: &str, finding: &Finding) -> Option<String> {
        let wanted = Entry::new(finding, test, Backend::Sim);
        let new = self.entries.iter().filter(|entry| entry.is_like(&wanted)).map(|entry| entry.lacks(&wanted));
        let new = new.min_by_key(Vec::len).filter(|new| !new.is_empty())?;
        Some(format!("the baseline has this line, but not this way to the fault: {}", new.join("; ")))
    }

    /// Adds entries for those of a test's findings that it does not cover yet.
    pub fn record(&mut self, test: &TestReport, findings: &[&Finding]) {
        let name = test.full_name();
        let uncovered =
            findings.iter().zip(self.cover(&name, findings.iter().copied())).filter(|(_, entry)| entry.is_none());
        self.entries.extend(uncovered.map(|(finding, _)| Entry::new(finding, &name, test.backend)));
    }

    pub fn to_toml(&self) -> String {
        // JSON's escapes are TOML's too, but for this one that it leaves out.
        let quoted = |text: &String| serde_json::json!(text).to_string().replace('\u{7f}', r"\u007f");
        let item = |text| format!("    {},\n", quoted(text));
        let mut text =
            "# Known findings, which fail no test. `cargo gpucheck baseline` writes this file.\nversion = 1\n"
                .to_owned();
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort();
        for Entry { kernel, kind, at, ways, test, backend } in entries {
            let _ = write!(text, "\n[[finding]]\nkind = \"{kind}\"\n");
            text.extend(kernel.iter().map(|kernel| format!("kernel = {}\n", quoted(kernel))));
            let _ = writeln!(text, "at = [\n{}]", at.iter().map(item).collect::<String>());
            if !ways.is_empty() {
                let _ = writeln!(text, "ways = [\n{}]", ways.iter().map(item).collect::<String>());
            }
            let _ = writeln!(text, "test = {}", quoted(test));
            text.extend(backend.iter().map(|backend| format!("backend = \"{backend}\"\n")));
        }
        text
    }
}

impl Entry {
    fn new(finding: &Finding, test: &str, backend: Backend) -> Self {
        // With no line to go by, only the words tell it from another.
        let is_placeless = finding.signature.is_empty() || finding.kind == Kind::Unrecognised;
        let at = finding.signature.iter().chain(is_placeless.then_some(&finding.message)).cloned().collect();
        let backend = Some(backend).filter(|&backend| backend != Backend::Sim);
        let ways = finding.ways.iter().map(|way| way.signature.clone()).collect();
        Self { kernel: finding.kernel.clone(), kind: finding.kind, at, ways, test: test.to_owned(), backend }
    }

    pub fn backend(&self) -> Backend {
        self.backend.unwrap_or(Backend::Sim)
    }

    fn lacks<'a>(&self, other: &'a Self) -> Vec<&'a str> {
        let has = |wanted: &str| self.ways.iter().any(|way| way.replace(' ', "") == wanted.replace(' ', ""));
        other.ways.iter().map(String::as_str).filter(|way| !has(way)).collect()
    }

    /// Spaces play no part, so that a formatter changes nothing. Under `cargo test` a target's `-` is known only as `_`.
    fn is_like(&self, other: &Self) -> bool {
        let places = |entry: &Self| {
            let mut places: Vec<String> = entry.at.iter().map(|place| place.replace(' ', "")).collect();
            places.sort();
            places
        };
        (self.kind, &self.kernel) == (other.kind, &other.kernel)
            && (self.kernel.is_some() || self.test.replace('-', "_") == other.test.replace('-', "_"))
            && places(self) == places(other)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` in `{}` at `{}`",
            self.kind,
            self.kernel.as_ref().unwrap_or(&self.test),
            self.at.join("` and `")
        )
    }
}
