//! Chooses the source line that stands for an instruction: the innermost that is the user's own.

use std::sync::Arc;

use gpucheck_ptx::Body;

use crate::program::{Place, SourceLine, Text};

/// `previous` supplies the line of an instruction that the compiler gave none.
pub(super) fn place(
    text: &Arc<Text>,
    body: &Body<'_>,
    ptx_line: u32,
    position: Option<u32>,
    previous: Option<&Place>,
    is_library: impl Fn(u32) -> bool,
) -> Place {
    let positions = std::iter::successors(position, |&index| body.positions[index as usize].inlined_at);
    let lines = positions.map(|index| body.positions[index as usize]).filter(|at| at.line != 0);
    let lines = lines.map(|at| SourceLine { file: at.file, line: at.line, column: at.column });
    let mut own = lines.clone().filter(|line| !is_library(line.file));
    let is_users = own.clone().next().is_some()
        || (lines.clone().next().is_none() && previous.is_some_and(|previous| previous.is_users));
    let (source, caller) = match own.next().or(lines.last()) {
        Some(source) => (Some(source), own.last()),
        None => previous.map_or((None, None), |previous| (previous.source, previous.caller)),
    };
    Place { text: Arc::clone(text), ptx_line, source, is_users, caller }
}
