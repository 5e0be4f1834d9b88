//! racecheck: happens-before over shared and global memory.
//!
//! Two accesses race when they overlap, one of them writes, nothing orders them, and they are not both strong on the
//! same bytes with scopes that cover each other (PTX ISA, "Memory Consistency Model: Data-races"). Order comes from
//! program order, barriers, `__syncwarp`, release and acquire patterns, and streams. Shuffles and lockstep give none.
//!
//! - `timeline` numbers every stretch of execution, so that one 32-bit time tells the launch and the block.
//! - `order` says whether an earlier access is ordered before the running thread; `knowledge` is its clock, `trie` what that comes to,
//!   and `fences` what it has ready to hand on.
//! - `shadow` is the front door for one buffer. While all accesses are compatible it only notes them in a `log`, and
//!   once they may conflict it keeps exact `cells`, stored in `lines`. Copies, and the reads of a large buffer that a launch does not
//!   write, leave only a `footprint`. `outside` is the door for copies and for the host.
//! - `exchange` passes what a flag releases from one launch to another, and to the host.
//! - `flight` tells where asynchronous copies may be at work, `stale` finds reads that go around a write, and `signal`
//!   volatile data that is handed over with no fence.
//!
//! It misses what the run did not do: a race on a path that was not taken, or one that a lock happened to order in this
//! schedule.

mod access;
mod cells;
mod clock;
mod exchange;
mod fences;
mod flight;
mod footprint;
mod knowledge;
mod latest;
mod lines;
mod log;
mod order;
mod outside;
mod record;
mod screen;
mod shadow;
mod signal;
mod spread;
mod stale;
mod timeline;
mod trie;

use crate::class::Class;
pub(crate) use access::{Offsets, WarpAccess};
pub(crate) use clock::{Stamp, StreamClock};
use exchange::Exchange;
pub(crate) use footprint::HostAccess;
pub(crate) use knowledge::Knowledge;
pub(crate) use order::{BlockOrder, Flags, HostStore, LaunchOrder, Order, Relay, WarpOrder};
pub(crate) use outside::Past;
pub(crate) use record::MAX_SITES;
pub(crate) use shadow::{Conflict, Flaw, Shadow};
pub(crate) use signal::{Sightings, Signals};
pub(crate) use spread::Spread;
pub(crate) use timeline::{Descent, LaunchRecord, Operation, ThreadWitness, Timeline, Witness, index_in};
