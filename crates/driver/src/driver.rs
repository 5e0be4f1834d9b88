//! All that the driver knows, in one value under one lock.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use gpucheck_report::Unsupported;
use gpucheck_report::protocol::{Event, Settings};
use gpucheck_sim::{Simulator, StreamId};

use crate::annotations::Permits;
use crate::api::{self, HostFunctions, ThreadState};
use crate::error::Code;
use crate::handle::Table;
use crate::host::{Process, Thread};
use crate::model::Model;
use crate::watcher::Watcher;

pub(crate) struct Driver {
    pub(crate) simulator: Simulator,
    pub(crate) process: Process,
    pub(crate) settings: Settings,
    pub(crate) model: Model,
    /// Empty until `cuInit` succeeds.
    pub(crate) devices: Vec<api::Device>,
    /// What every call returns once we cannot go on: after a bug of ours, or with settings that we cannot follow.
    pub(crate) breakdown: Option<Code>,
    /// The error of a stopped launch, from the first wait that showed it to the host.
    pub(crate) sticky_error: Option<Code>,
    /// A call was refused as unsupported. What the program does next says nothing about the program.
    pub(crate) has_refused: bool,
    /// Takes only the frees that the host does itself, so it never waits.
    pub(crate) host_stream: StreamId,
    /// What is left for [`crate::session::Session::linger`].
    pub(crate) time_to_linger: Duration,
    /// The ids of the allocations that have `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    pub(crate) synchronous_memory: BTreeSet<u32>,
    pub(crate) threads: BTreeMap<Thread, ThreadState>,
    pub(crate) host_functions: HostFunctions,
    pub(crate) watcher: Watcher,
    /// The starts of the pinned allocations that were asked for as write-combined.
    pub(crate) write_combined: BTreeSet<u64>,
    /// The addresses that graphs allocate, each with its device and its size.
    pub(crate) graph_memory: BTreeMap<u64, (usize, u64)>,
    pub(crate) virtual_memory: api::VirtualMemory,
    pub(crate) registers: api::Registers,
    /// By the place in the host's memory that each is passed from: the address and the size of a pool's pieces.
    pub(crate) pieces: BTreeMap<u64, (u64, u64)>,
    /// The starts of the allocations that an interpreter held as it began to exit.
    pub(crate) held_by_script: Option<HashSet<u64>>,
    pub(crate) permits: Permits,
    pub(crate) objects: Objects,
}

#[derive(Default)]
pub(crate) struct Objects {
    pub(crate) contexts: Table<api::Context>,
    pub(crate) streams: Table<api::Stream>,
    pub(crate) events: Table<api::Event>,
    pub(crate) modules: Table<api::Module>,
    pub(crate) functions: Table<api::Function>,
    pub(crate) libraries: Table<api::Library>,
    pub(crate) kernels: Table<api::LibraryKernel>,
    pub(crate) links: Table<api::Link>,
    pub(crate) pools: Table<api::Pool>,
    pub(crate) captures: Table<api::Capture>,
    pub(crate) graphs: Table<api::Graph>,
    pub(crate) nodes: Table<api::Node>,
    pub(crate) executables: Table<api::Executable>,
    pub(crate) arrays: Table<api::CudaArray>,
    /// With the surfaces, by the handles that the simulator has given them.
    pub(crate) textures: BTreeMap<u64, api::TextureObject>,
}

impl Driver {
    pub(crate) fn start() -> Self {
        let (process, settings) = Process::attach();
        Self::new(process, settings)
    }

    pub(crate) fn new(process: Process, settings: Result<Settings, String>) -> Self {
        let chosen = settings.and_then(|settings| match settings.device {
            None => Ok((settings, Model::DEFAULT)),
            Some(number) => Model::find(number).map(|model| (settings, model)).ok_or(format!("the device sm_{number}")),
        });
        let breakdown = chosen.is_err().then_some(Code::SYSTEM_DRIVER_MISMATCH);
        let (settings, model) = chosen.unwrap_or_else(|what| {
            process.record(&Event::Unsupported { unsupported: Unsupported::new(what) });
            (Settings::default(), Model::DEFAULT)
        });
        let mut simulator = Simulator::new(settings.clone(), process.as_host(settings.deadline_ms));
        simulator.set_live(true);
        Self {
            host_stream: simulator.create_stream(),
            simulator,
            process,
            settings,
            model,
            devices: Vec::new(),
            breakdown,
            sticky_error: None,
            has_refused: false,
            time_to_linger: Duration::from_secs(1),
            synchronous_memory: BTreeSet::new(),
            threads: BTreeMap::new(),
            host_functions: HostFunctions::default(),
            watcher: Watcher::default(),
            write_combined: BTreeSet::new(),
            graph_memory: BTreeMap::new(),
            virtual_memory: api::VirtualMemory::default(),
            registers: api::Registers::default(),
            pieces: BTreeMap::new(),
            held_by_script: None,
            permits: Permits::default(),
            objects: Objects::default(),
        }
    }

    /// The state of the calling thread.
    pub(crate) fn thread(&mut self) -> &mut ThreadState {
        self.threads.entry(Thread::current()).or_default()
    }
}
