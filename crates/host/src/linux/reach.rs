//! Which allocations a host global still holds at exit.
//!
//! The scan has no types, so it takes any aligned word for a pointer. It starts from the variables of the program and
//! its libraries, and goes on through the live heap blocks that such a word points at as an owner would. Stacks are
//! never scanned, so a buffer that only a local variable knew of is held by nothing.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;

use std::sync::OnceLock;

use super::objects::{self, LoadedObject};

/// No page is smaller, and no pipe.
const CHUNK: u64 = 4096;

/// Where one thread keeps its thread-locals, which count as globals while it runs. A library's worker thread may keep
/// its whole cache there.
pub struct ThreadLocals {
    thread: libc::c_long,
    ranges: Vec<Range<usize>>,
}

/// Those of the calling thread.
impl Default for ThreadLocals {
    fn default() -> Self {
        // SAFETY: `gettid` has no preconditions.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) };
        Self { thread, ranges: programs_objects().filter_map(|object| object.thread_locals).collect() }
    }
}

impl ThreadLocals {
    pub fn is_of_main_thread(&self) -> bool {
        self.thread == std::process::id() as libc::c_long
    }

    fn is_running(&self) -> bool {
        // SAFETY: signal 0 only asks whether the thread exists.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread, 0) == 0 }
    }
}

fn programs_objects() -> impl Iterator<Item = LoadedObject> {
    objects::loaded().into_iter().filter(|object| !object.is_plumbing())
}

/// The variables of the program, of its libraries and of these threads.
pub fn globals<'a>(threads: impl Iterator<Item = &'a ThreadLocals>) -> Vec<Range<u64>> {
    let thread_locals = threads.filter(|thread| thread.is_running()).flat_map(|thread| thread.ranges.clone());
    let roots = programs_objects().flat_map(|object| object.globals).chain(thread_locals);
    roots.map(|root| root.start as u64..root.end as u64).collect()
}

/// The starts of those that the roots lead to. With each buffer comes whether the host can read it, and so keep pointers in it.
pub fn held_by(roots: Vec<Range<u64>>, buffers: impl Iterator<Item = (Range<u64>, bool)>) -> HashSet<u64> {
    let mut sought: BTreeMap<u64, _> = buffers.map(|buffer| (buffer.0.start, buffer)).collect();
    let (mut held, mut seen) = (HashSet::new(), HashSet::new());
    let Some(mut reader) = Reader::new().ok().filter(|_| !sought.is_empty()) else { return held };
    let mut pending = roots;
    while let Some(range) = pending.pop().filter(|_| !sought.is_empty()) {
        let mut pointers = Vec::new();
        reader.for_each_word(range, |word| {
            let below = sought.range(..=word).next_back().map(|(_, buffer)| buffer.clone());
            if let Some((bytes, is_readable)) = below.filter(|(bytes, _)| word <= bytes.end) {
                sought.remove(&bytes.start);
                held.insert(bytes.start);
                pending.extend(is_readable.then_some(bytes));
            } else if let Some(block) = heap_block(word).filter(|block| !seen.contains(&block.start)) {
                pointers.push((word, block));
            }
        });
        for (word, block) in pointers {
            if is_owner(word, &block, &mut reader) && seen.insert(block.start) {
                pending.push(block);
            }
        }
    }
    held
}

/// Whether a pointer into a heap block is of a kind that keeps one alive. Other words that happen to point there are
/// mostly padding, which holds scraps of old pointers, and believing them would turn real leaks into warnings.
fn is_owner(word: u64, block: &Range<u64>, reader: &mut Reader) -> bool {
    /// How many control bytes a Rust hash table reads at once.
    const GROUP: u64 = if cfg!(target_arch = "x86_64") { 16 } else { 8 };
    // The start, with a tag or past a header such as reference counts, which may be padded to a cache line.
    let offset = word - block.start;
    if offset <= 16 || (matches!(offset, 64 | 128) && block.start.is_multiple_of(offset)) {
        return true;
    }
    // A Rust hash table points at its control bytes, which end its block and are followed by a copy of the first ones.
    let buckets = (block.end - word).saturating_sub(GROUP);
    let mut first_four = |start: u64| {
        let mut bytes = 0;
        reader.for_each_word(start..start + 8, |word| bytes = word.to_le() as u32);
        bytes
    };
    buckets >= 4 && buckets.is_power_of_two() && {
        let control = first_four(word);
        control != 0 && control == first_four(word + buckets.max(GROUP))
    }
}

/// Reads memory through a pipe, so that a page that another thread unmaps meanwhile is an error and not a fault.
struct Reader(PipeReader, PipeWriter);

impl Reader {
    fn new() -> io::Result<Self> {
        io::pipe().map(|(from, to)| Self(from, to))
    }

    /// Leaves out null words and unreadable pages.
    fn for_each_word(&mut self, range: Range<u64>, mut visit: impl FnMut(u64)) {
        let (mut start, mut buffer) = (range.start.next_multiple_of(8), [0; CHUNK as usize]);
        while start < range.end {
            let end = (start + 1).next_multiple_of(CHUNK).min(range.end);
            let source = std::ptr::without_provenance(start as usize);
            // SAFETY: the kernel checks the range, and only reads it.
            let written = unsafe { libc::write(self.1.as_raw_fd(), source, (end - start) as usize) };
            let bytes = &mut buffer[..written.max(0) as usize];
            if self.0.read_exact(bytes).is_ok() {
                let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
                words.filter(|&word| word != 0).for_each(&mut visit);
            }
            start = end;
        }
    }
}

/// `gpucheck_heap_find`: a block's start and size, or zeros.
type Find = extern "C" fn(address: usize) -> Block;

#[repr(C)]
struct Block {
    start: usize,
    bytes: usize,
}

/// The live `malloc` block that holds this address, or ends at it.
pub fn heap_block(address: u64) -> Option<Range<u64>> {
    static FIND: OnceLock<Option<Find>> = OnceLock::new();
    let Block { start, bytes } = (*FIND.get_or_init(connect))?(address as usize);
    (start != 0).then(|| start as u64..(start + bytes) as u64)
}

/// An executable with its own `malloc` or `free` bypasses the library, so try that it sees a block come and go.
fn connect() -> Option<Find> {
    // SAFETY: the symbol has that type. The block is freed once and never used.
    unsafe {
        let (find, block) =
            (crate::Library::EVERY.function::<Find>(c"gpucheck_heap_find")?, std::hint::black_box(libc::malloc(1)));
        let is_seen = find(block.addr()).start != 0;
        libc::free(block);
        (is_seen && find(block.addr()).start == 0).then_some(find)
    }
}
