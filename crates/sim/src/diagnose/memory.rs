//! memcheck's findings.

use gpucheck_report::{Finding, Kind, Way, plural};

use super::object::noun;
use super::{Object, Thread, accessed};
use crate::address::{self, Region};
use crate::check::race::HostAccess;
use crate::class::Class;
use crate::memory::{Denial, Memory};
use crate::program::{Multiple, SharedVariable};
use crate::{Call, Host, MemoryKind};

const RELEASED: &str = "a piece that its pool has released";
const RELEASED_HELP: &str =
    "release the piece only after its last use is queued, and check that no index strays into it from another";

const READ_ONLY_HELP: &str =
    "write to another buffer, or give `CU_MEM_ACCESS_FLAGS_PROT_READWRITE` to `cuMemSetAccess`";

pub(crate) struct BadAccess<'a> {
    pub(crate) kind: Kind,
    pub(crate) class: Class,
    pub(crate) address: u64,
    pub(crate) nearest: Option<(Object<'a>, i64)>,
    /// The kernel argument that the address seems to come from, and its value.
    pub(crate) argument: Option<(usize, u64)>,
    pub(crate) denial: Option<Denial>,
}

pub(crate) fn bad_access(host: &mut dyn Host, thread: Thread<'_>, access: &BadAccess<'_>) -> Finding {
    let BadAccess { kind, class, address, nearest, argument, denial } = *access;
    let nearest = nearest.map(|(object, offset)| object.narrowed(offset));
    let (verb, size) = (if class.writes() { "writes" } else { "reads" }, u64::from(class.size));
    let (what, place, help) = match (kind, nearest) {
        (Kind::OutOfBounds, Some((object, offset))) => {
            let side = if offset < 0 { "before the start" } else { "past the end" };
            (
                format!("{side} of {}", short_name(&object)),
                format!(", {}", overrun(&object, offset, size)),
                bounds_help(&object),
            )
        }
        (Kind::OutOfBounds, None) => (
            "outside every shared and local variable".into(),
            String::new(),
            "check the index, and that the variable's function has not returned",
        ),
        (Kind::UseAfterFree, Some((Object::Piece { .. }, _))) => (RELEASED.into(), String::new(), RELEASED_HELP),
        (Kind::UseAfterFree, _) => (
            "a buffer that has been freed".into(),
            String::new(),
            "free the buffer only after the last kernel that uses it is queued",
        ),
        (Kind::Misaligned, _) => (
            "at a misaligned address".into(),
            format!(" at an address that is not a multiple of {size}"),
            "a load or store must be aligned to its size: align the offset, or use a narrower type",
        ),
        (Kind::HostPointer, _) => (
            "through a pointer to ordinary host memory".into(),
            String::new(),
            "copy the data to a device buffer and pass that, or allocate it as pinned or managed memory",
        ),
        _ if denial == Some(Denial::NoPeerAccess) => (
            "another device's memory, with no peer access".into(),
            String::new(),
            "call `cudaDeviceEnablePeerAccess`, `cuCtxEnablePeerAccess` or for a pool `cuMemPoolSetAccess`, or copy the data",
        ),
        _ if denial == Some(Denial::NotGranted) => (
            "a mapping that its device has not been given access to".into(),
            String::new(),
            "name this device in `cuMemSetAccess`",
        ),
        _ if denial == Some(Denial::NotPermitted) => (
            "memory against its NVTX permissions".into(),
            String::new(),
            "use another buffer, or allow this access with `nvtxMemPermissionsAssign`",
        ),
        _ if denial == Some(Denial::ReadOnly) => ("to a read-only mapping".into(), String::new(), READ_ONLY_HELP),
        (_, Some((object, _))) if object.is_global() => (
            "to read-only memory".into(),
            String::new(),
            "only the host can change constant memory and kernel parameters",
        ),
        (_, Some(_)) => (
            "shared or local memory as if it were global".into(),
            String::new(),
            "this instruction takes only global addresses; `__ldg` and the like cannot be used here",
        ),
        _ if address < 1 << 20 => {
            ("through a null pointer".into(), String::new(), "pass a buffer, or test the pointer before using it")
        }
        _ => (
            "through a pointer that is in no allocation".into(),
            String::new(),
            "check that the pointer was allocated, and that the arguments match the kernel's parameters",
        ),
    };
    let mut finding =
        thread.finding(host, kind, format!("a kernel {verb} {what}"), format!("{}{place}", accessed(class)));
    match (nearest, argument) {
        (Some((object, offset)), _) => object.annotate(host, &mut finding, offset, size),
        (None, Some((index, value))) => {
            let past = Some(address.wrapping_sub(value)).filter(|&bytes| bytes > 0);
            let past = past.map(|bytes| format!("{} past ", plural(bytes, "byte"))).unwrap_or_default();
            finding.notes.insert(0, format!("the address is {past}the value of argument {}", index + 1));
        }
        (None, None) => {}
    }
    let through = match nearest {
        Some((Object::Allocation { argument, .. }, _)) => argument,
        Some((Object::Slice { bound, .. }, _)) => Some(bound.argument),
        _ => argument.map(|(index, _)| index),
    };
    let through = through.map(|index| format!(" through argument {}", index + 1)).unwrap_or_default();
    let access = format!("{}{through}", if class.writes() { "write" } else { "read" });
    finding.ways = thread.ways(&access);
    if finding.ways.is_empty() {
        finding.ways.push(Way { access, ..Way::default() });
    }
    finding.help.push(help.into());
    finding
}

