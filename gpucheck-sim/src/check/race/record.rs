//! One thread's access, packed into a word, and the rule for which accesses conflict.

/// PTX ISA, "Scope". A cluster is one block here, and `.gpu` and `.sys` are alike since the host's accesses are unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Block,
    Device,
}

/// Two bytes, so that a [`Class`] is four. One of three is stored and loaded in unequal pieces, which stalls the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub(crate) enum Effect {
    Read,
    Write,
    /// An atomic read, change and write.
    Update,
}

/// All that matters about an access but who made it and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class {
    pub(crate) effect: Effect,
    /// None for a weak access.
    pub(crate) scope: Option<Scope>,
    /// In bytes. Accesses are aligned to it, so two of one size that overlap are on the same bytes.
    pub(crate) size: u8,
}

impl Class {
    #[inline(always)]
    pub(crate) fn writes(self) -> bool {
        self.effect != Effect::Read
    }

    #[inline(always)]
    pub(crate) fn is_weak_write(self) -> bool {
        self.writes() && self.scope.is_none()
    }

    /// Whether two such accesses to the same place need an order between them.
    #[inline(always)]
    pub(crate) fn conflicts(self, other: Self, in_same_block: bool) -> bool {
        let narrowest = self.scope.min(other.scope);
        let are_strong =
            self.size == other.size && narrowest.is_some_and(|scope| in_same_block || scope == Scope::Device);
        (self.writes() || other.writes()) && !are_strong
    }

    /// Whether everything that conflicts with `other` conflicts with this too, if both are made in one block.
    #[inline(always)]
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other || (self.scope.is_none() && !other.writes())
    }
}

/// How far apart two threads are, or how far a kernel's instructions other than `__syncthreads` can order threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Thread,
    Warp,
    Block,
    Grid,
}

/// How many loads, stores and atomics a kernel may have.
pub(crate) const MAX_SITES: usize = 1 << 21;

/// From the top: the time, the site, whether it only reads, and the thread in its block. So an earlier record is a
/// smaller number, and zero is no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record(pub(super) u64);

impl Record {
    pub(super) const READ_BIT: u64 = 1 << 10;
    pub(super) const THREAD_BITS: u64 = 1023;
    /// The time of an asynchronous write that nobody has waited for, which is ordered before nothing.
    pub(super) const IN_FLIGHT: u32 = u32::MAX - 1;
    /// In place of a time: the low half is the index of a crowd.
    pub(super) const CROWD: u32 = u32::MAX;

    #[inline(always)]
    pub(super) fn new(time: u32, site: u32, class: Class, thread: u32) -> Self {
        Self(Self::first_at(time) | u64::from(site) << 11 | u64::from(!class.writes()) << 10 | u64::from(thread))
    }

    /// Every record from this time on is at least this number.
    #[inline(always)]
    pub(super) fn first_at(time: u32) -> u64 {
        u64::from(time) << 32
    }

    #[inline(always)]
    pub(super) fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn site(self) -> usize {
        (self.0 as u32 >> 11) as usize
    }

    #[inline(always)]
    pub(super) fn thread(self) -> u32 {
        (self.0 & Self::THREAD_BITS) as u32
    }

    #[inline(always)]
    pub(super) fn lane(self) -> usize {
        self.0 as usize % 32
    }

    /// The same access by another lane of the warp.
    #[inline(always)]
    pub(super) fn in_lane(self, lane: usize) -> Self {
        Self(self.0 & !31 | lane as u64)
    }

    pub(super) fn at(self, time: u32) -> Self {
        Self(Self::first_at(time) | self.0 & u64::from(u32::MAX))
    }
}
