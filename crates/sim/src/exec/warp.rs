//! A warp: its registers, and where each of its lanes is.

use super::call::Calls;

use crate::check::race::WarpOrder;
use crate::diagnose::Waiting;
use crate::lanes::{Lanes, Row};
use crate::memory::LocalMemory;
use crate::program::Program;
use crate::seed::Seed;

pub(super) struct Warp {
    pub(super) rows: Vec<Row>,
    pub(super) state: WarpState,
}

/// What every block touches comes first, and so lies together.
#[repr(C)]
pub(super) struct WarpState {
    /// The lanes that it starts with, and those that have not exited.
    pub(super) all: Lanes,
    pub(super) live: Lanes,
    /// Every live lane but the running ones.
    pub(super) groups: Vec<Group>,
    /// For each row its undefined bits, and their provenance. Empty while there are none.
    pub(super) undefined: Vec<[Row; 2]>,
    /// The lanes that have arrived at the cluster's barrier and not waited, by whether that was in an odd round.
    pub(super) arrived: [Lanes; 2],
    /// The lanes whose latest try at a wait failed, and what that was for.
    pub(super) awaited: Option<(Lanes, Waiting)>,
    /// For the group that has that status.
    pub(super) midway: Midway,
    pub(super) order: WarpOrder,
    pub(super) calls: Calls,
    /// The mask that each lane waiting at a collective gave.
    pub(super) member_masks: Row,
    /// How many groups of asynchronous copies each lane has committed, how many of bulk copies, and how many of products.
    pub(super) copy_groups: [Row; 3],
    pub(super) local: LocalMemory,
}

/// How far some lanes had come in their basic block when the warp left a gang.
#[derive(Clone, Copy, Default)]
pub(super) struct Midway {
    pub(super) done: usize,
    pub(super) active: Lanes,
}

/// Lanes that are at the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Group {
    /// The basic block that they run next, or at whose end they wait.
    pub(super) at: u32,
    pub(super) lanes: Lanes,
    pub(super) status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Status {
    Ready,
    /// Ready again at the warp's next turn.
    Yielded,
    /// It has left a gang within its basic block. It runs first in the warp's turn, and no other lanes can join it there.
    Midway,
    AtBarrier(u8),
    AtCollective,
}

impl WarpState {
    pub(super) fn new(first_thread: u32, threads: u32, seed: Seed) -> Self {
        let mut order = WarpOrder::default();
        order.first_thread = first_thread;
        let (all, local) = (Lanes::from_fn(|lane| first_thread + (lane as u32) < threads), LocalMemory::new(seed));
        let (live, groups, member_masks, calls, undefined, copy_groups) = Default::default();
        let (arrived, awaited, midway) = Default::default();
        Self { arrived, awaited, midway, all, live, groups, member_masks, calls, local, order, undefined, copy_groups }
    }

    /// Gets it ready for the next block.
    #[inline(always)]
    pub(super) fn restart(&mut self, entry: u32, program: &Program) {
        self.live = self.all;
        self.groups.clear();
        self.groups.push(Group { at: entry, lanes: self.all, status: Status::Ready });
        if program.functions.len() > 1 || !program.local_names.is_empty() {
            self.calls.clear();
            self.local.restart();
        }
        self.order.restart();
        self.undefined.clear();
        (self.arrived, self.awaited) = Default::default();
    }

    pub(super) fn note_wait(&mut self, tried: Lanes, failed: Lanes, what: Waiting) {
        let others = self.awaited.map(|(lanes, old)| (lanes - tried, old));
        self.awaited = match others.filter(|&(_, old)| old == what) {
            _ if !failed.any() => others,
            same => Some((same.map_or(failed, |(lanes, _)| lanes | failed), what)),
        };
    }

    #[inline(always)]
    pub(super) fn is_tracked(&self) -> bool {
        !self.undefined.is_empty()
    }

