//! What is known of a call beyond its native stack: a script's line, pytest's test, and the NVTX ranges around it.

use std::collections::HashMap;
use std::sync::Arc;

use gpucheck_host::python;
use gpucheck_host::stack::Stacks;
use gpucheck_report::Location;

use crate::annotations::open_ranges;

#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Circumstances {
    pub(super) script: Option<Location>,
    test: Option<String>,
    ranges: Vec<Arc<str>>,
}

/// Each stack has a number of its own in each of its circumstances.
#[derive(Default)]
pub(super) struct Known {
    numbers: HashMap<(u32, Arc<Circumstances>), u32>,
    by_number: HashMap<u32, Arc<Circumstances>>,
}

impl Known {
    /// The number of a stack that was just captured.
    pub(super) fn number(&mut self, stacks: &mut Stacks, stack: u32) -> u32 {
        let now = Circumstances { script: python::own_line(), test: python::current_test(), ranges: open_ranges() };
        if now == Circumstances::default() {
            return stack;
        }
        *self.numbers.entry((stack, Arc::new(now))).or_insert_with_key(|(_, now)| {
            let number = stacks.renumber(stack);
            self.by_number.insert(number, Arc::clone(now));
            number
        })
    }

    pub(super) fn of(&self, stack: u32) -> Option<&Circumstances> {
        self.by_number.get(&stack).map(Arc::as_ref)
    }
}

impl Circumstances {
    pub(super) fn notes(&self) -> Vec<String> {
        let test = self.test.as_deref().map(|test| match test.rsplit_once(" (") {
            Some((name, "setup)")) => format!("in the setup of the test `{name}`"),
            Some((name, "teardown)")) => format!("in the teardown of the test `{name}`"),
            other => format!("in the test `{}`", other.map_or(test, |(name, _)| name)),
        });
        let ranges = (!self.ranges.is_empty()).then(|| format!("in the NVTX range `{}`", self.ranges.join("` > `")));
        test.into_iter().chain(ranges).collect()
    }
}
