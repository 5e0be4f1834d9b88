//! The findings of launches from the device, and of the values that streams and graphs test.

use gpucheck_report::{Finding, Kind};

use super::{Thread, line_of};
use crate::{Call, Host};

/// Why the device runtime fails a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoKernel,
    Shape {
        grid: [u32; 3],
        block: [u32; 3],
    },
    SharedBytes(u32),
    /// These two have the limit.
    TooDeep(u32),
    TooMany(u64),
    ForeignHandle,
    MissingFlag,
    NoEvents,
    PrivateArgument,
}

impl Refusal {
    /// Its `cudaError_t`.
    pub(crate) fn code(self) -> u32 {
        match self {
            Self::SharedBytes(_) | Self::PrivateArgument | Self::MissingFlag | Self::NoEvents => 1,
            Self::Shape { .. } => 9,
            Self::TooDeep(_) => 65,
            Self::TooMany(_) => 69,
            Self::NoKernel => 98,
            Self::ForeignHandle => 400,
        }
    }
}

/// The name and the description of an error that a kernel can get.
pub(crate) fn describe_error(code: u32) -> [&'static str; 2] {
    match code {
        0 => ["cudaSuccess", "no error"],
        1 => ["cudaErrorInvalidValue", "invalid argument"],
        2 => ["cudaErrorMemoryAllocation", "out of memory"],
        9 => ["cudaErrorInvalidConfiguration", "invalid configuration argument"],
        65 => ["cudaErrorLaunchMaxDepthExceeded", "launches nest too deep"],
        69 => ["cudaErrorLaunchPendingCountExceeded", "too many launches are pending"],
        98 => ["cudaErrorInvalidDeviceFunction", "invalid device function"],
        400 => ["cudaErrorInvalidResourceHandle", "invalid resource handle"],
        _ => ["cudaErrorUnknown", "unknown error"],
    }
}

pub(crate) fn refused_launch(host: &mut dyn Host, thread: Thread<'_>, kind: Kind, refusal: Refusal) -> Finding {
    let (cause, help) = match refusal {
        Refusal::NoKernel => ("it names no kernel of this module".into(), "pass a `__global__` function"),
        Refusal::Shape { grid, block } => (
            format!("the kernel cannot run with grid {grid:?} and block {block:?}"),
            "skip the launch when there is no work, and keep the block within 1,024 threads and the kernel's bounds",
        ),
        Refusal::SharedBytes(bytes) => (format!("no device has {bytes} bytes of shared memory"), "use smaller tiles"),
        Refusal::TooDeep(most) => (
            format!("launches would nest more than {most} deep"),
            "pass the depth along, and do the rest of the work in the kernel itself near the limit",
        ),
        Refusal::TooMany(most) => (
            format!("more than {most} launches may be pending"),
            "raise `cudaLimitDevRuntimePendingLaunchCount` with `cudaDeviceSetLimit`, or launch fewer and larger grids",
        ),
        Refusal::ForeignHandle => {
            ("its stream or event is destroyed, or is not this grid's".into(), "create it in the kernel that uses it")
        }
        Refusal::MissingFlag => (
            "it lacks a flag that a kernel must give".into(),
            "pass `cudaStreamNonBlocking` for a stream, and `cudaEventDisableTiming` for an event",
        ),
        Refusal::NoEvents => {
            ("the tail and fire-and-forget streams take no events".into(), "create a stream for this work")
        }
        Refusal::PrivateArgument => (
            "an argument points to the parent's shared or local memory".into(),
            "a child can reach only global and constant memory: pass the value, or copy it there",
        ),
    };
    let mut finding =
        thread.finding(host, kind, format!("a kernel's call of the device runtime fails: {cause}"), "made the call");
    finding.help.push(help.into());
    finding
}

pub(crate) fn endless_family(launches: u64) -> Finding {
    let mut finding = Finding::new(Kind::Timeout, "kernels keep launching more kernels");
    finding.notes.push(format!("stopped after {launches} launches from the device"));
    finding.help.push("check the condition under which a kernel launches no more".into());
    finding
}

pub(crate) fn absent_ranks(host: &mut dyn Host, call: Call, [arrived, all]: [u32; 2], waiter: Option<Call>) -> Finding {
    let mut finding =
        Finding::new(Kind::Deadlock, format!("`{}` waits for a rank that is never going to join it", call.name));
    finding.notes.push(format!("{arrived} of its {all} ranks got there"));
    finding
        .related
        .extend(waiter.and_then(|it| line_of(host, it, &format!("`{}` waits for the stream here", it.name))));
    let help = "every rank must make the same calls in the same order; put sends and receives that cross between \
                `ncclGroupStart` and `ncclGroupEnd`";
    finding.help.push(help.into());
    finding
}

pub(crate) fn endless_wait(host: &mut dyn Host, [wanted, found]: [u64; 2], waiter: Option<Call>) -> Finding {
    let mut finding = Finding::new(Kind::Deadlock, "a stream waits for a value that nothing is going to write");
    finding.notes.push(format!("it compares with {wanted}, and the memory holds {found}"));
    finding
        .related
        .extend(waiter.and_then(|call| line_of(host, call, &format!("`{}` waits for the stream here", call.name))));
    finding
        .help
        .push("write the value from a stream that is not behind this one, or from the host before it waits".into());
    finding
}

pub(crate) fn unset_value(is_condition: bool) -> Finding {
    let (message, help) = match is_condition {
        true => (
            "a graph tests a condition that nothing has set",
            "call `cudaGraphSetConditional` in a node ahead of it, or create the handle with `cudaGraphCondAssignDefault`",
        ),
        false => ("a stream waits on memory that nothing has written", "clear the flag before either stream uses it"),
    };
    let mut finding = Finding::new(Kind::UninitRead, message);
    finding.help.push(help.into());
    finding
}
