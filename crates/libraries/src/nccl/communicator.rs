//! Communicators: the ranks that have joined under one id, and which of their calls belong together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gpucheck_abi::Optional;

use super::collective::Exchange;
use super::{INVALID_ARGUMENT, INVALID_USAGE};
use crate::driver::{cuCtxPopCurrent_v2, cuCtxPushCurrent_v2};
use crate::handles::Handles;
use crate::{Result, misuse, unsupported};

/// How long a rank waits for the others, which may be in processes that we cannot reach.
const PATIENCE: Duration = Duration::from_secs(30);

static RANKS: Handles<Rank> = Handles::new(INVALID_ARGUMENT);
/// Those that some rank has yet to join.
static FORMING: Mutex<BTreeMap<u64, Arc<Communicator>>> = Mutex::new(BTreeMap::new());

/// `ncclUniqueId`: a mark, the process, and a number.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Id([u64; 16]);

const MARK: u64 = u64::from_le_bytes(*b"gpucheck");

impl Id {
    pub(super) fn new() -> Self {
        let mut words = [0; 16];
        words[..3].copy_from_slice(&[MARK, std::process::id().into(), next_number()]);
        Self(words)
    }
}

pub(super) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Default)]
struct Communicator {
    ranks: u32,
    state: Mutex<State>,
    has_grown: Condvar,
}

/// A sender and a receiver, or none for the collectives.
pub(super) type Channel = Option<[u32; 2]>;

#[derive(Default)]
struct State {
    /// By rank.
    devices: BTreeMap<u32, i32>,
    /// How many calls each party has made on each channel.
    calls: BTreeMap<(Channel, u32), u64>,
    /// By their place on their channel: those that some party has yet to ask for, and the ranks that have.
    open: BTreeMap<(Channel, u64), (Arc<Exchange>, Vec<u32>)>,
    aborted: BTreeSet<u32>,
}

#[derive(Clone)]
pub(super) struct Rank {
    communicator: Arc<Communicator>,
    pub(super) number: u32,
    pub(super) ranks: u32,
    context: u64,
    pub(super) device: i32,
}

impl Rank {
    pub(super) fn join(
        Id([mark, process, id, ..]): Id,
        [number, ranks]: [i32; 2],
        (context, device): (u64, i32),
    ) -> Result<Self> {
        if mark != MARK {
            return Err(misuse(
                None,
                "the id is not one from `ncclGetUniqueId`",
                "give each rank a copy of all its bytes",
            ));
        } else if process != u64::from(std::process::id()) {
            return Err(unsupported("NCCL between processes"));
        } else if !(0..ranks).contains(&number) {
            return Err(misuse(None, format!("there is no rank {number} of {ranks}"), "number the ranks from 0"));
        }
        let (number, ranks, mut forming) =
            (number as u32, ranks as u32, FORMING.lock().unwrap_or_else(PoisonError::into_inner));
        let communicator = forming.entry(id).or_insert_with(|| Arc::new(Communicator { ranks, ..Default::default() }));
        let rank = Self { communicator: Arc::clone(communicator), number, ranks, context, device };
        let mut state = rank.state();
        if rank.communicator.ranks != ranks
            || state.devices.iter().any(|(&other, &its)| other == number || its == device)
        {
            let cause = format!("rank {number} of {ranks}, on device {device}, does not fit those that have joined");
            let help = "give each rank a number and a device of its own, and all the same count; `--devices N` makes more devices";
            return Err(misuse(Some(INVALID_USAGE), cause, help));
        }
        state.devices.insert(number, device);
        if state.devices.len() == ranks as usize {
            forming.remove(&id);
        }
        rank.communicator.has_grown.notify_all();
        drop(state);
        Ok(rank)
    }

    pub(super) fn wait_for_the_others(&self) -> Result {
        let is_short = |state: &mut State| state.devices.len() < self.ranks as usize;
        let waited = self.communicator.has_grown.wait_timeout_while(self.state(), PATIENCE, is_short);
        if waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
            return Err(unsupported(
                "an NCCL communicator whose other ranks join neither in the same group nor from other threads of this process",
            ));
        }
        Ok(())
    }

    pub(super) fn handle(&self) -> u64 {
        RANKS.insert(self.clone())
    }

    pub(super) fn of(handle: u64) -> Result<Self> {
        RANKS.with(handle, |rank| rank.clone())
    }

    pub(super) fn destroy(handle: u64) -> Result {
        RANKS.remove(handle)
    }

    /// What a party's next call on a channel is part of. `new` becomes that if it is the first to ask.
    pub(super) fn next_on(&self, channel: Channel, party: u32, new: Exchange) -> Arc<Exchange> {
        let mut state = self.state();
        let place = (channel, *state.calls.entry((channel, party)).and_modify(|calls| *calls += 1).or_default());
        let (exchange, asked) = state.open.entry(place).or_insert_with(|| (Arc::new(new), Vec::new()));
        asked.push(self.number);
        let exchange = Arc::clone(exchange);
        if asked.len() == exchange.parties as usize {
            state.open.remove(&place);
        }
        exchange
    }

    /// Takes those for which only ranks that have aborted wait. Another rank would wait on, as on a GPU.
    pub(super) fn abort(&self) -> Vec<Arc<Exchange>> {
        let State { open, aborted, .. } = &mut *self.state();
        aborted.insert(self.number);
        let abandoned = open.extract_if(.., |_, (_, asked)| asked.iter().all(|rank| aborted.contains(rank)));
        abandoned.map(|(_, (exchange, _))| exchange).collect()
    }

    /// Tells it from the other ranks, and those of other communicators.
    pub(super) fn key(&self) -> (usize, u32) {
        (Arc::as_ptr(&self.communicator).addr(), self.number)
    }

    /// NCCL sets the device itself.
    pub(super) fn in_context(&self, work: impl FnOnce() -> Result) -> Result {
        cuCtxPushCurrent_v2(self.context)?;
        work().and(cuCtxPopCurrent_v2(Optional::NONE))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.communicator.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
