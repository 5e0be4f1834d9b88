//! Groups of calls, which run side by side once their group ends. NCCL User Guide, "Group Calls".

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::INVALID_USAGE;
use super::collective::Request;
use super::communicator::{Rank, next_number};
use crate::driver::*;
use crate::overlap::Parts;
use crate::{Result, enter, misuse};

/// What a thread has asked for since `ncclGroupStart`.
#[derive(Default)]
struct Group {
    depth: u32,
    joined: Vec<Rank>,
    requests: Vec<Request>,
}

thread_local!(static GROUP: RefCell<Group> = RefCell::default());

/// The requests in all the threads' groups.
static PENDING: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start() {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| gpucheck_host::within::at_exit(report_pending));
    GROUP.with_borrow_mut(|group| group.depth += 1);
}

pub(super) fn end() -> Result {
    if GROUP.with_borrow(|group| group.depth) == 0 {
        return Err(misuse(Some(INVALID_USAGE), "no group has been started", "call `ncclGroupStart` first"));
    }
    change(|group| group.depth -= 1)
}

pub(super) fn add_rank(rank: Rank) -> Result {
    change(|group| group.joined.push(rank))
}

pub(super) fn add(request: Request) -> Result {
    PENDING.fetch_add(1, Ordering::Relaxed);
    change(|group| group.requests.push(request))
}

pub(super) fn check_is_done_with(rank: &Rank) -> Result {
    let is_used = GROUP.try_with(|group| group.borrow().requests.iter().any(|it| it.rank.key() == rank.key()));
    if is_used == Ok(true) { Err(unended("the communicator has calls in a group that has not ended")) } else { Ok(()) }
}

fn report_pending(_status: i32) {
    if PENDING.load(Ordering::Relaxed) > 0 {
        let _ = enter("ncclGroupStart", &mut || Err(unended("its group never ended, so its calls never ran")));
    }
}

fn unended(cause: &str) -> crate::Error {
    misuse(Some(INVALID_USAGE), cause, "call `ncclGroupEnd` once for each `ncclGroupStart`")
}

/// A call on its own is a group of one.
fn change(add: impl FnOnce(&mut Group)) -> Result {
    let ended = GROUP.with_borrow_mut(|group| {
        add(group);
        (group.depth == 0).then(|| std::mem::take(group))
    });
    let Some(Group { joined, mut requests, .. }) = ended else { return Ok(()) };
    PENDING.fetch_sub(requests.len(), Ordering::Relaxed);
    joined.iter().try_for_each(Rank::wait_for_the_others)?;
    // After a mistake the calls still run, so that it stays one finding.
    let (are_apart, others) = (check_apart(&requests), gather_streams(&mut requests));
    let before = others.iter().try_for_each(|((_, other), (rank, lead))| order(rank, *other, *lead));
    let ran = run(&requests);
    let after = others.iter().try_for_each(|((_, other), (rank, lead))| order(rank, *lead, *other));
    are_apart.and(before).and(ran).and(after)
}

fn check_apart(requests: &[Request]) -> Result {
    let mut parts = Parts::default();
    for (index, [sent, received]) in requests.iter().map(Request::ranges).enumerate() {
        parts.add(index, sent, false);
        parts.add(index, received, true);
    }
    let Some([writer, other]) = parts.clash().map(|pair| pair.map(|index| requests[index].name())) else {
        return Ok(());
    };
    let cause = format!("`{other}` uses bytes that `{writer}` receives into, and a group's calls run side by side");
    Err(misuse(None, cause, "use separate buffers, or separate groups"))
}

/// A rank's calls all run in its first stream, and its others wait: see the guide's "CUDA Stream Semantics". This gives that
/// first for each of the others.
fn gather_streams(requests: &mut [Request]) -> BTreeMap<((usize, u32), u64), (Rank, u64)> {
    let (mut firsts, mut others) = (BTreeMap::new(), BTreeMap::new());
    for Request { rank, stream, .. } in requests {
        let first = *firsts.entry(rank.key()).or_insert(*stream);
        if *stream != first {
            others.insert((rank.key(), std::mem::replace(stream, first)), (rank.clone(), first));
        }
    }
    others
}

fn order(rank: &Rank, earlier: u64, later: u64) -> Result {
    rank.in_context(|| {
        let mut event = 0_u64;
        cuEventCreate(&mut event, 0)?;
        cuEventRecord(event, earlier).and_then(|()| cuStreamWaitEvent(later, event, 0)).and(cuEventDestroy_v2(event))
    })
}

/// Every call sends before any waits, so that they may cross.
fn run(requests: &[Request]) -> Result {
    let (caller, mut outcome) = ((thread::current().id(), next_number()), Ok(()));
    let calls = Vec::from_iter(requests.iter().map(|request| (request, request.exchange(caller))));
    for (request, exchange) in &calls {
        let send = || request.check_against(exchange, caller).and(request.send(exchange));
        outcome = outcome.and(enter(request.name(), &mut || request.rank.in_context(send)));
    }
    for (request, exchange) in &calls {
        outcome = outcome.and(enter(request.name(), &mut || request.rank.in_context(|| request.receive(exchange))));
    }
    outcome
}
