//! What all the blocks of one launch share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpucheck_report::protocol::{OnFault, Settings};
use gpucheck_report::{Checker, Kind};

use super::bounds::Bounds;
use super::child::Nursery;
use super::cluster::Spares;
use super::gang::Spans;
use super::handler::Handlers;
use super::kin::Cleared;
use super::policy::{BlockQueue, Policy};
use super::schedule::Polls;
use super::tracking::UnwrittenLoads;
use super::updates::Updates;
use super::watch::Watch;
use crate::check::Findings;
use crate::check::race::{
    Descent, HostStore, Knowledge, LaunchOrder, LaunchRecord, Operation, Signals, StreamClock, Timeline,
};
use crate::lanes::{Row, truth};
use crate::memory::{AllocId, Bytes, Memory};
use crate::program::{Area, LEADS, Preset, Program};
use crate::seed::Seed;
use crate::{Call, Cells, Launch, Limits, MemoryKind, Owner, Passed, StickyError};

const STEPS_BETWEEN_DEADLINE_CHECKS: u64 = 1 << 16;

pub(crate) struct Environment<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) findings: &'a mut Findings,
    pub(crate) memory: &'a mut Memory,
    pub(crate) timeline: &'a mut Timeline,
    pub(crate) spares: &'a mut Spares,
    /// What the host has waited for.
    pub(crate) host: &'a StreamClock,
    /// A call in which it waits now.
    pub(crate) waiter: Option<Call>,
    /// A launch with more instructions than this left may use several cores.
    pub(crate) least_shared_steps: u64,
    /// How many a kernel runs before its warps run in lockstep.
    pub(crate) steps_alone: u64,
}

/// A launch's place in the order.
pub(crate) struct Entrance {
    pub(crate) operation: Operation,
    pub(crate) descent: Descent,
    /// What its threads know besides.
    pub(crate) known: Knowledge,
    /// How many launches the host had made by then.
    pub(crate) number: u64,
    /// How many ancestors are running while it does.
    pub(crate) depth: u32,
}

pub(super) struct LaunchState {
    pub(super) record: Arc<LaunchRecord>,
    pub(super) number: u64,
    pub(super) clusters: u64,
    /// How many of those have started or been cancelled.
    pub(super) started: u64,
    pub(super) queue: BlockQueue,
    pub(super) nursery: Nursery,
    /// Whether some block has waited for the launch ahead before it let the next one start.
    pub(super) has_waited_first: bool,
    /// For the operands of an instruction of the whole warp.
    pub(super) scratch: Vec<Row>,
    pub(super) arguments: Vec<u8>,
    pub(super) passed: Vec<Passed>,
    pub(super) bounds: Bounds,
    /// How many invalid accesses there have been since the last that told something new, and how much is known.
    pub(super) idle_faults: (u32, usize),
    pub(super) threads_per_block: u32,
    is_explicit_cluster: bool,
    pub(super) dynamic_shared_bytes: usize,
    pub(super) multiprocessors: u32,
    pub(super) heap_bytes: u64,
    pub(super) stack_bytes: u64,
    pub(super) owner: Owner,
    pub(super) limits: Limits,
    pub(super) seed: Seed,
    pub(super) policy: Policy,
    pub(super) first_lane: u32,
    pub(super) watch: Watch,
    pub(super) stops_on_fault: bool,
    /// See `blind`. The second says that some place has been named as undecided.
    pub(super) is_blind: bool,
    pub(super) is_undecided: bool,
    pub(super) is_helper: bool,
    pub(super) put_off: Updates,
    pub(super) handlers: Handlers,
    pub(super) cleared: [Cleared; LEADS],
    pub(super) spans: Spans,
    arguments_address: u64,
    workspace_address: u64,
    pub(super) error: Option<StickyError>,
    pub(super) steps: u64,
    /// From how many steps on its warps run in lockstep.
    pub(super) gangs_from: u64,
    last_deadline_check: u64,
    /// How often the policy has been asked whether to preempt a block.
    pub(super) chances: u64,
    /// Simulated time beyond the steps.
    pub(super) clock: u64,
    pub(super) has_read_clock: bool,
    /// What the clock reads while it is held still.
    pub(super) held_clock: Option<u64>,
    /// Grows with every write that may have changed shared or global memory.
    pub(super) changes: u64,
    pub(super) polls: Polls,
    /// The page of the last access that was in no allocation, and what kind of fault that made it.
    pub(super) last_host_page: Option<(u64, Kind)>,
    pub(super) order: LaunchOrder,
    pub(super) signals: Signals,
    pub(super) signal_count: u64,
    /// The allocations that last as long as the launch.
    pub(super) temporaries: Vec<AllocId>,
    pub(super) unwritten_loads: UnwrittenLoads,
}

