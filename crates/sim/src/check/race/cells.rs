//! The exact shadow: for each cell of a buffer, the accesses that a later one could still race with.
//!
//! A cell is as wide as the narrowest access so far, so neighbouring bytes never share one. It holds the last weak
//! write and two other accesses: reads, and strong writes, which like reads do not order each other. Two are nearly
//! always enough, since nobody can be ordered after both of two threads that are farther apart than the kernel's
//! synchronisation reaches. Where they are not, the cell points to a crowd that keeps them all.

use std::ops::Range;

use super::Timeline;
use super::lines::{self, LINE, Lines};
use super::record::Record;
use super::timeline::Entry;
use crate::class::{Class, Reach, Scope};
use crate::lanes::Lanes;

#[derive(Default)]
pub(super) struct Cells {
    pub(super) length: usize,
    /// A cell is `1 << shift` bytes.
    pub(super) shift: u32,
    pub(super) lines: Lines,
    crowds: Vec<Vec<Group>>,
    unused_crowds: Vec<u32>,
}

/// The accesses of one class in a crowd.
#[derive(Clone)]
struct Group {
    class: Class,
    /// Lane 0's record, and the lanes that made it.
    members: Vec<(Record, Lanes)>,
    /// Members that a newer one stands for are dropped when there are this many.
    prune_at: usize,
    /// The start of a launch whose further accesses of this class would add nothing.
    full_for: u32,
}

/// A new access, and what is known of the order before it.
pub(super) struct Newcomer<'a> {
    pub(super) record: Record,
    pub(super) class: Class,
    pub(super) timeline: &'a Timeline,
    pub(super) launch: &'a Entry,
    /// Records from before this time can race with nothing any more.
    pub(super) horizon: u32,
    pub(super) is_private: bool,
    /// May say false of an access that does precede it, which only costs memory.
    pub(super) follows: &'a dyn Fn(Record) -> bool,
}

impl Newcomer<'_> {
    pub(super) fn class_of(&self, record: Record) -> Option<Class> {
        if record.time() < self.horizon { None } else { Some(self.timeline.launch_at(record.time())?.class(record)) }
    }

    /// How far apart the threads of two accesses are, if both are of this launch.
    fn distance(&self, a: Record, b: Record) -> Option<Reach> {
        let is_ours = |entry: &&Entry| entry.launch.operation.stamp == self.launch.launch.operation.stamp;
        let stretch = |record: Record| self.timeline.launch_at(record.time()).filter(is_ours);
        let (of_a, of_b) = (stretch(a)?, stretch(b)?);
        let is_apart = !self.is_private && a.time() != b.time() && of_a.block_at(a.time()) != of_b.block_at(b.time());
        Some(match a.thread() ^ b.thread() {
            _ if is_apart => Reach::Grid,
            0 => Reach::Thread,
            1..32 => Reach::Warp,
            _ => Reach::Block,
        })
    }

    fn shares_block_with(&self, record: Record) -> bool {
        self.distance(record, self.record).is_some_and(|distance| distance < Reach::Grid)
    }

    /// The narrowest scope that holds the thread of an old access, and this one.
    pub(super) fn scope_with(&self, old: Record) -> Scope {
        match () {
            _ if self.shares_block_with(old) => Scope::Block,
            _ if self.shares_cluster_with(old) => Scope::Cluster,
            _ if self.shares_device_with(old) => Scope::Device,
            _ => Scope::System,
        }
    }

    fn shares_cluster_with(&self, old: Record) -> bool {
        let block = |record: Record| self.timeline.launch_at(record.time()).map_or(0, |it| it.block_at(record.time()));
        self.distance(old, self.record).is_some_and(|distance| {
            let launch = &self.launch.launch;
            distance < Reach::Grid
                || (launch.cluster != [1; 3] && launch.are_in_one_cluster([old, self.record].map(block)))
        })
    }

    fn shares_device_with(&self, old: Record) -> bool {
        self.timeline.launch_at(old.time()).is_none_or(|entry| entry.launch.device == self.launch.launch.device)
    }

    /// Whether all that would race with an old access will race with this one too.
    fn stands_for(&self, old: Record, class: Class) -> bool {
        self.class.covers(class)
            && (self.follows)(old)
            && match self.class.scope {
                Some(Scope::Block) => self.shares_block_with(old),
                Some(Scope::Cluster) => self.shares_cluster_with(old),
                Some(Scope::Device) => self.shares_device_with(old),
                Some(Scope::System) | None => true,
            }
    }

    /// The distance of two accesses, if the kernel has no way but `__syncthreads` to be ordered after both.
    fn out_of_reach(&self, a: Record, b: Record) -> Option<Reach> {
        self.distance(a, b).filter(|&distance| distance > self.launch.launch.program.reach)
    }
}

