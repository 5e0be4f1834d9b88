//! A simulator with a host that keeps what it is told.

#![allow(dead_code, unreachable_pub, reason = "each test file uses a part of it")]

pub mod kernel;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use gpucheck_report::protocol::{Event, Settings};
use gpucheck_report::{Finding, Location, Unsupported};
use gpucheck_sim::{
    Call, Cells, Deed, Extent, Guard, Host, HostBytes, HostStack, Launch, MemoryKind, ModuleId, Output, Owner, Place,
    Simulator, Source, StreamId, host_bytes,
};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub const CALL: Call = Call { name: "call", stack: HostStack(0) };

#[derive(Default)]
pub struct Seen {
    pub findings: Vec<Finding>,
    pub unsupported: Vec<Unsupported>,
    pub printed: Vec<u8>,
    /// By the page's number. The rest are open.
    pub guards: BTreeMap<u64, Guard>,
}

struct Recorder(Arc<Mutex<Seen>>);

impl Host for Recorder {
    fn record(&mut self, event: Event) {
        let mut seen = self.0.lock().unwrap();
        match event {
            Event::Finding { finding, .. } => seen.findings.push(*finding),
            Event::Count { id, count, .. } => seen.findings[id as usize].count = count,
            Event::Picture { id, picture } => seen.findings[id as usize].picture = picture,
            Event::Unsupported { unsupported } => seen.unsupported.push(unsupported),
            other => panic!("unexpected {other:?}"),
        }
    }

    fn locate(&mut self, _: HostStack) -> Option<Location> {
        None
    }

    fn has_memory_at(&mut self, _: u64) -> bool {
        false
    }

    fn map(&mut self, bytes: usize) -> Option<HostBytes> {
        Some(Box::new(Pages(vec![Cell::new(0); bytes + PAGE as usize], bytes)))
    }

    fn guardable(&mut self, buffer: Range<u64>, _: bool) -> Range<u64> {
        buffer.start..buffer.end.next_multiple_of(PAGE)
    }

    fn raise_guard(&mut self, pages: Range<u64>, to: Guard) -> bool {
        let guards = &mut self.0.lock().unwrap().guards;
        (pages.start / PAGE..pages.end / PAGE)
            .for_each(|page| _ = guards.entry(page).and_modify(|it| *it = to.max(*it)).or_insert(to));
        true
    }

    fn lower_guard(&mut self, pages: Range<u64>, to: Guard) {
        self.0
            .lock()
            .unwrap()
            .guards
            .range_mut(pages.start / PAGE..pages.end / PAGE)
            .for_each(|(_, it)| *it = to.min(*it));
    }

    fn print(&mut self, _: Output, text: &[u8]) {
        self.0.lock().unwrap().printed.extend(text);
    }

    fn is_past_deadline(&mut self) -> bool {
        true
    }
}

const PAGE: u64 = 4096;

/// So many of the cells, from the start of a page.
struct Pages(Vec<Cell<u8>>, usize);

impl AsRef<[Cell<u8>]> for Pages {
    fn as_ref(&self) -> &[Cell<u8>] {
        &self.0[self.0.as_ptr().align_offset(PAGE as usize)..][..self.1]
    }
}

/// The target of a download, which hands its bytes back when the simulator drops it.
struct Download(Vec<Cell<u8>>, Arc<Mutex<Vec<u8>>>);

impl AsRef<[Cell<u8>]> for Download {
    fn as_ref(&self) -> &[Cell<u8>] {
        &self.0
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        *self.1.lock().unwrap() = self.0.values();
    }
}

pub struct Gpu {
    pub simulator: Simulator,
    pub stream: StreamId,
    pub device: u32,
    pub seen: Arc<Mutex<Seen>>,
}

impl Gpu {
    pub fn new(settings: Settings) -> Self {
        let seen = Arc::default();
        let mut simulator = Simulator::new(settings, Box::new(Recorder(Arc::clone(&seen))));
        Self { stream: simulator.create_stream(), device: 0, simulator, seen }
    }