    #[inline(always)]
    pub(super) fn park(&mut self, at: u32, lanes: Lanes, status: Status) {
        match self.groups.iter_mut().find(|group| group.at == at && group.status == status) {
            Some(group) => group.lanes |= lanes,
            None if lanes.any() => self.groups.push(Group { at, lanes, status }),
            None => {}
        }
    }

    /// Makes the lanes that have yielded ready.
    #[inline(always)]
    pub(super) fn wake(&mut self) {
        if self.groups.iter().any(|group| group.status == Status::Yielded) {
            self.release(Status::Yielded, Lanes::ALL, |group| group.at);
        }
    }

    /// Takes out the ready lanes that are farthest behind, which is what makes lanes reconverge.
    #[inline(always)]
    pub(super) fn take_next(&mut self) -> Option<Group> {
        if let [Group { at, lanes, status }] = self.groups[..] {
            return (status == Status::Ready).then(|| {
                self.groups.clear();
                Group { at, lanes, status }
            });
        }
        let (mut index, mut least) = (0, u32::MAX);
        for (position, group) in self.groups.iter().enumerate() {
            if group.status == Status::Ready && group.at < least {
                (index, least) = (position, group.at);
            }
        }
        if least == u32::MAX {
            return None;
        }
        Some(self.groups.swap_remove(index))
    }

    #[inline(always)]
    pub(super) fn take_midway(&mut self) -> Option<Group> {
        Some(self.groups.swap_remove(self.groups.iter().position(|group| group.status == Status::Midway)?))
    }

    /// Takes out the only other lanes, if they are ready here.
    #[inline(always)]
    pub(super) fn take_last_at(&mut self, at: u32) -> Option<Lanes> {
        let [only] = &self.groups[..] else { return None };
        let lanes = (only.at == at && only.status == Status::Ready).then_some(only.lanes)?;
        self.groups.clear();
        Some(lanes)
    }

    /// Where the next ready lanes are, or beyond every basic block.
    #[inline(always)]
    pub(super) fn next_ready(&self) -> u32 {
        self.groups
            .iter()
            .filter(|group| group.status == Status::Ready)
            .fold(u32::MAX, |least, group| least.min(group.at))
    }

    /// Takes `lanes` out of the groups with this status, and makes them ready where `resume` says.
    #[inline]
    pub(super) fn release(&mut self, status: Status, lanes: Lanes, mut resume: impl FnMut(Group) -> u32) {
        if let [only] = &mut self.groups[..]
            && (only.status, only.lanes - lanes) == (status, Lanes::NONE)
        {
            (only.at, only.status) = (resume(*only), Status::Ready);
        }
        while let Some(index) =
            self.groups.iter().position(|group| group.status == status && (group.lanes & lanes).any())
        {
            let group = self.groups.swap_remove(index);
            self.park(group.at, group.lanes - lanes, status);
            let group = Group { lanes: group.lanes & lanes, ..group };
            self.park(resume(group), group.lanes, Status::Ready);
        }
    }

    pub(super) fn lanes_with(&self, status: Status) -> Lanes {
        self.groups.iter().filter(|group| group.status == status).fold(Lanes::NONE, |lanes, group| lanes | group.lanes)
    }

    /// The place itself, or if that is in a library function that was not inlined, the user's call that led there.
    pub(super) fn user_place(&self, program: &Program, place: u32, lane: usize) -> u32 {
        let callers = self.calls.of(lane).rev().map(|frame| program.end_of(frame.call).place);
        std::iter::once(place).chain(callers).find(|&place| program.places[place as usize].is_users).unwrap_or(place)
    }

    /// The place of the outermost call in the user's own source that the lane has not returned from.
    pub(super) fn first_user_call(&self, program: &Program, lane: usize) -> Option<u32> {
        let mut callers = self.calls.of(lane).map(|frame| program.end_of(frame.call).place);
        callers.find(|&place| program.places[place as usize].is_users)
    }

    pub(super) fn can_run(&self) -> bool {
        self.groups.iter().any(|group| matches!(group.status, Status::Ready | Status::Yielded | Status::Midway))
    }
}