impl Cells {
    pub(super) fn new(length: usize) -> Self {
        Self { length, shift: 4, lines: Lines::new(length.div_ceil(16), length), ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        self.length.div_ceil(1 << self.shift)
    }

    #[inline(always)]
    pub(super) fn covering(&self, bytes: Range<usize>) -> Range<usize> {
        bytes.start >> self.shift..bytes.end.div_ceil(1 << self.shift)
    }

    /// Makes the cells no wider than an access.
    #[inline(always)]
    pub(super) fn fit(&mut self, size: u8) {
        if size.trailing_zeros() < self.shift {
            self.split(size.trailing_zeros());
        }
    }

    #[cold]
    fn split(&mut self, shift: u32) {
        let parts = 1 << (self.shift - shift);
        self.shift = shift;
        let (count, old) = (self.count(), std::mem::take(&mut self.lines));
        self.lines = Lines::new(count, self.length);
        for cell in old.used().flat_map(|(first, _)| first..first + LINE) {
            let mut records = old.get(cell);
            for part in (cell * parts..count.min((cell + 1) * parts)).filter(|_| old.get(cell) != [Record(0); 3]) {
                if let Some(crowd) = crowd_of(records).filter(|_| part > cell * parts) {
                    records[1] = Record::of_crowd(self.crowds.len());
                    self.crowds.push(self.crowds[crowd].clone());
                }
                self.lines.set(part, records);
            }
        }
    }

    #[inline(always)]
    fn set_others(&mut self, cell: usize, [first, second]: [Record; 2]) {
        let slot = self.lines.open(cell);
        self.lines.plane_mut(1, slot)[cell % LINE] = first.0;
        if self.lines.plane(2, slot)[cell % LINE] != second.0 {
            self.lines.plane_mut(2, slot)[cell % LINE] = second.0;
        }
    }

    /// Visits the cell's accesses from `horizon` on whose class is `wanted`. The visitor says whether it found a race,
    /// after which the rest of a large group is passed over.
    pub(super) fn visit(
        &self,
        cell: usize,
        (timeline, horizon): (&Timeline, u32),
        wanted: impl Fn(Class) -> bool,
        mut visit: impl FnMut(Record, Class) -> bool,
    ) {
        let singles = self.lines.get(cell);
        let crowd = crowd_of(singles);
        for &record in singles[..if crowd.is_some() { 1 } else { 3 }].iter().filter(|record| record.time() >= horizon) {
            if let Some(class) =
                timeline.launch_at(record.time()).map(|launch| launch.class(record)).filter(|&class| wanted(class))
            {
                visit(record, class);
            }
        }
        for group in crowd.iter().flat_map(|&crowd| &self.crowds[crowd]).filter(|group| wanted(group.class)) {
            for &(record, lanes) in group.members.iter().rev().filter(|(record, _)| record.time() >= horizon) {
                if lanes.iter().any(|lane| visit(record.in_lane(lane), group.class)) && group.members.len() > 16 {
                    break;
                }
            }
        }
    }

    /// A weak write stands for all that it is ordered after, and what it raced with has been reported.
    ///
    /// But a later store of the same value is only a warning against this write, and an error against a read before it.
    /// So after a write that raced with nothing, the reads stay, or of a crowd the latest.
    pub(super) fn overwrite(&mut self, cell: usize, record: Record, has_raced: bool) {
        let old = self.lines.get(cell);
        let mut kept = [old[1], old[2]];
        if let Some(crowd) = crowd_of(old) {
            let reads = self.crowds[crowd].iter().filter(|group| !group.class.writes());
            let latest = reads.filter_map(|group| group.members.last()).max_by_key(|(record, _)| record.time());
            kept = [latest.map_or(Record(0), |(record, lanes)| record.in_lane(lanes.first())), Record(0)];
            self.crowds[crowd].clear();
            self.unused_crowds.push(crowd as u32);
        }
        let [first, second] = if has_raced { [Record(0); 2] } else { kept };
        self.lines.set(cell, [record, first, second]);
    }

    /// The fast path of [`Self::add`], for half a warp that reads the whole line at a byte offset, where no earlier read
    /// counts any more. False if that is not so.
    pub(super) fn add_to_spent_line(&mut self, start: usize, record: Record, horizon: u32) -> bool {
        let first = start >> self.shift;
        let head = self.lines.head(first);
        let is_spent = first.is_multiple_of(LINE) && lines::is_plain(*head) && head[1] < Record::first_at(horizon);
        if is_spent {
            head[1] = record.0;
        }
        is_spent
    }

    /// The same for one cell.
    #[inline(always)]
    pub(super) fn add_to_spent_cell(&mut self, start: usize, record: Record, horizon: u32) -> bool {
        let (slot, at) = (self.lines.open(start >> self.shift), (start >> self.shift) % LINE);
        let is_spent = self.lines.plane(1, slot)[at].max(self.lines.plane(2, slot)[at]) < Record::first_at(horizon);
        if is_spent {
            self.lines.plane_mut(1, slot)[at] = record.0;
        }
        is_spent
    }

    /// The fast path of [`Self::add`] for a crowd whose accesses are all of the new one's class, if one is given. Says whether it is
    /// in. None if the cell has no crowd, or one in which nothing counts any more, which is then removed.
    pub(super) fn join_crowd(&mut self, cell: usize, new: Option<(Record, Class)>, horizon: u32) -> Option<bool> {
        let crowd = crowd_of(self.lines.get(cell))?;
        let counts = |group: &Group| group.members.iter().rev().any(|(record, _)| record.time() >= horizon);
        match (&mut self.crowds[crowd][..], new) {
            (groups, _) if !groups.iter().any(counts) => {
                self.crowds[crowd].iter_mut().for_each(Group::clear);
                self.unused_crowds.push(crowd as u32);
                self.set_others(cell, [Record(0); 2]);
                None
            }
            ([group], Some((record, class))) if group.class == class && group.members.len() < group.prune_at => {
                group.push(record);
                Some(true)
            }
            _ => Some(false),
        }
    }

    /// Adds an access beside those that are there.
    pub(super) fn add(&mut self, cell: usize, new: &Newcomer<'_>) {
        let old = self.lines.get(cell);
        if let Some(crowd) = crowd_of(old) {
            let groups = &mut self.crowds[crowd];
            groups.retain(|group| group.members.iter().rev().any(|(record, _)| record.time() >= new.horizon));
            if !groups.is_empty() {
                return add_to_crowd(groups, new);
            }
            self.unused_crowds.push(crowd as u32);
            return self.set_others(cell, [new.record, Record(0)]);
        }
        let kept =
            |record| Some((record, new.class_of(record)?)).filter(|&(record, class)| !new.stands_for(record, class));
        let (a, b) = match [kept(old[1]), kept(old[2])] {
            [Some(a), Some(b)] => (a, b),
            [a, b] => return self.set_others(cell, [new.record, a.or(b).map_or(Record(0), |(record, _)| record)]),
        };
        if a.1 == new.class && b.1 == new.class && !new.class.is_weak_write() {
            let (old, with_new) = (new.out_of_reach(a.0, b.0), new.out_of_reach(a.0, new.record));
            // Two threads of one block stand for its others only until its next barrier, and never for another block.
            if old == Some(Reach::Grid) && new.distance(a.0, new.record).is_some() {
                return;
            }
            if with_new == Some(Reach::Grid) && new.distance(b.0, new.record).is_some() {
                return self.set_others(cell, [a.0, new.record]);
            }
            if old.is_some() && new.shares_block_with(a.0) {
                return;
            }
            if with_new.is_some() && new.shares_block_with(b.0) {
                return self.set_others(cell, [a.0, new.record]);
            }
        }
        let crowd = self.unused_crowds.pop().map_or(self.crowds.len(), |crowd| crowd as usize);
        self.crowds.resize_with(self.crowds.len().max(crowd + 1), Vec::new);
        for (record, class) in [a, b, (new.record, new.class)] {
            group_of(&mut self.crowds[crowd], class).push(record);
        }
        self.crowds[crowd].retain(|group| !group.members.is_empty());
        self.set_others(cell, [Record::of_crowd(crowd), Record(0)]);
    }

    /// All of a cell's, the write first.
    pub(super) fn records(&self, cell: usize) -> impl Iterator<Item = Record> {
        let singles = self.lines.get(cell);
        let members =
            crowd_of(singles).into_iter().flat_map(|crowd| &self.crowds[crowd]).flat_map(|group| &group.members);
        let singles = singles.into_iter().filter(|record| record.0 != 0 && !record.is_crowd());
        singles.chain(members.flat_map(|&(record, lanes)| lanes.iter().map(move |lane| record.in_lane(lane))))
    }

    /// False if nothing that `counts` has written the cell from this time on.
    #[inline]
    pub(super) fn may_be_written(&self, cell: usize, since: u32, counts: impl Fn(Record) -> bool) -> bool {
        let records = self.lines.get(cell);
        let is_write = |record: Record| record.time() >= since && record.writes() && counts(record);
        crowd_of(records).is_some() || is_write(records[0]) || is_write(records[1]) || is_write(records[2])
    }
}

#[inline(always)]
fn crowd_of([_, first, _]: [Record; 3]) -> Option<usize> {
    first.is_crowd().then_some(first.0 as u32 as usize)
}

impl Group {
    /// Keeps its memory, for the next crowd.
    fn clear(&mut self) {
        self.members.clear();
        (self.prune_at, self.full_for) = (8, 0);
    }

