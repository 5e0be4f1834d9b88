//! racecheck's findings.

use std::ops::Range;

use gpucheck_report::{Finding, Kind, plural};

use super::{Object, Thread, accessed, launch_line, line_of};
use crate::check::race::{Conflict, Descent, Flaw, HostAccess, ThreadWitness, Witness};
use crate::check::severity::{self, Leniency};
use crate::class::{Class, Reach, Scope};
use crate::memory::Allocation;
use crate::program::{CopyKind, Path, Site};
use crate::{Call, Deed, Host};

const STREAM_HELP: &str =
    "record an event after the earlier work and make the later stream wait for it, or use one stream for both";

const FLAG_HELP: &str = "a flag or lock orders two launches only if the thread that writes it has a `__threadfence()` before \
                         that, and the thread that reads it has one after; between devices, `__threadfence_system()`";

const HOST_FLAG_HELP: &str = "have the host raise its flag only after its access, and the kernel read that flag with acquire order \
                              and system scope before its own";

const SIGNAL_HELP: &str = "a copy or memset is not atomic: to raise a flag that a running kernel polls, use `cuStreamWriteValue32`; \
                           otherwise order the two with an event";

impl ThreadWitness {
    fn site(&self) -> Site {
        self.launch.program.sites[self.site]
    }

    fn parts(&self) -> (Thread<'_>, Class) {
        let site = self.site();
        let (block, thread) = self.thread.unwrap_or_default();
        (Thread::new(&self.launch, block, thread, site.place), site.class)
    }
}

/// A race whose later side is a thread.
pub(crate) fn race(
    host: &mut dyn Host,
    thread: Thread<'_>,
    site: Site,
    object: &Object<'_>,
    conflict: &Conflict,
    kind: Kind,
) -> Finding {
    let class = site.class;
    let mut finding = thread.finding(host, kind, "", format!("then {}", deed(site)));
    let mut size = class.size;
    match &conflict.earlier {
        Witness::Thread(witness) if kind != Kind::StreamRace => {
            size = size.min(witness.parts().1.size);
            explain_data_race(&mut finding, thread, site, object, witness, conflict.flaw);
            finding.library = library_sides(thread, [site, witness.site()]);
        }
        earlier if kind == Kind::HostRace => {
            finding.message = "the host and a running kernel touch the same memory with nothing ordering them".into();
            add_stream_side(host, &mut finding, earlier);
            finding.help.push(HOST_FLAG_HELP.into());
        }
        earlier @ Witness::Thread(it)
            if let Some((message, help)) = of_descent(&thread.launch.descent, &it.launch.descent) =>
        {
            finding.message = message.into();
            add_stream_side(host, &mut finding, earlier);
            finding.help.push(help.into());
        }
        earlier => {
            finding.message = format!(
                "a kernel and {} on different streams touch the same memory with nothing ordering them",
                name_of(earlier)
            );
            add_stream_side(host, &mut finding, earlier);
            let is_polled = class.scope.is_some() && matches!(earlier, Witness::Host(_, HostAccess::Write));
            finding.help.push(if is_polled { SIGNAL_HELP } else { STREAM_HELP }.into());
            if let Witness::Thread(it) = earlier {
                let are_atomic = class.scope.is_some() && it.parts().1.scope.is_some();
                if are_atomic && it.launch.device != thread.launch.device {
                    finding.message =
                        "two devices touch the same memory with atomics that cover only one device".into();
                    finding.help.insert(0, "use system scope, as in `atomicAdd_system` rather than `atomicAdd`".into());
                } else if [thread.launch, &it.launch].iter().any(|launch| launch.program.reach == Reach::Grid) {
                    finding.help.push(FLAG_HELP.into());
                }
            }
        }
    }
    object.annotate(host, &mut finding, conflict.offset as i64, size.into());
    finding
}

