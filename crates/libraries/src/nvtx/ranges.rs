//! NVTX's ranges. The driver names those that a thread has open in the findings of that thread's calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::Ptr;
use crate::driver::name_range;

const LONGEST_NAME: usize = 200;
/// A range's id has its thread above this bit, since another thread may end it.
const THREAD_SHIFT: u32 = 40;

/// Registered strings and domains. A handle is an index from 1.
static TEXTS: Mutex<(Vec<String>, BTreeMap<String, usize>)> = Mutex::new((Vec::new(), BTreeMap::new()));

struct Thread {
    last_id: u64,
    /// By domain, the ids that it has pushed.
    stacks: BTreeMap<usize, Vec<u64>>,
}

thread_local! {
    static THREAD: RefCell<Thread> = {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        RefCell::new(Thread { last_id: COUNT.fetch_add(1, Ordering::Relaxed) << THREAD_SHIFT, stacks: BTreeMap::new() })
    };
}

/// `nvtxEventAttributes_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Attributes {
    unused: [u64; 4],
    kind: u32,
    message: Ptr<u8>,
}

fn characters<T: Copy + Into<u32>>(text: Ptr<T>) -> impl Iterator<Item = T> {
    (0..LONGEST_NAME).map_while(move |index| text.at(index).if_any().filter(|&it| it.into() != 0))
}

fn narrow(text: Ptr<u8>) -> String {
    String::from_utf8_lossy(&Vec::from_iter(characters(text))).into_owned()
}

fn wide(text: Ptr<u32>) -> String {
    characters(text).filter_map(char::from_u32).collect()
}

fn message(attributes: Ptr<Attributes>) -> String {
    match attributes.if_any().map(|it| (it.kind, it.message)) {
        Some((1, text)) => narrow(text),
        Some((2, text)) => wide(text.cast()),
        Some((3, handle)) => {
            let texts = &TEXTS.lock().unwrap_or_else(PoisonError::into_inner).0;
            texts.get((handle.address() as usize).wrapping_sub(1)).cloned().unwrap_or_default()
        }
        _ => String::new(),
    }
}

fn register(text: String) -> usize {
    let (texts, handles) = &mut *TEXTS.lock().unwrap_or_else(PoisonError::into_inner);
    *handles.entry(text).or_insert_with_key(|text| {
        texts.push(text.clone());
        texts.len()
    })
}

/// A thread that is ending has none.
fn with_thread<T>(change: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD.try_with(|thread| change(&mut thread.borrow_mut())).ok()
}

fn start(name: &str) -> u64 {
    let id = with_thread(|thread| {
        thread.last_id += 1;
        thread.last_id
    });
    id.inspect(|&id| name_range(id >> THREAD_SHIFT, id, name)).unwrap_or(0)
}

fn end(id: u64) {
    name_range(id >> THREAD_SHIFT, id, "");
}

/// This and `pop` give the level, from 0.
fn push(domain: usize, name: &str) -> c_int {
    let id = start(name);
    let level = with_thread(|thread| {
        let stack = thread.stacks.entry(domain).or_default();
        stack.push(id);
        stack.len() as c_int - 1
    });
    level.unwrap_or(-1)
}

fn pop(domain: usize) -> c_int {
    let level = with_thread(|thread| {
        let stack = thread.stacks.get_mut(&domain)?;
        stack.pop().map(end).map(|()| stack.len() as c_int)
    });
    level.flatten().unwrap_or(-1)
}

macro_rules! calls {
    ($($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub(super) extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            $body
        }
    )*};
}

calls! {
    nvtxRangeStartA(text: Ptr<u8>) -> u64 = start(&narrow(text));
    nvtxRangeStartW(text: Ptr<u32>) -> u64 = start(&wide(text));
    nvtxRangeStartEx(event: Ptr<Attributes>) -> u64 = start(&message(event));
    nvtxDomainRangeStartEx(_domain: usize, event: Ptr<Attributes>) -> u64 = start(&message(event));
    nvtxRangeEnd(id: u64) = end(id);
    nvtxDomainRangeEnd(_domain: usize, id: u64) = end(id);
    nvtxRangePushA(text: Ptr<u8>) -> c_int = push(0, &narrow(text));
    nvtxRangePushW(text: Ptr<u32>) -> c_int = push(0, &wide(text));
    nvtxRangePushEx(event: Ptr<Attributes>) -> c_int = push(0, &message(event));
    nvtxDomainRangePushEx(domain: usize, event: Ptr<Attributes>) -> c_int = push(domain, &message(event));
    nvtxRangePop() -> c_int = pop(0);
    nvtxDomainRangePop(domain: usize) -> c_int = pop(domain);
    nvtxDomainCreateA(name: Ptr<u8>) -> usize = register(narrow(name));
    nvtxDomainCreateW(name: Ptr<u32>) -> usize = register(wide(name));
    nvtxDomainRegisterStringA(_domain: usize, text: Ptr<u8>) -> usize = register(narrow(text));
    nvtxDomainRegisterStringW(_domain: usize, text: Ptr<u32>) -> usize = register(wide(text));
}