impl LaunchState {
    pub(super) fn new(
        environment: &mut Environment<'_>,
        program: &Arc<Program>,
        launch: &Launch,
        Entrance { operation, descent, known, number, depth }: Entrance,
    ) -> Self {
        let call = operation.call;
        let mut arguments = launch.arguments.clone();
        arguments.resize(program.parameters.last().map_or(0, |last| last.end), 0);
        let buffer_at =
            |&offset: &usize| environment.memory.nearest(u64::from_le_bytes(*arguments.get(offset..)?.first_chunk()?));
        let variables = program.written_addresses.iter().filter_map(|&it| environment.memory.nearest(it));
        let written = program
            .written_arguments
            .as_ref()
            .map(|offsets| offsets.iter().filter_map(buffer_at).chain(variables).collect());
        let (&Launch { grid, block, device, .. }, cluster) = (launch, launch.cluster.unwrap_or([1; 3]));
        let record = Arc::new(LaunchRecord {
            operation,
            program: Arc::clone(program),
            grid,
            block,
            cluster,
            device,
            descent,
            written,
        });
        let clusters = record.blocks() / u64::from(record.blocks_per_cluster());
        let mut order = LaunchOrder::default();
        order.inherited = known;
        let is_on = environment.findings.is_on(Checker::Memcheck);
        let bounds = if is_on { Bounds::new(environment.memory, program, launch) } else { Bounds::default() };
        if environment.findings.is_on(Checker::Initcheck) {
            environment.memory.note_writer(&record, &arguments);
        }
        let mut temporaries: Vec<AllocId> = Vec::new();
        let mut temporary = |kind, bytes: Vec<u8>| {
            let id = environment.memory.add(kind, Bytes::of(bytes), launch.owner, call);
            temporaries.extend(id);
            id.map_or(0, |id| environment.memory[id].start)
        };
        let needs_arguments = program.presets.contains(&Preset::ArgumentsAddress(0));
        let (seed, watch) = (Seed(environment.settings.seed), Watch::new(environment.findings));
        let may_form_gangs = Policy(seed).is_orderly()
            && watch.follows_order()
            && !(program.gang_handlers.is_empty() || program.has_raced.load(Relaxed) || environment.findings.is_blind);
        Self {
            arguments_address: if needs_arguments { temporary(MemoryKind::Arguments, arguments.clone()) } else { 0 },
            workspace_address: if launch.is_cooperative { temporary(MemoryKind::Workspace, vec![0; 64]) } else { 0 },
            record,
            number,
            clusters,
            started: 0,
            queue: Policy(seed).queue(clusters),
            nursery: Nursery::new(program, launch, depth),
            has_waited_first: false,
            scratch: Vec::new(),
            arguments,
            passed: launch.passed.clone(),
            bounds,
            idle_faults: (0, 0),
            threads_per_block: launch.block.iter().product(),
            is_explicit_cluster: launch.cluster.is_some(),
            dynamic_shared_bytes: launch.dynamic_shared_bytes as usize,
            multiprocessors: launch.multiprocessors.max(1),
            heap_bytes: launch.heap_bytes,
            owner: launch.owner,
            stack_bytes: launch.stack_bytes,
            limits: launch.limits.clone(),
            seed,
            policy: Policy(seed),
            first_lane: Policy(seed).first_lane(),
            watch,
            is_blind: environment.findings.is_blind,
            is_undecided: false,
            is_helper: false,
            put_off: Updates::default(),
            stops_on_fault: environment.settings.on_fault == OnFault::Error,
            handlers: Handlers::choose(),
            cleared: Default::default(),
            spans: Spans::default(),
            gangs_from: if may_form_gangs {
                environment.steps_alone.saturating_sub(program.steps.load(Relaxed))
            } else {
                u64::MAX
            },
            error: None,
            steps: 0,
            last_deadline_check: 0,
            chances: 0,
            clock: 0,
            has_read_clock: false,
            held_clock: None,
            signals: Signals::default(),
            signal_count: 0,
            changes: 0,
            polls: Polls::default(),
            last_host_page: None,
            order,
            temporaries,
            unwritten_loads: UnwrittenLoads::default(),
        }
    }

    /// Whether its blocks are on their own, start in order, and know nothing but their stream's past.
    pub(super) fn is_self_contained(&self) -> bool {
        self.record.cluster == [1; 3]
            && self.policy.is_orderly()
            && self.order.inherited.is_empty()
            && !(self.is_blind || self.order.has_news || self.record.program.is_plain)
    }