/// For two launches that are unordered though the program has no two streams.
fn of_descent(later: &Descent, earlier: &Descent) -> Option<(&'static str, &'static str)> {
    Some(match (later, earlier) {
        (Descent::Early(_), _) => (
            "a kernel that may start early touches memory that an earlier kernel may still be using",
            "have each thread call `cudaGridDependencySynchronize()` before this access: the earlier kernel's trigger orders nothing",
        ),
        (Descent::Child(..), _) => (
            "a kernel that was launched from the device and another kernel touch the same memory with nothing ordering them",
            "a child follows only what its launching thread knew, so have a barrier before the launch; use its results in a \
             `cudaStreamTailLaunch` kernel, and put children that depend on each other in one stream",
        ),
        _ => return None,
    })
}

fn deed(site: Site) -> String {
    match site.path {
        Path::TensorCore if site.class.writes() => "had `tcgen05` write there".into(),
        Path::TensorCore => "had `tcgen05` read there".into(),
        Path::Copy(CopyKind::Product { .. }) => "had `wgmma` read these bytes".into(),
        Path::TensorMap => "had a copy read the map".into(),
        Path::Copy(_) => {
            format!("had an asynchronous copy {} these bytes", if site.class.writes() { "write" } else { "read" })
        }
        _ => accessed(site.class),
    }
}

/// Empty unless both sides are in a library's own source.
fn library_sides(thread: Thread<'_>, sites: [Site; 2]) -> Vec<String> {
    let program = &thread.launch.program;
    let side = |site: &Site| {
        let place = &program.places[site.place as usize];
        let file = place.text.files.get(&place.library?)?;
        Some(format!("{} in {}", file.rsplit_once("include/").map_or(&**file, |(_, header)| header), program.name))
    };
    sites.iter().map(side).collect::<Option<_>>().unwrap_or_default()
}

fn wait_help(kind: CopyKind, writes: bool) -> String {
    let wait = match kind {
        CopyKind::Grouped => "`cp.async.wait_group` or `cp.async.wait_all`",
        CopyKind::BulkGrouped if writes => "`cp.async.bulk.wait_group` (its `.read` form frees only the source)",
        CopyKind::BulkGrouped => "`cp.async.bulk.wait_group.read`",
        CopyKind::Bulk => {
            return "wait for the copy's `mbarrier`, whose phase must expect the bytes of all its copies; before a stage is refilled, wait \
                    for its readers in every block that the copy goes to"
                .into();
        }
        CopyKind::Product { .. } => {
            return "free the stage only after a `wgmma.wait_group` that covers the product (`N` leaves the newest N groups in flight), \
                    and have whoever refills it wait for that"
                .into();
        }
    };
    format!("wait for the copy with {wait}, and then have a barrier before other threads use it")
}

