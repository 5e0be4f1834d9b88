//! leakcheck's findings.

use gpucheck_report::{Finding, Kind, Location, Share, plural};
use rustc_hash::FxHashMap;

use super::line_of;
use super::object::noun;
use crate::memory::Allocation;
use crate::{Call, Holder, Host};

/// One finding for each host line that allocated. `destroyed_by` is None at exit.
pub(crate) fn leaks<'a>(
    host: &mut dyn Host,
    leaked: impl Iterator<Item = &'a Allocation>,
    destroyed_by: Option<Call>,
    holder: Option<Holder>,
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
        match holder {
            Some(Holder::Global) => {
                finding.notes.push("a global variable still points to it, as a static cache would".into())
            }
            Some(Holder::Interpreter) => finding.notes.push("the interpreter still held it as the script ended".into()),
            None => finding.help.push(how_to_free(first.allocated.name, finding.locations.first()).into()),
        }
        finding
    };
    groups.into_iter().map(describe).collect()
}

fn how_to_free(allocator: &str, line: Option<&Location>) -> &'static str {
    match allocator {
        "cudaMallocHost" | "cudaHostAlloc" => "free it with `cudaFreeHost` when it is done with",
        name if name.starts_with("cuda") => "free it with `cudaFree` when it is done with",
        _ if line.is_some_and(|line| !line.file.ends_with(".rs")) => "free it when it is done with",
        _ => "free it when it is done with; in Rust, look for `mem::forget`, `leak` or a cycle of `Arc`s",
    }
}
