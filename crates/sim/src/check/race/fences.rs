//! What the latest fences of a warp's lanes have released, for their later strong writes to carry.

use std::rc::Rc;

use super::knowledge::Release;
use crate::class::Scope;
use crate::lanes::Lanes;

/// The oldest first.
#[derive(Default)]
pub(super) struct Fences(Vec<Fence>);

pub(super) struct Fence {
    pub(super) lanes: Lanes,
    pub(super) scope: Scope,
    pub(super) release: Rc<Release>,
}

impl Fences {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Drops what a new fence of these lanes will stand for.
    pub(super) fn make_way(&mut self, lanes: Lanes, scope: Scope) {
        self.0.iter_mut().filter(|old| old.scope <= scope).for_each(|old| old.lanes -= lanes);
        self.0.retain(|old| old.lanes.any());
    }

    pub(super) fn push(&mut self, fence: Fence) {
        self.0.push(fence);
    }

    /// The latest of all, if all these lanes have made it with at least that scope.
    pub(super) fn last_of_all(&self, lanes: Lanes, scope: Scope) -> Option<&Fence> {
        self.0.last().filter(|fence| !(lanes - fence.lanes).any() && fence.scope >= scope)
    }

    /// Of at least that scope.
    #[inline(always)]
    pub(super) fn latest(&self, lane: usize, scope: Scope) -> Option<&Fence> {
        self.0.iter().rfind(|fence| fence.lanes.has(lane) && fence.scope >= scope)
    }
}
