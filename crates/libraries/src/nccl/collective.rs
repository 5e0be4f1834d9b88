//! Collectives, and sends with their receives. NCCL User Guide, "Collective Operations" and "Point-to-point communication".
//!
//! In its own stream each rank reads what it sends, waits for the others, and writes what it receives. The host never waits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use gpucheck_abi::Optional;

use super::INVALID_USAGE;
use super::communicator::{Rank, next_number};
use super::reduce::Type;
use crate::driver::*;
use crate::{Result, enter, misuse};

/// With its operation, its root or its peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    AllReduce(u32),
    ReduceScatter(u32),
    Reduce { op: u32, root: u32 },
    AllGather,
    AlltoAll,
    Broadcast(u32),
    Gather(u32),
    Scatter(u32),
    Send(u32),
    Recv(u32),
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::AllReduce(_) => "ncclAllReduce",
            Self::ReduceScatter(_) => "ncclReduceScatter",
            Self::Reduce { .. } => "ncclReduce",
            Self::AllGather => "ncclAllGather",
            Self::AlltoAll => "ncclAlltoAll",
            Self::Broadcast(_) => "ncclBroadcast",
            Self::Gather(_) => "ncclGather",
            Self::Scatter(_) => "ncclScatter",
            Self::Send(_) => "ncclSend",
            Self::Recv(_) => "ncclRecv",
        }
    }

    fn operation(self) -> Option<u32> {
        let (Self::AllReduce(op) | Self::ReduceScatter(op) | Self::Reduce { op, .. }) = self else { return None };
        Some(op)
    }

    fn other(self) -> Option<u32> {
        match self {
            Self::Reduce { root, .. } | Self::Broadcast(root) | Self::Gather(root) | Self::Scatter(root) => Some(root),
            Self::Send(peer) | Self::Recv(peer) => Some(peer),
            _ => None,
        }
    }

    /// How many times `count` elements a rank sends, and receives.
    fn parts(self, rank: &Rank) -> [usize; 2] {
        let (all, as_root) = (rank.ranks as usize, usize::from(self.other() == Some(rank.number)));
        match self {
            Self::AllReduce(_) => [1, 1],
            Self::ReduceScatter(_) => [all, 1],
            Self::Reduce { .. } => [1, as_root],
            Self::AllGather => [1, all],
            Self::AlltoAll => [all, all],
            Self::Broadcast(_) => [as_root, 1],
            Self::Gather(_) => [1, as_root * all],
            Self::Scatter(_) => [as_root * all, 1],
            Self::Send(_) => [1, 0],
            Self::Recv(_) => [0, 1],
        }
    }
}

/// What the ranks must agree on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Terms {
    kind: Kind,
    count: usize,
    element: Type,
}

impl Terms {
    fn fits(self, other: Self) -> bool {
        match self.kind {
            Kind::Send(_) | Kind::Recv(_) => self.bytes() == other.bytes(),
            _ => self == other,
        }
    }

