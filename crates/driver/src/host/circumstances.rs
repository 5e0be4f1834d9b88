//! What is known of a call beyond its native stack: a script's line, pytest's test, and the NVTX ranges around it.

use std::collections::HashMap;
use std::sync::Arc;

use gpucheck_host::python;
use gpucheck_host::stack::Stacks;
use gpucheck_report::Location;
use gpucheck_report::protocol::Event;

use crate::ranges::open_ranges;

const MOST_TESTS_NAMED: usize = 10;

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
    /// By a finding's id, those in which it has arisen.
    tests: HashMap<u32, Vec<String>>,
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

    /// A finding's repeats are only counted, so this names the other tests that have it.
    pub(super) fn further_test(&mut self, event: &Event) -> Option<Event> {
        let (&Event::Finding { id, .. } | &Event::Count { id, .. }) = event else { return None };
        let (test, known) = (python::current_test()?, self.tests.entry(id).or_default());
        (known.len() <= MOST_TESTS_NAMED && !known.contains(&test)).then_some(())?;
        let note = if known.len() < MOST_TESTS_NAMED {
            format!("also {}", in_test(&test))
        } else {
            "and in more tests".into()
        };
        known.push(test);
        matches!(event, Event::Count { .. }).then_some(Event::Remark { id, note })
    }

    pub(super) fn of(&self, stack: u32) -> Option<&Circumstances> {
        self.by_number.get(&stack).map(Arc::as_ref)
    }
}

impl Circumstances {
    pub(super) fn notes(&self) -> Vec<String> {
        let ranges = (!self.ranges.is_empty()).then(|| format!("in the NVTX range `{}`", self.ranges.join("` > `")));
        self.test.as_deref().map(in_test).into_iter().chain(ranges).collect()
    }
}

fn in_test(test: &str) -> String {
    match test.rsplit_once(" (") {
        Some((name, "setup)")) => format!("in the setup of the test `{name}`"),
        Some((name, "teardown)")) => format!("in the teardown of the test `{name}`"),
        other => format!("in the test `{}`", other.map_or(test, |(name, _)| name)),
    }
}