fn explain_data_race(
    finding: &mut Finding,
    later: Thread<'_>,
    Site { class, path, .. }: Site,
    object: &Object<'_>,
    witness: &ThreadWitness,
    flaw: Flaw,
) {
    let (earlier, earlier_class) = witness.parts();
    let is_across_blocks = earlier.block != later.block;
    let is_in_cluster = is_across_blocks && later.launch.are_in_one_cluster([earlier.block, later.block]);
    let reader = match path {
        Path::TensorCore => "`tcgen05`",
        _ if path.is_product() => "`wgmma`",
        _ => "a bulk copy",
    };
    let space = if object.is_allocation() { "global" } else { "shared" };
    let of_block = if is_across_blocks { format!("of {} ", earlier.block_name()) } else { String::new() };
    let did = deed(witness.site());
    if let Flaw::Unacquired(place) | Flaw::Unfenced(place) = flaw {
        finding.related.insert(0, Thread { place, ..later }.location().labelled("the flag is read here"));
    }
    let flag_line = |place| Thread { place, ..later }.location().line;
    finding.locations.push(earlier.did(format!("{of_block}{did}")));
    earlier.add_callers(finding);
    let (line, are_strong) = (earlier.location().line, class.scope.is_some() && earlier_class.scope.is_some());
    let is_refill = path.is_async_proxy() && class.writes() && !object.is_allocation();
    let is_one_store = earlier.place == later.place && class.writes();
    let (message, help) = match () {
        _ if finding.kind == Kind::SameValueRace => {
            (format!("two threads store the same value to {space} memory with nothing ordering them"), "let one thread store it, or use an atomic".into())
        }
        _ if let Flaw::Unfenced(place) = flaw => (
            format!("a flag hands over volatile {space} memory with a fence missing, so the read may find an old value"),
            format!(
                "`volatile` orders nothing: have a `__threadfence()` between the write on line {line} and raising the flag, and one after line {} has read it",
                flag_line(place)
            ),
        ),
        _ if let Flaw::Unacquired(place) = flaw => (
            format!("a thread uses {space} memory that a flag hands over, with no fence after reading the flag"),
            format!("add `__threadfence();` after line {} has read the flag, and before line {}", flag_line(place), later.location().line),
        ),
        _ if flaw == Flaw::Proxy => (
            format!("{reader} reads {space} memory with no proxy fence after the write"),
            format!("a barrier alone does not show a store to {reader}: have each writer run `fence.proxy.async` after line {line}, and before the barrier"),
        ),
        _ if flaw == Flaw::MapProxy => (
            "a copy uses a tensor map that the kernel has changed, with no fence that acquires the change".into(),
            "after the map is written and released, run `fence.proxy.tensormap::generic.acquire` before the copy".into(),
        ),
        _ if witness.site().path == Path::TensorCore => (
            format!("{} memory is used while `tcgen05` may still be at work there", if object.is_tensor() { "tensor" } else { "shared" }),
            "a product or copy is done only for threads that have waited on the `mbarrier` of its issuer's `tcgen05.commit`, and a store \
             only after `tcgen05.wait::st`".into(),
        ),
        _ if object.is_tensor() => (
            "tensor memory is written or freed while it may still be in use".into(),
            "have each warp that loads from it arrive on an `mbarrier` or at a barrier afterwards, and wait for that first".into(),
        ),
        _ if let Path::Copy(kind @ CopyKind::Product { .. }) = witness.site().path => {
            ("shared memory is refilled while `wgmma` may still be reading it".into(), wait_help(kind, false))
        }
        _ if flaw == Flaw::NonCoherent && path == Path::Texture => (
            "a kernel reads through a texture or a surface what it has written itself".into(),
            "no barrier or fence refreshes that cache: write to a second image, or read in a later launch".into(),
        ),
        _ if flaw == Flaw::NonCoherent => (
            "a kernel reads through the read-only cache what it has written itself".into(),
            "that cache may hold the old value: use a plain load in place of `__ldg`, or drop `__restrict__` from the pointer".into(),
        ),
        _ if let Path::Copy(kind) = witness.site().path && flaw == Flaw::InFlight => {
            let (is, doing) = if earlier_class.writes() { ("used", "writing") } else { ("changed", "reading") };
            (format!("{space} memory is {is} while an asynchronous copy may still be {doing} it"), wait_help(kind, earlier_class.writes()))
        }
        _ if matches!(witness.site().path, Path::Copy(_)) && earlier.place != later.place && (!is_across_blocks || !object.is_allocation()) && flaw == Flaw::Unordered && !is_refill => (
            format!("a thread touches {space} memory without knowing that an asynchronous copy is done with it"),
            "one thread's wait tells no other: have each thread wait for the copy's `mbarrier`, or have a barrier after the wait".into(),
        ),
        _ if are_strong && class.scope.min(earlier_class.scope) == Some(Scope::Block) && is_across_blocks => (
            format!("two blocks touch {space} memory with atomics that are only of block scope"),
            "use device scope, as in `atomicAdd` rather than `atomicAdd_block`".into(),
        ),
        _ if are_strong && class.scope.min(earlier_class.scope) == Some(Scope::Cluster) && is_across_blocks && !is_in_cluster => (
            "two clusters touch global memory with atomics that are only of cluster scope".into(),
            "use device scope, as in `atomicAdd`".into(),
        ),
        _ if are_strong => (format!("two threads touch {space} memory with atomic or volatile accesses of different sizes"), "use one size for both".into()),
        _ if is_refill && earlier.place != later.place => (
            "a copy refills shared memory that may still be in use".into(),
            "before the copy, wait until every user of that stage has arrived on an `mbarrier`, or have a barrier".into(),
        ),
        _ if is_one_store => (
            format!("two threads write the same {space} memory with nothing ordering them"),
            "give each thread an element of its own, let only one of them write, or use an atomic".into(),
        ),
        _ if is_in_cluster => (
            format!("two blocks of a cluster touch the same {space} memory with nothing ordering them"),
            "`__syncthreads()` cannot order blocks: have a `cluster.sync()` between the two, or an arrival that releases and then its wait".into(),
        ),
        _ if is_across_blocks => (
            "two blocks touch the same global memory with nothing ordering them".into(),
            if later.launch.program.reach == Reach::Grid {
                "a flag or lock orders blocks only if the thread that writes it has a `__threadfence()` before that, and the thread that reads it has one after".into()
            } else {
                "`__syncthreads()` cannot order blocks: write to a separate buffer, split the kernel in two, or use atomics for both accesses".into()
            },
        ),
        _ => {
            // Other pairs at the same two lines may be in different warps, so `__syncwarp()` may not be enough.
            let in_one_warp = earlier.thread / 32 == later.thread / 32;
            let aside = if in_one_warp { " (or `__syncwarp()`, if no other warp takes part)" } else { "" };
            let barrier = match later.location().file.ends_with(".py") {
                true => "barrier (`cuda.syncthreads()`, or Triton's `tl.debug_barrier()`)".to_owned(),
                false => format!("`__syncthreads()`{aside}"),
            };
            let (first, second) = (line.min(later.location().line), line.max(later.location().line));
            let help = if earlier.location().file != later.location().file {
                format!("a {barrier} between the two accesses would order them")
            } else if first == second {
                format!("read into a local variable, then have a {barrier}, then write; or use an atomic")
            } else {
                format!("a {barrier} between the access on line {first} and the one on line {second} would order them")
            };
            (format!("two threads touch {space} memory with no barrier between them"), help)
        }
    };
    if flaw == Flaw::Unordered
        && !path.is_async_proxy()
        && !matches!(witness.site().path, Path::Copy(_) | Path::TensorCore)
        && !is_across_blocks
        && earlier.thread != later.thread
        && earlier.thread / 32 == later.thread / 32
    {
        finding
            .notes
            .push("the threads are in one warp, but since Volta a warp's lanes need not run in lockstep".into());
    }
    finding.message = message;
    finding.help.push(help);
}