    fn push(&mut self, record: Record) {
        match self.members.last_mut() {
            Some((last, lanes)) if *last == record.in_lane(0) => *lanes |= Lanes::only(record.lane()),
            _ => self.members.push((record.in_lane(0), Lanes::only(record.lane()))),
        }
    }
}

fn group_of(groups: &mut Vec<Group>, class: Class) -> &mut Group {
    let index = groups.iter().position(|group| group.class == class).unwrap_or_else(|| {
        groups.push(Group { class, members: Vec::new(), prune_at: 8, full_for: 0 });
        groups.len() - 1
    });
    &mut groups[index]
}

fn add_to_crowd(groups: &mut Vec<Group>, new: &Newcomer<'_>) {
    let group = group_of(groups, new.class);
    if group.full_for == new.launch.start {
        return;
    }
    if group.members.len() >= group.prune_at {
        group.members.retain_mut(|(record, lanes)| {
            *lanes =
                lanes.filter(|lane| record.time() >= new.horizon && !new.stands_for(record.in_lane(lane), new.class));
            lanes.any()
        });
        group.prune_at = (2 * group.members.len()).max(8);
    }
    if group.members.last().is_some_and(|&(last, _)| new.out_of_reach(last, new.record) == Some(Reach::Grid)) {
        group.full_for = new.launch.start;
    }
    group.push(new.record);
}
