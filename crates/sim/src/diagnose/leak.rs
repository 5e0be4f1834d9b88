//! leakcheck's findings.

use gpucheck_report::{Finding, Kind, Share, plural};
use rustc_hash::FxHashMap;

use super::line_of;
use super::object::noun;
use crate::memory::Allocation;
use crate::{Call, Host};

/// One finding for each host line that allocated. `destroyed_by` is None at exit.
pub(crate) fn leaks<'a>(
    host: &mut dyn Host,
    leaked: impl Iterator<Item = &'a Allocation>,
    destroyed_by: Option<Call>,
    is_held: bool,
) -> Vec<Finding> {
    let (mut lines, mut indices) = (FxHashMap::default(), FxHashMap::default());
    let mut groups: Vec<(_, &Allocation, u64, u64)> = Vec::new();
    for allocation in leaked {
        let line =
            lines.entry(allocation.allocated).or_insert_with(|| line_of(host, allocation.allocated, "allocated here"));
        let index = *indices.entry((line.clone(), noun(allocation.kind))).or_insert(groups.len());
        if index == groups.len() {
            groups.push((line.clone(), allocation, 0, 0));
        }
        groups[index].2 += 1;
        groups[index].3 += allocation.bytes;
    }
    let describe = |(line, first, count, bytes): (Option<_>, &Allocation, u64, u64)| {
        let message = format!("{} in {} never freed", plural(bytes, "byte"), plural(count, noun(first.kind)));
        let mut finding = Finding { count, locations: line.into_iter().collect(), ..Finding::new(Kind::Leak, message) };
        finding.shares.push(Share::leaked(count, bytes));
        let end =
            destroyed_by.map_or("the process exited".into(), |call| format!("`{}` destroyed the context", call.name));
        finding.notes.push(format!("allocated by `{}`, and still live when {end}", first.allocated.name));
        finding.notes.extend(host.circumstances(first.allocated.stack));
        if is_held {
            finding.notes.push("a global variable still points to it, as a static cache would".into());
        } else {
            let help = match first.allocated.name {
                "cudaMallocHost" | "cudaHostAlloc" => "free it with `cudaFreeHost` when it is done with",
                name if name.starts_with("cuda") => "free it with `cudaFree` when it is done with",
                _ => "free it when it is done with; in Rust, look for `mem::forget`, `leak` or a cycle of `Arc`s",
            };
            finding.help.push(help.into());
        }
        finding
    };
    groups.into_iter().map(describe).collect()
}