    pub(super) fn for_helper(&self) -> Self {
        Self {
            record: Arc::clone(&self.record),
            arguments: self.arguments.clone(),
            passed: self.passed.clone(),
            bounds: self.bounds.clone(),
            limits: self.limits.clone(),
            is_helper: true,
            put_off: Updates::default(),
            spans: Spans::default(),
            gangs_from: if self.gangs_from == u64::MAX { u64::MAX } else { 0 },
            watch: Watch::ALL,
            steps: 0,
            last_deadline_check: 0,
            queue: self.policy.queue(0),
            nursery: Nursery::default(),
            scratch: Vec::new(),
            cleared: Default::default(),
            polls: Polls::default(),
            order: LaunchOrder::default(),
            signals: Signals::default(),
            temporaries: Vec::new(),
            unwritten_loads: UnwrittenLoads::default(),
            ..*self
        }
    }

    /// Its device, and what that may touch.
    pub(super) fn user(&self) -> (u32, &Limits) {
        (self.record.device, &self.limits)
    }

    /// Whether a flag that we saw the host store has changed since, as it can unseen while the launch runs.
    pub(super) fn has_missed_a_store(&self, memory: &Memory) -> bool {
        self.order.host_stores.iter().any(|HostStore { buffer, address, value, .. }| {
            let (offset, store) = ((address - memory[*buffer].start) as usize, memory[*buffer].store.as_ref());
            memory.touched.flags.contains(address)
                || store.is_none_or(|it| it.bytes.get()[offset..][..value.len()].values() != *value)
        })
    }

    /// Asks the host only now and then, and takes the chance to record the counts of findings.
    pub(super) fn is_overdue(&mut self, environment: &mut Environment<'_>) -> bool {
        // A step that joins clocks can take as long as thousands of others.
        if self.steps - self.last_deadline_check < STEPS_BETWEEN_DEADLINE_CHECKS && self.order.flags.is_empty() {
            return false;
        }
        self.last_deadline_check = self.steps;
        environment.findings.flush();
        environment.settings.deadline_ms.is_some() && environment.findings.host().is_past_deadline()
    }

    /// The value for a warp. Those that differ from block to block are set when a block starts.
    pub(super) fn preset(&self, preset: Preset, first_thread: u32) -> Row {
        let LaunchRecord { grid, block, program, .. } = &*self.record;
        let half = |address: u64, half: u8| (address >> (32 * half)) as u32;
        Row::splat(match preset {
            Preset::Constant(value) => value,
            Preset::Garbage => u64::from_le_bytes(self.seed.garbage(0)) as u32,
            Preset::Argument { offset, size, is_signed } => {
                let mut bytes = [0; 4];
                bytes[4 - usize::from(size)..].copy_from_slice(&self.arguments[offset as usize..][..size.into()]);
                let (value, shift) = (u32::from_le_bytes(bytes), 32 - 8 * size);
                if is_signed { (value as i32 >> shift) as u32 } else { value >> shift }
            }
            Preset::ArgumentsAddress(which) => half(self.arguments_address, which),
            Preset::WorkspaceAddress(which) => half(self.workspace_address, which),
            Preset::ThreadIndex(axis) => {
                let (below, side): (u32, _) = (block[..usize::from(axis)].iter().product(), block[usize::from(axis)]);
                return match below == 1 && side % 32 == 0 {
                    true => Row::from_fn(|lane| first_thread % side + lane as u32),
                    false => Row::from_fn(|lane| (first_thread + lane as u32) / below % side),
                };
            }
            Preset::BlockSize(axis) => block[usize::from(axis)],
            Preset::GridSize(axis) => grid[usize::from(axis)],
            Preset::ClusterSize(axis) => self.record.cluster[usize::from(axis)],
            Preset::Clusters(axis) => self.record.clusters()[usize::from(axis)],
            Preset::Ranks => self.record.blocks_per_cluster(),
            Preset::IsExplicitCluster => truth(self.is_explicit_cluster),
            Preset::BlockIndex(_)
            | Preset::ClusterIndex(_)
            | Preset::IndexInCluster(_)
            | Preset::Rank
            | Preset::Multiprocessor => 0,
            Preset::Lane => return Row::from_fn(|lane| lane as u32),
            Preset::Warp => first_thread / 32,
            Preset::LaneMask([below, at, above]) => {
                let part = |wanted: bool, mask: u32| if wanted { mask } else { 0 };
                return Row::from_fn(|lane| {
                    part(below, (1 << lane) - 1) | part(at, 1 << lane) | part(above, !1 << lane)
                });
            }
            Preset::Multiprocessors => self.multiprocessors,
            Preset::DynamicSharedBytes => self.dynamic_shared_bytes as u32,
            Preset::TotalSharedBytes => {
                (self.dynamic_shared_bytes
                    + program
                        .shared
                        .iter()
                        .filter_map(|variable| variable.bytes.filter(|_| variable.area == Area::Declared))
                        .sum::<usize>()) as u32
            }
        })
    }
}
