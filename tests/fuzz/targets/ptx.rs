//! PTX through parsing, lowering and execution.
#![no_main]

use gpucheck_report::Location;
use gpucheck_report::protocol::{CoverageLevel, Event, Settings};
use gpucheck_sim::{
    Call, Extent, Host, HostBytes, HostStack, Launch, MemoryKind, Output, Owner, Place, Simulator, Source,
};

const CALL: Call = Call { name: "call", stack: HostStack(0) };
const NUMBERS: [&str; 12] =
    ["0", "1", "3", "-1", "33", "64", "65536", "2147483647", "4294967295", "1099511627775", "0x7fffffffffffffff", "-4"];

struct Impatient;

impl Host for Impatient {
    fn record(&mut self, _: Event) {}
    fn print(&mut self, _: Output, _: &[u8]) {}

    fn locate(&mut self, _: HostStack) -> Option<Location> {
        None
    }

    fn has_memory_at(&mut self, _: u64) -> bool {
        false
    }

    fn map(&mut self, bytes: usize) -> Option<HostBytes> {
        (bytes < 1 << 20).then(|| gpucheck_sim::host_bytes(vec![0; bytes]))
    }

    fn is_past_deadline(&mut self) -> bool {
        true
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let settings = Settings { deadline_ms: Some(0), coverage: CoverageLevel::Lines, ..Settings::default() };
    let mut simulator = Simulator::new(settings, Box::new(Impatient));
    let source = Source { path: None, text: String::from_utf8_lossy(bytes).into_owned() };
    let Ok(module) = simulator.load_module(vec![source], None, Owner(0), CALL) else { return };
    if bytes.len().is_multiple_of(8) {
        simulator.forget_contents();
    }
    let stream = simulator.create_stream();
    for kernel in simulator.kernels(module).into_iter().take(3) {
        let (info, mut arguments) = (simulator.kernel_info(kernel).unwrap(), Vec::new());
        for parameter in info.parameters {
            let buffer = simulator.allocate(MemoryKind::Device, 2048, Owner(0), CALL).unwrap();
            simulator.fill(stream, Place::Address(buffer).into(), &[1, 0, 0, 0], Extent::linear(1024), CALL).unwrap();
            arguments.resize(parameter.start, 0);
            arguments.extend(if parameter.len() == 8 { buffer } else { 70 }.to_le_bytes().iter().take(parameter.len()));
        }
        let (grid, block, owner) = ([2, 1, 1], [40, 1, 1], Owner(0));
        let (dynamic_shared_bytes, resident_blocks, multiprocessors, heap_bytes) = (512, 2, 2, 1 << 16);
        let is_cooperative = true;
        let launch = Launch {
            kernel,
            grid,
            block,
            dynamic_shared_bytes,
            arguments,
            is_cooperative,
            cluster: None,
            is_early: false,
            most_children: 64,
            resident_blocks,
            multiprocessors,
            heap_bytes,
            passed: Vec::new(),
            stack_bytes: 1 << 10,
            limits: Default::default(),
            owner,
            device: 0,
        };
        // The driver refuses these.
        if info.static_shared_bytes <= 228 << 10 {
            simulator.launch(stream, launch, CALL);
        }
    }
});

// Most changes to bytes only break the syntax, so most changes are to whole words and lines.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let (mut random, text) =
        (fastrand::Rng::with_seed(seed.into()), String::from_utf8_lossy(&data[..size]).into_owned());
    let by_line = random.u8(..4) == 0;
    let mut parts: Vec<&str> = match by_line {
        true => text.split_inclusive('\n').collect(),
        false => words(&text),
    };
    if parts.is_empty() || random.u8(..5) == 0 {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    }
    let is_word = |index: &usize| by_line || parts[*index].ends_with(char::is_alphanumeric);
    let at = (0..20).map(|_| random.usize(..parts.len())).find(is_word).unwrap_or(0);
    let alike = (0..50)
        .map(|_| parts[random.usize(..parts.len())])
        .find(|other| by_line || other.get(..1) == parts[at].get(..1) && *other != parts[at]);
    match (by_line, random.u8(..3)) {
        (true, 0) => drop(parts.remove(at)),
        (true, _) => parts.insert(at, alike.unwrap_or_default()),
        (false, _) if parts[at].starts_with(|c: char| c.is_ascii_digit()) => {
            parts[at] = NUMBERS[random.usize(..NUMBERS.len())]
        }
        (false, _) => parts[at] = alike.unwrap_or_default(),
    }
    let changed = parts.concat();
    let size = changed.len().min(most).min(data.len());
    data[..size].copy_from_slice(&changed.as_bytes()[..size]);
    size
});

/// A `.` or a `%` starts a word, and any other mark is one by itself.
fn words(text: &str) -> Vec<&str> {
    let is_inner = |c: char| c.is_alphanumeric() || c == '_';
    let starts_one =
        |&(at, c): &(usize, char)| !is_inner(c) || !text[..at].ends_with(|c| is_inner(c) || c == '.' || c == '%');
    let starts: Vec<usize> = text.char_indices().filter(starts_one).map(|(at, _)| at).chain([text.len()]).collect();
    starts.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}