/// A race whose later side is a copy, a memset or a free.
pub(crate) fn host_stream_race(
    host: &mut dyn Host,
    allocation: &Allocation,
    call: Call,
    access: HostAccess,
    conflict: &Conflict,
) -> Finding {
    let kind = severity::kind_of_outer_race(conflict);
    let other =
        if kind == Kind::HostRace { "the host".into() } else { name_of(&conflict.earlier) + " on different streams" };
    let message = format!("`{}` and {other} touch the same memory with nothing ordering them", call.name);
    let mut finding = Finding::new(kind, message);
    finding.locations.extend(line_of(host, call, &format!("`{}` then {} it", call.name, past_tense(access))));
    add_stream_side(host, &mut finding, &conflict.earlier);
    finding.help.push(match call.name {
        "cuMemUnmap" => "`cuMemUnmap` promises no wait: synchronize the streams that use the range first".into(),
        _ if kind == Kind::HostRace => HOST_FLAG_HELP.into(),
        _ if access == HostAccess::Write
            && matches!(&conflict.earlier, Witness::Thread(it) if it.parts().1.scope.is_some()) =>
        {
            SIGNAL_HELP.into()
        }
        _ => STREAM_HELP.into(),
    });
    finding.memory = Some(Object::from(allocation).to_string());
    finding.notes.insert(0, format!("from byte {} of {}", conflict.offset, Object::from(allocation)));
    finding.notes.extend(host.circumstances(call.stack));
    finding
        .related
        .extend(line_of(host, allocation.allocated, "allocated here").filter(|_| allocation.kind.can_leak()));
    finding
}

