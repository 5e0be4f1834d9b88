//! The words of every finding, and nothing else. The checkers decide whether there is one, and `check::severity` how grave.
//!
//! A finding says what happened in the user's terms, shows each side, and gives a next step. It names buffers and
//! offsets and never a host address, so that it is the same on every run.

mod arguments;
mod cluster;
mod init;
mod launch;
mod leak;
mod memory;
mod nan;
mod object;
mod operand;
mod pool;
mod race;
mod rule;
mod sync;
mod tensor;
mod tensor_core;
mod texture;
mod warpgroup;

use gpucheck_report::{Finding, Kind, Location, Way, plural};

pub(crate) use self::arguments::{Given, bad_arguments, shared_write};
pub(crate) use self::cluster::{Absence, absent_owner, bad_rank, remote_mbarrier, second_arrival, unfinished_copy};
pub(crate) use self::init::{Download, UnwrittenLoad, Use, undefined_use, uninit_copy, unwritten_load};
pub(crate) use self::launch::{
    Refusal, absent_ranks, describe_error, endless_family, endless_wait, refused_launch, unset_value,
};
pub(crate) use self::leak::leaks;
pub(crate) use self::memory::{
    BadAccess, bad_access, bad_jump, bad_transfer, heap_transfer, invalid_device_free, invalid_free,
    invalidated_mbarrier, local_atomic, not_a_multiple, overlapping_copy, read_only_transfer, stack_overflow,
    stopped_early,
};
pub(crate) use self::nan::made_nan;
pub(crate) use self::object::Object;
pub(crate) use self::operand::{bad_operand, misaligned_operand, overlapping_operands, unwritten_operand};
pub(crate) use self::pool::{STALE_PIECE, bad_release, piece_outside, piece_taken, release_outside, unmarked_pool};
pub(crate) use self::race::{host_race, host_stream_race, race};
pub(crate) use self::rule::broken_rule;
pub(crate) use self::sync::{
    AbsentLane, Progress, WAITS_FOR_HOST, Waiter, Waiting, absent_lane, divergent_barrier, exit_before_barrier,
    failed_assertion, never_ends, not_in_mask, partial_warp, trap, uneven_count,
};
pub(crate) use self::tensor::{TensorFault, bad_tensor_copy, explain_box, stage};
pub(crate) use self::tensor_core::{TensorCoreFault, tensor_core_fault};
pub(crate) use self::texture::{TextureFault, texture_fault};
pub(crate) use self::warpgroup::{DESCRIPTOR_HELP, WarpgroupFault, register_in_flight, warpgroup_fault};
use crate::check::race::{Descent, LaunchRecord, index_in};
use crate::class::{Class, Effect};
use crate::{Call, Host};

/// A thread at an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Thread<'a> {
    pub(crate) launch: &'a LaunchRecord,
    pub(crate) block: u64,
    pub(crate) thread: u32,
    pub(crate) place: u32,
    /// The place of the kernel's own call, if the thread is in a function that was not inlined.
    pub(crate) call: Option<u32>,
}

impl<'a> Thread<'a> {
    /// An agent that works for a block is told as that block.
    pub(crate) fn new(launch: &'a LaunchRecord, block: u64, thread: u32, place: u32) -> Self {
        Self { launch, block: block % launch.blocks(), thread, place, call: None }
    }

    fn name(self) -> String {
        format!("thread {}", triple(self.thread.into(), self.launch.block))
    }

    fn block_name(self) -> String {
        format!("block {}", triple(self.block, self.launch.grid))
    }

    fn location(self) -> Location {
        self.launch.program.places[self.place as usize].location()
    }

    /// The lines that led to its own, the innermost first.
    fn callers(self) -> impl Iterator<Item = (Location, &'static str)> {
        let places = &self.launch.program.places;
        let (own, call) = (&places[self.place as usize], self.call.map(|call| &places[call as usize]));
        let inlined = own.caller.and_then(|line| own.text.source_location(line));
        let called = call.and_then(|call| call.text.source_location(call.caller.or(call.source)?));
        inlined.map(|at| (at, "inlined here")).into_iter().chain(called.map(|at| (at, "called here")))
    }

    /// One for each line that led here.
    fn ways(self, access: &str) -> Vec<Way> {
        self.callers().map(|(at, _)| Way { access: access.into(), caller: Some(at), ..Way::default() }).collect()
    }

    /// Tells how it came to its line. Both sides of a race or a wait do, since the seed decides which is met first.
    fn add_callers(self, finding: &mut Finding) {
        let callers = self.callers().map(|(at, label)| at.labelled(label));
        let new: Vec<_> = callers.filter(|at| !finding.related.contains(at)).collect();
        finding.related.extend(new);
        // Where the threads of a kernel that never ends are stopped is chance.
        if !matches!(finding.kind, Kind::Deadlock | Kind::Timeout) {
            finding.add_ways(self.ways("use"));
        }
    }

    /// Its line, labelled with what it did.
    fn did(self, what: impl std::fmt::Display) -> Location {
        self.location().labelled(format!("{} {what}", self.name()))
    }

    /// A finding on this thread's line.
    fn finding(
        self,
        host: &mut dyn Host,
        kind: Kind,
        message: impl Into<String>,
        did: impl std::fmt::Display,
    ) -> Finding {
        let mut finding = Finding::new(kind, message);
        let (place, [gx, gy, gz], [bx, by, bz]) =
            (&self.launch.program.places[self.place as usize], self.launch.grid, self.launch.block);
        finding.kernel = Some(self.launch.program.name.clone());
        finding.locations.push(self.did(did));
        self.add_callers(&mut finding);
        finding.related.extend(launch_line(host, self.launch, "launched here"));
        let name = brief(&self.launch.program.name);
        finding.notes.push(format!(
            "in {} of `{name}`, launched with grid ({gx},{gy},{gz}) and block ({bx},{by},{bz})",
            self.block_name()
        ));
        if let ([x, y, z], Some(note)) = (self.launch.cluster, finding.notes.last_mut())
            && [x, y, z] != [1; 3]
        {
            *note += &format!(", in clusters of ({x},{y},{z})");
        }
        finding.notes.extend(host.circumstances(self.launch.operation.call.stack));
        if place.source.is_none() {
            finding.notes.push(
                "this PTX has no line information: compile the kernel with `-lineinfo` to see its source here".into(),
            );
        }
        finding
    }
}

/// A library's template arguments can run to thousands of characters.
fn brief(name: &str) -> String {
    name.split_once('<').filter(|_| name.len() > 200).map_or(name.to_owned(), |(start, _)| format!("{start}<…>"))
}

fn triple(linear: u64, shape: [u32; 3]) -> String {
    let [x, y, z] = index_in(linear, shape);
    format!("({x},{y},{z})")
}

pub(crate) fn line_of(host: &mut dyn Host, call: Call, label: &str) -> Option<Location> {
    Some(host.locate(call.stack)?.labelled(label))
}

fn launch_line(host: &mut dyn Host, launch: &LaunchRecord, label: &str) -> Option<Location> {
    match &launch.descent {
        Descent::Child(parent, place) => Some(parent.places[*place as usize].location().labelled(label)),
        _ => line_of(host, launch.operation.call, label),
    }
}

/// Such as "wrote 4 bytes".
fn accessed(class: Class) -> String {
    let verb = match class.effect {
        Effect::Read => "read",
        Effect::Write => "wrote",
        Effect::Update => "atomically updated",
    };
    format!("{verb} {}", plural(class.size.into(), "byte"))
}