    fn bytes(self) -> usize {
        self.count.saturating_mul(self.element.bytes())
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` of {} {}", self.kind.name(), self.count, self.element)?;
        self.kind.operation().map_or(Ok(()), |op| write!(f, ", operation {op}"))?;
        self.kind.other().map_or(Ok(()), |rank| write!(f, ", with rank {rank}"))
    }
}

/// One rank's call.
pub(super) struct Request {
    terms: Terms,
    /// To send from, and to receive into.
    buffers: [u64; 2],
    rank: Rank,
    stream: u64,
}

/// The calls of all the ranks that belong together.
pub(super) struct Exchange {
    meeting: u64,
    pub(super) parties: u32,
    /// The first to ask: its terms, its rank, and its thread with the number of its group.
    first: (Terms, u32, (ThreadId, u64)),
    /// By rank.
    sent: Mutex<BTreeMap<u32, Vec<u8>>>,
}

impl Exchange {
    fn sent(&self) -> MutexGuard<'_, BTreeMap<u32, Vec<u8>>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Every call of a group sends before any waits, so that they may cross. After a mistake they still do, so that it stays one finding.
pub(super) fn submit(requests: Vec<Request>) -> Result {
    let (caller, mut outcome) = ((thread::current().id(), next_number()), Ok(()));
    let exchanges: Vec<_> = requests.iter().map(|request| request.exchange(caller)).collect();
    for is_leaving in [false, true] {
        for (request, exchange) in requests.iter().zip(&exchanges) {
            outcome = outcome.and(enter(request.terms.kind.name(), &mut || {
                let agreed = if is_leaving { Ok(()) } else { request.check_against(exchange, caller) };
                cuCtxPushCurrent_v2(request.rank.context)?;
                let done = if is_leaving { request.receive(exchange) } else { request.send(exchange) };
                cuCtxPopCurrent_v2(Optional::NONE).and(done).and(agreed)
            }));
        }
    }
    outcome
}

impl Request {
    pub(super) fn new(
        kind: Kind,
        buffers: [u64; 2],
        (count, element): (usize, u32),
        rank: Rank,
        stream: u64,
    ) -> Result<Self> {
        let terms = Terms { kind, count, element: Type::of(element, kind.operation())? };
        if let Some(other) = kind.other().filter(|&other| other >= rank.ranks) {
            return Err(misuse(
                None,
                format!("there is no rank {} of {}", other as i32, rank.ranks),
                "pass a rank's number",
            ));
        }
        let [sent, received] = kind.parts(&rank).map(|parts| parts.saturating_mul(terms.bytes()) as u64);
        let ([from, to], own) = (buffers, u64::from(rank.number).saturating_mul(terms.bytes() as u64));
        // In place, the smaller buffer is the rank's own part of the larger.
        let is_in_place = from.wrapping_add(if sent > received { own } else { 0 })
            == to.wrapping_add(if received > sent { own } else { 0 });
        if sent > 0
            && received > 0
            && from < to.saturating_add(received)
            && to < from.saturating_add(sent)
            && !is_in_place
        {
            let help = "use two buffers; in place, they are the same, or the smaller is this rank's part of the larger";
            return Err(misuse(None, "`sendbuff` and `recvbuff` overlap, which races on a GPU", help));
        }
        Ok(Self { terms, buffers, rank, stream })
    }

    fn exchange(&self, caller: (ThreadId, u64)) -> Arc<Exchange> {
        let own = self.rank.number;
        let (channel, party, parties) = match self.terms.kind {
            Kind::Send(peer) => (Some([own, peer]), 0, 2),
            Kind::Recv(peer) => (Some([peer, own]), 1, 2),
            _ => (None, own, self.rank.ranks),
        };
        let new =
            Exchange { meeting: next_number(), parties, first: (self.terms, own, caller), sent: Mutex::default() };
        self.rank.next_on(channel, party, new)
    }

    fn check_against(&self, exchange: &Exchange, (thread, group): (ThreadId, u64)) -> Result {
        let ((terms, rank, (first_thread, first_group)), own) = (exchange.first, self.rank.number);
        if !terms.fits(self.terms) {
            let cause = format!("rank {own} calls {}, where rank {rank} called {terms}", self.terms);
            Err(misuse(Some(INVALID_USAGE), cause, "make the same calls on every rank, in the same order"))
        } else if thread == first_thread && group != first_group {
            let cause =
                format!("one thread calls for ranks {rank} and {own} outside one group, which can hang on a GPU");
            Err(misuse(Some(INVALID_USAGE), cause, "put the calls between `ncclGroupStart` and `ncclGroupEnd`"))
        } else {
            Ok(())
        }
    }

    fn meet(&self, exchange: &Exchange, is_leaving: bool, has_data: bool) -> Result {
        match exchange.parties {
            1 => Ok(()),
            parties => status(gpucheck_layer_meet(self.stream, exchange.meeting, parties, is_leaving, has_data)),
        }
    }

    fn send(&self, exchange: &Arc<Exchange>) -> Result {
        let (Terms { kind, count, element }, own, shared) = (self.terms, self.rank.number, Arc::clone(exchange));
        let count = count.saturating_mul(kind.parts(&self.rank)[0]);
        if count > 0 {
            compute(self.stream, &[row("sendbuff", self.buffers[0], element.bytes(), count, false)], move |buffers| {
                buffers[0].was_read = true;
                shared.sent().insert(own, bytes(&mut buffers[0]).to_vec());
            })?;
        }
        self.meet(exchange, false, count > 0)
    }

    fn receive(&self, exchange: &Arc<Exchange>) -> Result {
        let (terms @ Terms { kind, element, .. }, own, shared) = (self.terms, self.rank.number, Arc::clone(exchange));
        let count = terms.count.saturating_mul(kind.parts(&self.rank)[1]);
        self.meet(exchange, true, count > 0)?;
        if count == 0 {
            return Ok(());
        }
        compute(self.stream, &[row("recvbuff", self.buffers[1], element.bytes(), count, true)], move |buffers| {
            let is_split = matches!(kind, Kind::ReduceScatter(_) | Kind::AlltoAll | Kind::Scatter(_));
            let (start, sent) = (if is_split { own as usize * terms.bytes() } else { 0 }, shared.sent());
            // After a finding some may be missing.
            let parts: Vec<&[u8]> = sent.values().filter_map(|all| all.get(start..start + terms.bytes())).collect();
            let out = bytes(&mut buffers[0]);
            match kind.operation() {
                Some(op) => element.reduce(op, &parts, out),
                None => out.chunks_mut(terms.bytes()).zip(parts).for_each(|(out, part)| out.copy_from_slice(part)),
            }
        })
    }
}
