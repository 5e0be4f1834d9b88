//! Collectives, and sends with their receives. NCCL User Guide, "Collective Operations" and "Point-to-point communication".
//!
//! In its own stream each rank reads what it sends, waits for the others, and writes what it receives. The host never waits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use super::INVALID_USAGE;
use super::communicator::{Rank, next_number};
use super::reduce::{OPERATIONS, Type};
use crate::driver::*;
use crate::{Result, misuse};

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
            Kind::Send(_) | Kind::Recv(_) => (self.count, self.element) == (other.count, other.element),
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
        self.kind.operation().map_or(Ok(()), |op| write!(f, " by `{}`", OPERATIONS[op as usize]))?;
        self.kind.other().map_or(Ok(()), |rank| write!(f, ", with rank {rank}"))
    }
}

/// One rank's call.
pub(super) struct Request {
    terms: Terms,
    /// To send from, and to receive into.
    buffers: [u64; 2],
    pub(super) rank: Rank,
    pub(super) stream: u64,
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
    /// Arrives for every party, so that none waits any longer.
    pub(super) fn give_up(&self) -> Result {
        const NON_BLOCKING: u32 = 1;
        let mut stream = 0_u64;
        cuStreamCreate(&mut stream, NON_BLOCKING)?;
        let arrive = |_| status(gpucheck_layer_meet(stream, self.meeting, self.parties, false, false));
        (1..self.parties).try_for_each(arrive).and(cuStreamDestroy_v2(stream))
    }

    fn sent(&self) -> MutexGuard<'_, BTreeMap<u32, Vec<u8>>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        let request = Self { terms, buffers, rank, stream };
        request.check_buffers().and_then(|()| request.rank.in_context(|| request.check_stream()))?;
        Ok(request)
    }

    pub(super) fn name(&self) -> &'static str {
        self.terms.kind.name()
    }

    /// What it sends, and what it receives into.
    pub(super) fn ranges(&self) -> [Range<u64>; 2] {
        let bytes = self.terms.kind.parts(&self.rank).map(|parts| parts.saturating_mul(self.terms.bytes()) as u64);
        [0, 1].map(|side| self.buffers[side]..self.buffers[side].saturating_add(bytes[side]))
    }

    fn check_buffers(&self) -> Result {
        let mut ranges = self.ranges();
        ranges.sort_by_key(|range| range.end - range.start);
        let ([small, large], own) = (ranges, u64::from(self.rank.number).saturating_mul(self.terms.bytes() as u64));
        let is_in_place = small == large || (small.start == large.start.wrapping_add(own) && small.end <= large.end);
        if small.is_empty() || small.end <= large.start || large.end <= small.start || is_in_place {
            return Ok(());
        }
        let help = "use two buffers; in place, they are the same, or the smaller is this rank's part of the larger";
        Err(misuse(None, "`sendbuff` and `recvbuff` overlap, which races on a GPU", help))
    }

    fn check_stream(&self) -> Result {
        let (mut device, Rank { number, device: own, .. }) = (0_u32, &self.rank);
        cuStreamGetDevice(self.stream, &mut device)?;
        if device as i32 == *own {
            return Ok(());
        }
        let cause = format!("the stream is on device {device}, and rank {number} on device {own}");
        Err(misuse(None, cause, "create each rank's stream and buffers with its own device current"))
    }

    pub(super) fn exchange(&self, caller: (ThreadId, u64)) -> Arc<Exchange> {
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

    pub(super) fn check_against(&self, exchange: &Exchange, (thread, group): (ThreadId, u64)) -> Result {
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

    pub(super) fn send(&self, exchange: &Arc<Exchange>) -> Result {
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

    pub(super) fn receive(&self, exchange: &Arc<Exchange>) -> Result {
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