    pub fn try_load(&mut self, text: &str) -> Result<ModuleId, gpucheck_ptx::Error> {
        self.simulator.load_module(vec![Source { path: None, text: text.into() }], None, Owner(0), CALL)
    }

    #[track_caller]
    pub fn load(&mut self, text: &str) -> ModuleId {
        self.try_load(text).unwrap()
    }

    pub fn allocate(&mut self, bytes: usize) -> u64 {
        self.simulator.allocate(MemoryKind::Device, bytes as u64, Owner(0), CALL).unwrap()
    }

    pub fn upload(&mut self, bytes: &[u8]) -> u64 {
        self.upload_to(MemoryKind::Device, bytes)
    }

    pub fn upload_to(&mut self, kind: MemoryKind, bytes: &[u8]) -> u64 {
        let address = self.simulator.allocate(kind, bytes.len() as u64, Owner(0), CALL).unwrap();
        let extent = Extent::linear(bytes.len() as u64);
        let from = Place::Pageable(host_bytes(bytes.to_vec()));
        self.simulator.copy(self.stream, Place::Address(address).into(), from.into(), extent, CALL).unwrap();
        address
    }

    pub fn download(&mut self, address: u64, bytes: usize) -> Vec<u8> {
        let result = Arc::default();
        let to = Place::Pageable(Box::new(Download(vec![Cell::new(0); bytes], Arc::clone(&result))));
        self.simulator
            .copy(self.stream, to.into(), Place::Address(address).into(), Extent::linear(bytes as u64), CALL)
            .unwrap();
        std::mem::take(&mut *result.lock().unwrap())
    }

    /// Each argument is the bytes of one parameter.
    pub fn launch(
        &mut self,
        module: ModuleId,
        name: &str,
        [grid, block]: [[u32; 3]; 2],
        dynamic_shared_bytes: u32,
        values: &[&[u8]],
    ) {
        let kernel = self.simulator.kernel(module, name).unwrap();
        let mut arguments = Vec::new();
        for (parameter, value) in self.simulator.kernel_info(kernel).unwrap().parameters.into_iter().zip(values) {
            arguments.resize(parameter.start, 0);
            arguments.extend(&value[..parameter.len().min(value.len())]);
        }
        let launch = Launch {
            kernel,
            grid,
            block,
            dynamic_shared_bytes,
            arguments,
            passed: Vec::new(),
            is_cooperative: false,
            is_early: false,
            most_children: 2048,
            cluster: self.simulator.kernel_info(kernel).unwrap().required_cluster,
            resident_blocks: 64,
            multiprocessors: 8,
            heap_bytes: 1 << 20,
            stack_bytes: 1 << 10,
            limits: Default::default(),
            owner: Owner(0),
            device: self.device,
        };
        self.simulator.launch(self.stream, launch, CALL);
    }

    pub fn synchronize(&mut self) {
        let mark = self.simulator.mark(self.stream);
        assert!(self.simulator.observe(&mark));
    }

    /// The host's own access, which the simulator hears of only if it meets a guard.
    pub fn touch(&mut self, bytes: Range<u64>, deed: Deed) {
        self.simulator.update_guards();
        let least = if deed == Deed::Read { Guard::Closed } else { Guard::ReadOnly };
        let pages = bytes.start / PAGE..bytes.end.div_ceil(PAGE);
        if self.seen.lock().unwrap().guards.range(pages).any(|(_, &guard)| guard >= least) {
            self.simulator.check_host(0, bytes, deed, &mut || HostStack(0));
        }
    }

    /// The kind of each finding so far, and then each gap.
    pub fn complaints(&self) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        let gaps = seen.unsupported.iter().map(|gap| format!("unsupported: {}", gap.what));
        seen.findings.iter().map(|finding| finding.kind.to_string()).chain(gaps).collect()
    }
}

/// How many random cases a property test tries. `GPUCHECK_ORACLE_CASES=100000` makes a long run.
pub fn oracle_cases() -> u64 {
    std::env::var("GPUCHECK_ORACLE_CASES").map_or(1500, |cases| cases.parse().unwrap())
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}