fn short_name(object: &Object<'_>) -> &'static str {
    match object {
        Object::Allocation { allocation, .. } if allocation.name.is_some() => "a variable",
        Object::Allocation { .. } => "a buffer",
        Object::Slice { bound, .. } if bound.ty.is_some() => "a view",
        Object::Piece { .. } | Object::Slice { .. } => "a pool's piece",
        Object::Shared { .. } => "a shared array",
        Object::Local { .. } => "a local array",
    }
}

fn overrun(object: &Object<'_>, offset: i64, size: u64) -> String {
    match u64::try_from(offset).map(|offset| offset.checked_sub(object.bytes())) {
        Err(_) => format!("{} before the start", plural(offset.unsigned_abs(), "byte")),
        Ok(Some(0)) => "just past the end".into(),
        Ok(Some(distance)) => format!("{} past the end", plural(distance, "byte")),
        Ok(None) => format!("{} of them past the end", (offset as u64).saturating_add(size) - object.bytes()),
    }
}

fn bounds_help(object: &Object<'_>) -> &'static str {
    match object {
        Object::Shared { variable: SharedVariable { bytes: None, .. }, .. } => {
            "check the index, and that the launch gives its shared memory size in bytes"
        }
        Object::Allocation { allocation, .. } if allocation.name.is_none() => {
            "check the index against the buffer's length, as in `if (i < n)`, and that the buffer is as large as the kernel expects"
        }
        Object::Slice { bound, .. } if bound.ty.is_some() => {
            "check the index against the view's length, and that the view covers all that the kernel touches"
        }
        _ => "check the index against the array's length",
    }
}

pub(crate) fn stopped_early(kernel: &str) -> String {
    format!(
        "`{}` was stopped as a GPU would stop it, after a million invalid accesses that showed nothing new; \
        a size or a count among its arguments is likely wrong",
        super::brief(kernel)
    )
}

/// `limit` is the context's, if that is what it ran into.
pub(crate) fn stack_overflow(host: &mut dyn Host, thread: Thread<'_>, limit: Option<u64>) -> Finding {
    let mut finding = thread.finding(host, Kind::OutOfBounds, "a thread overflows its stack", "ran out of stack");
    finding.help.push(limit.map_or("a thread has at most 512 KiB of local memory".into(), |limit| {
        format!(
            "check that the recursion ends; if it does, raise the stack's {limit} bytes with \
             `cudaDeviceSetLimit(cudaLimitStackSize, ..)` or `cuCtxSetLimit`"
        )
    }));
    finding
}

pub(crate) fn invalidated_mbarrier(host: &mut dyn Host, thread: Thread<'_>) -> Finding {
    let message = "a kernel uses an `mbarrier` that has been invalidated";
    let mut finding = thread.finding(host, Kind::UseAfterFree, message, "used it after `mbarrier.inval`");
    finding.help.push("initialise it again first, or invalidate it only after every thread's last use".into());
    finding
}

pub(crate) fn overlapping_copy(call: Call) -> Finding {
    let message = format!("`{}` copies between ranges that overlap, which is undefined", call.name);
    Finding { help: vec!["copy through a second buffer".into()], ..Finding::new(Kind::ApiError, message) }
}

pub(crate) fn read_only_transfer(call: Call) -> Finding {
    let message = format!("`{}` writes to a read-only mapping", call.name);
    Finding { help: vec![READ_ONLY_HELP.into()], ..Finding::new(Kind::InvalidPointer, message) }
}

pub(crate) fn not_a_multiple(host: &mut dyn Host, thread: Thread<'_>, Multiple { what, bytes }: Multiple) -> Finding {
    let mut finding =
        thread.finding(host, Kind::Misaligned, format!("{what} is not a multiple of {bytes} bytes"), "gave it");
    finding
        .help
        .push(format!("align the buffer and the offset, and pad rows and sizes to a multiple of {bytes} bytes"));
    finding
}

pub(crate) fn local_atomic(host: &mut dyn Host, thread: Thread<'_>) -> Finding {
    let message = "a kernel uses an atomic on local memory";
    let mut finding = thread.finding(host, Kind::InvalidPointer, message, "gave it the address of a local variable");
    finding.help.push("atomics take only global and shared memory; no other thread can see a local variable".into());
    finding
}

pub(crate) fn heap_transfer(call: Call) -> Finding {
    let message = format!("`{}` is given memory that a kernel allocated, which only kernels can use", call.name);
    let help = vec!["have a kernel copy it to a buffer that the host allocated".into()];
    Finding { help, ..Finding::new(Kind::InvalidPointer, message) }
}

pub(crate) fn bad_jump(host: &mut dyn Host, thread: Thread<'_>) -> Finding {
    let message = "a kernel jumps to something that is not its code";
    let mut finding = thread.finding(host, Kind::InvalidPointer, message, "jumped from here");
    finding.help.push(
        "a function pointer must be taken in device code of the same module, and a jump table's index must be in range"
            .into(),
    );
    finding
}

pub(crate) fn bad_transfer(
    host: &mut dyn Host,
    memory: &Memory,
    call: Call,
    access: HostAccess,
    address: u64,
    bytes: u64,
) -> Finding {
    let start = format!("`{}` {}", call.name, if access == HostAccess::Read { "reads" } else { "writes" });
    let Some(allocation) = memory.nearest(address).map(|id| &memory[id]) else {
        let is_host = address::region(address) == Region::Host && host.has_memory_at(address);
        let (kind, what, help) = match address {
            _ if is_host => (
                Kind::HostPointer,
                "a host pointer where it needs a device one",
                "check the direction of the copy and the order of its arguments",
            ),
            0 => (Kind::InvalidPointer, "a null pointer", "allocate the buffer first"),
            _ => (Kind::InvalidPointer, "a pointer that is in no allocation", "allocate the buffer first"),
        };
        return Finding { help: vec![help.into()], ..Finding::new(kind, format!("{start} through {what}")) };
    };
    let (object, offset) = Object::from(allocation).narrowed(address.wrapping_sub(allocation.start) as i64);
    let name = if object.is_allocation() { "a buffer" } else { short_name(&object) };
    let (kind, what, help) = match allocation.freed {
        Some(_) => (
            Kind::UseAfterFree,
            "a buffer that has been freed".into(),
            "free the buffer only after its last use is queued",
        ),
        None if object.is_released_at(offset) => (Kind::UseAfterFree, RELEASED.into(), RELEASED_HELP),
        None if offset < 0 => (Kind::OutOfBounds, format!("before the start of {name}"), "check the offset"),
        None => (
            Kind::OutOfBounds,
            format!("past the end of {name}"),
            "check the length and the offset, and whether each is in bytes or in elements",
        ),
    };
    let mut finding = Finding { help: vec![help.into()], ..Finding::new(kind, format!("{start} {what}")) };
    object.annotate(host, &mut finding, offset, bytes);
    finding
}

pub(crate) fn invalid_free(host: &mut dyn Host, memory: &Memory, call: &str, address: u64) -> Finding {
    let mut finding = Finding::new(Kind::InvalidFree, "");
    explain_free(host, &mut finding, memory, call, address);
    finding
}

pub(crate) fn invalid_device_free(host: &mut dyn Host, thread: Thread<'_>, memory: &Memory, address: u64) -> Finding {
    let mut finding = thread.finding(host, Kind::InvalidFree, "", "called `free`");
    explain_free(host, &mut finding, memory, "free", address);
    finding
}

fn explain_free(host: &mut dyn Host, finding: &mut Finding, memory: &Memory, call: &str, address: u64) {
    let allocation = memory.nearest(address).map(|id| &memory[id]);
    let (what, help) = match allocation {
        None => (
            "a pointer that was never allocated".into(),
            "free only what an allocation returned, and start pointers as null",
        ),
        Some(allocation) if allocation.start != address => {
            finding.notes.push(format!(
                "it points to byte {} of {}",
                address.wrapping_sub(allocation.start) as i64,
                Object::from(allocation)
            ));
            (
                "a pointer that is not the start of its buffer".into(),
                "keep the pointer that the allocation returned, and free that",
            )
        }
        Some(allocation) if allocation.freed.is_some() => {
            finding.notes.push(format!("it points to {}", Object::from(allocation)));
            ("a buffer that has already been freed".into(), "free each buffer once; check whether two owners hold it")
        }
        Some(allocation) => {
            let is_runtime = call.starts_with("cuda");
            let help = match allocation.kind {
                MemoryKind::Device | MemoryKind::Pool | MemoryKind::Managed if is_runtime => "free it with `cudaFree`",
                MemoryKind::Pinned if is_runtime => "free it with `cudaFreeHost`",
                MemoryKind::Registered if is_runtime => "release it with `cudaHostUnregister`",
                MemoryKind::Device | MemoryKind::Pool | MemoryKind::Managed => {
                    "free it with `cuMemFree` or `cuMemFreeAsync`"
                }
                MemoryKind::Pinned => "free it with `cuMemFreeHost`",
                MemoryKind::Registered => "release it with `cuMemHostUnregister`",
                MemoryKind::Heap => "free it with `free` in a kernel",
                _ => "it was not allocated by the program, and needs no free",
            };
            (format!("a {}, which it cannot free", noun(allocation.kind)), help)
        }
    };
    finding.message = format!("`{call}` is given {what}");
    finding.help.push(help.into());
    allocation.into_iter().for_each(|allocation| Object::from(allocation).add_history(host, finding));
}
