//! All that an instruction can reach while one warp takes its turn.

use gpucheck_ptx::Space;
use gpucheck_report::Kind;

use super::block::BlockState;
use super::cluster::ClusterState;
use super::grid::LaunchState;
use super::report::Scene;
use super::resolve::Target;
use super::warp::WarpState;
use crate::address::{self, Region};
use crate::check::Findings;
use crate::check::race::{Order, Timeline};
use crate::class::Reach;
use crate::diagnose::{self, Waiting};
use crate::isa::{Handler, Registers};
use crate::lanes::{Lanes, Row, Warps};
use crate::memory::{Memory, Store};
use crate::program::{Op, Program, RowId};
use crate::{MemoryKind, StickyError};

/// The registers come first: see [`Self::call`].
#[repr(C)]
pub(super) struct Machine<'a> {
    pub(super) registers: Registers<'a>,
    /// The lanes that are running together.
    pub(super) group: Lanes,
    /// Those of them that the instruction's guard lets through.
    pub(super) active: Lanes,
    /// The plain loop must stop after this instruction: the launch or the turn has ended, or the warp needs tracking.
    pub(super) must_pause: bool,
    /// Lanes whose invalid access only follows from a finding that was just reported.
    pub(super) excused: Lanes,
    /// A digest of what was polled since the last backward branch. Zero if nothing was.
    pub(super) polled: u64,
    /// The instructions run in this turn.
    pub(super) steps: u64,
    pub(super) warp: &'a mut WarpState,
    pub(super) block: &'a mut BlockState,
    pub(super) cluster: &'a mut ClusterState,
    pub(super) launch: &'a mut LaunchState,
    pub(super) program: &'a Program,
    pub(super) memory: &'a mut Memory,
    pub(super) timeline: &'a mut Timeline,
    pub(super) findings: &'a mut Findings,
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn row(&self, row: RowId) -> &Row {
        &self.registers.rows[usize::from(row)]
    }

    #[inline(always)]
    pub(super) fn call(&mut self, handler: Handler, op: &Op) {
        // SAFETY: every handler is made for a machine or for its registers, which it starts with.
        unsafe { handler.call(self, op, Warps::only(0)) }
    }

    /// Writes the active lanes.
    #[inline(always)]
    pub(super) fn write(&mut self, row: RowId, values: &Row) {
        self.registers.write(row, values);
    }

    #[inline(always)]
    pub(super) fn write_lanes(&mut self, row: RowId, values: &Row, lanes: Lanes) {
        if lanes == self.active {
            self.write(row, values)
        } else {
            self.registers.rows[usize::from(row)].blend(values, &lanes.to_row())
        }
    }

    /// An invalid read gives zero.
    #[cold]
    pub(super) fn clear(&mut self, rows: &[RowId], lanes: Lanes) {
        rows.iter().for_each(|&row| self.write_lanes(row, &Row::ZERO, lanes));
    }

    #[inline(always)]
    pub(super) fn activate(&mut self, lanes: Lanes) {
        self.active = lanes;
        self.registers.active = if lanes == Lanes::ALL { Row::splat(u32::MAX) } else { lanes.to_row() };
        self.registers.is_whole = lanes == self.warp.live;
    }

    /// The 64-bit value in the first two rows.
    #[inline(always)]
    pub(super) fn wide(&self, rows: &[RowId], lane: usize) -> u64 {
        u64::from(self.row(rows[0])[lane]) | u64::from(self.row(rows[1])[lane]) << 32
    }

    /// Writes as much of the value as there are rows for.
    pub(super) fn set_wide(&mut self, rows: &[RowId], lane: usize, value: u64) {
        for (&row, half) in rows.iter().zip([value as u32, (value >> 32) as u32]) {
            self.registers.rows[usize::from(row)][lane] = half;
        }
    }

    /// Notes that the lanes have read something that another thread could change. A loop that reads the same twice is
    /// waiting, and yields.
    #[inline(always)]
    pub(super) fn note_poll(&mut self, digest: u64) {
        self.polled = (self.polled.rotate_left(7) ^ digest).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    }

    /// After a strong write that other blocks may be waiting for, the policy may let them run before this block goes on.
    /// Otherwise a short block would always finish first, and no other would see what it publishes on the way.
    pub(super) fn offer_turn(&mut self, target: Target) {
        const MOST_CHANCES: u64 = 512;
        let launch = &mut *self.launch;
        if self.program.reach == Reach::Grid && matches!(target, Target::Allocation(_)) && launch.chances < MOST_CHANCES
        {
            launch.chances += 1;
            if launch.policy.preempts(launch.chances) {
                // Threads that are held back like this must not be taken for deadlocked.
                launch.changes += 1;
                (self.block.is_preempted, self.must_pause) = (true, true);
            }
        }
    }

    /// The memory that an access has resolved to, with racecheck's view of it.
    #[inline(always)]
    pub(super) fn open(&mut self, target: Target) -> (&mut Store, Order<'_>, &mut [Row]) {
        let (store, allocation) = match target {
            Target::Allocation(id) => self.memory.open(id),
            Target::Shared(index) => (&mut self.cluster.shared[index], None),
            Target::Local => (&mut self.warp.local.store, None),
        };
        let is_shared = matches!(target, Target::Shared(_));
        (
            store,
            Order { timeline: self.timeline, block: &self.block.order, warp: &self.warp.order, is_shared, allocation },
            self.registers.rows,
        )
    }

    /// The same view alone, for what does not ask which buffer it is.
    pub(super) fn order(&self, target: Target) -> Order<'_> {
        let is_shared = matches!(target, Target::Shared(_));
        Order { timeline: self.timeline, block: &self.block.order, warp: &self.warp.order, is_shared, allocation: None }
    }

    /// Whether anything has been released that a store could overwrite.
    #[inline(always)]
    pub(super) fn has_flags(&self) -> bool {
        !(self.launch.order.flags.is_empty() && self.cluster.flags.is_empty())
    }

    pub(super) fn is_in_space(&self, address: u64, space: Space, peers_count: bool) -> bool {
        let kind = self.memory.nearest(address).map(|id| self.memory[id].kind);
        match (address::region(address), space) {
            (Region::Shared, _) => {
                space == Space::Shared && (peers_count || self.scene().rank_at(address as u32).is_none())
            }
            (Region::Local, _) => space == Space::Local,
            (_, Space::Const) => kind == Some(MemoryKind::Constant),
            (_, Space::Param) => kind == Some(MemoryKind::Arguments),
            (_, Space::Global) => kind != Some(MemoryKind::Constant),
            _ => false,
        }
    }

    pub(super) fn scene(&self) -> Scene<'_> {
        Scene { memory: self.memory, launch: self.launch, cluster: self.cluster, block: self.block, warp: self.warp }
    }

    /// For a step that the active lanes repeat while it writes true.
    pub(super) fn keep_waiting(&mut self, row: RowId, lanes: Lanes, what: Waiting) {
        self.write(row, &lanes.to_row());
        self.warp.note_wait(self.active, lanes, what);
        if lanes.any() {
            self.note_poll(0);
        }
    }

    pub(super) fn user_place(&self, place: u32, lane: usize) -> u32 {
        self.warp.user_place(self.program, place, lane)
    }

    /// Ends the launch. Whatever is left of the instruction does nothing.
    #[cold]
    pub(super) fn halt(&mut self, error: StickyError) {
        self.launch.error.get_or_insert(error);
        self.must_pause = true;
        self.activate(Lanes::NONE);
    }

    /// For what a helper must leave to the launch's own thread. See `cores`.
    pub(super) fn ends_trial(&mut self) -> bool {
        if self.launch.is_helper {
            self.halt(StickyError::Unsupported);
        }
        self.launch.is_helper
    }

    #[cold]
    pub(super) fn give_up(&mut self, what: &str, place: u32) {
        self.findings.unsupported(self.program.unsupported(what, place), None);
        self.halt(StickyError::Unsupported);
    }

    #[cold]
    pub(super) fn overflow_stack(&mut self, lane: usize, place: u32, limit: Option<u64>) {
        self.report(Kind::OutOfBounds, Lanes::only(lane), place, |host, thread, _| {
            diagnose::stack_overflow(host, thread, limit)
        });
        self.halt(StickyError::IllegalAddress);
    }
}