/// A race whose later side is the host's own access of some bytes.
pub(crate) fn host_race(
    host: &mut dyn Host,
    allocation: &Allocation,
    call: Call,
    (deed, bytes): (Deed, &Range<usize>),
    conflict: &Conflict,
    leniency: Option<Leniency>,
) -> Finding {
    let size = plural(bytes.len() as u64, "byte");
    let (does, did) = match deed {
        Deed::Read | Deed::WideRead | Deed::Scan => ("reads", format!("the host read {size} with no wait")),
        Deed::Write | Deed::Update => ("writes", format!("the host wrote {size} with no wait")),
        Deed::EarlierWrite => ("writes", "the host wrote it with no wait, between the call before and this one".into()),
        Deed::Free => ("frees", "the host freed it with no wait".into()),
    };
    let (work, class, writes) = match &conflict.earlier {
        Witness::Thread(it) => ("a kernel".to_owned(), Some(it.parts().1), it.parts().1.writes()),
        Witness::Host(call, access) => (format!("`{}`", call.name), None, *access != HostAccess::Read),
    };
    let doing = if writes { "writing" } else { "reading" };
    let mut finding = Finding::new(Kind::HostRace, format!("the host {does} memory that {work} may still be {doing}"));
    finding.locations.extend(line_of(host, call, &did));
    add_stream_side(host, &mut finding, &conflict.earlier);
    let object = Object::from(allocation);
    finding.memory = Some(object.to_string());
    finding.notes.push(format!("from byte {} of {object}", conflict.offset.max(bytes.start)));
    finding.notes.extend(host.circumstances(call.stack));
    finding
        .related
        .extend(line_of(host, allocation.allocated, "allocated here").filter(|_| allocation.kind.can_leak()));
    if leniency.is_some() {
        let note = "only a warning, since this is one load of a vector, of which the source may use just a part";
        finding.notes.push(note.into());
    }
    let what = if class.is_some() { "launch" } else { "call" };
    finding.help.push(format!(
        "between that {what} and this access, synchronize its stream, or an event that was recorded after it"
    ));
    if class.is_some_and(|class| class.scope.is_some_and(|scope| scope < Scope::System)) {
        finding.help.push("an atomic covers the host only with system scope, as in `atomicAdd_system`".into());
    } else if matches!(&conflict.earlier, Witness::Thread(it) if it.launch.program.reach == Reach::Grid) {
        let help = "if the host polls a flag, the kernel needs a `__threadfence_system()` between this access and raising the flag";
        finding.help.push(help.into());
    }
    finding
}

fn add_stream_side(host: &mut dyn Host, finding: &mut Finding, earlier: &Witness) {
    match earlier {
        Witness::Thread(witness) => {
            let ((thread, class), name) = (witness.parts(), &witness.launch.program.name);
            let who = if witness.thread.is_some() { thread.name() } else { "a thread".into() };
            finding.locations.push(thread.location().labelled(format!("{who} of `{name}` {}", accessed(class))));
            thread.add_callers(finding);
            finding.related.extend(launch_line(
                host,
                &witness.launch,
                &format!("the earlier `{name}` was launched here"),
            ));
            finding.kernel.get_or_insert_with(|| name.clone());
        }
        Witness::Host(call, access) => {
            let who = if call.is_access() { call.name.to_owned() } else { format!("`{}`", call.name) };
            finding.locations.extend(line_of(host, *call, &format!("{who} {} it", past_tense(*access))))
        }
    }
}

fn name_of(witness: &Witness) -> String {
    match witness {
        Witness::Thread(_) => "an earlier kernel".into(),
        Witness::Host(call, _) => format!("an earlier `{}`", call.name),
    }
}

fn past_tense(access: HostAccess) -> &'static str {
    match access {
        HostAccess::Read => "read",
        HostAccess::Write | HostAccess::Signal => "wrote",
        HostAccess::Allocate => "allocated",
        HostAccess::Free => "freed",
    }
}
