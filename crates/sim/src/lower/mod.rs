//! Turns a kernel's syntax into a [`Program`], at its first launch.
//!
//! Each function becomes basic blocks over 32-bit planes (`builder` and the files for each kind of instruction). Its
//! blocks are put in an order that reconverges (`layout`), the loads that seed a compare-and-swap are made strong
//! (`seeds`), copies are removed (`simplify`), what is the same for every block is moved out (`hoist`), loads of one base get a lead (`kin`), and planes share rows
//! by liveness (`allocate`). An instruction that we lack becomes a block's end that says so, and matters only if reached.

mod allocate;
mod arithmetic;
mod builder;
mod call;
mod cluster;
mod fields;
mod frame;
mod fuse;
mod hoist;
mod ir;
mod kin;
mod last;
mod layout;
mod matrix;
mod mbarrier;
mod memory;
mod module;
mod nan;
mod operand;
mod packed;
mod parameter;
mod place;
mod provenance;
mod runtime;
mod seeds;
mod simplify;
mod sparse;
mod special;
mod sync;
mod tensor;
mod tensor_core;
mod texture;
mod tickets;
mod validate;
mod video;
mod warpgroup;
mod written;

use std::ops::Range;

use gpucheck_ptx as ptx;
use gpucheck_report::{Unsupported, demangle};
use rustc_hash::FxHashMap;

pub use self::builder::WITHOUT_EFFECT;
pub(crate) use self::frame::FRAME_NAME;
use self::ir::{Plane, Routine};
pub use self::module::Source;
use self::module::Unit;
pub(crate) use self::module::{Module, Symbol, bytes_in};
pub use self::video::VIDEO_OPCODES;
use crate::address::{self, LOCAL_WINDOW};
use crate::check::race::MAX_SITES;
use crate::class::{Reach, Scope};
use crate::isa::{Collective, Modifiers};
use crate::lanes::Row;
use crate::passed::Reading;
use crate::program::{
    Access, Action, Area, BasicBlock, Choice, ClusterStep, Detail, End, Fixed, Function, Kin, LEAD_AT, Op, Path, Place,
    Preset, Program, RowId, SharedVariable, Site,
};

/// Where each parameter of a kernel lies in its arguments.
pub(crate) fn parameter_layout(kernel: &ptx::Function) -> Vec<Range<usize>> {
    let mut end = 0_usize;
    let place = |parameter: &ptx::Variable| {
        let start = end.next_multiple_of(parameter.align as usize);
        end = start + parameter.bytes().min(u32::MAX.into()) as usize;
        start..end
    };
    kernel.parameters.iter().map(place).collect()
}

fn reading(parameter: &ptx::Variable) -> Reading {
    match parameter.element {
        _ if parameter.count != 1 => Reading::Opaque,
        ty if ty.is_float() => Reading::Float,
        ty if ty.name().starts_with(['u', 's']) => Reading::Integer,
        _ => Reading::Opaque,
    }
}

/// What the functions of one program share while they are lowered.
#[derive(Default)]
struct Tables {
    presets: Vec<Preset>,
    preset_planes: FxHashMap<Preset, Plane>,
    shared: Vec<SharedVariable>,
    /// By the variable's function, if it is in one, and its index. None is dynamic shared memory.
    shared_indices: FxHashMap<Option<(Option<usize>, usize)>, usize>,
    local_names: Vec<Box<str>>,
    sites: Vec<Site>,
    places: Vec<Place>,
    kin: Vec<Box<[Kin]>>,
    reach: Reach,
    /// How much of the low 18 bits of shared addresses the static variables have taken, from the top down.
    static_span: u32,
    /// The kernel, if it has tensor copies.
    packed_kernel: Option<usize>,
    checks_nan: bool,
}

impl Tables {
    fn preset(&mut self, preset: Preset) -> Plane {
        *self.preset_planes.entry(preset).or_insert_with(|| {
            self.presets.push(preset);
            Plane::of_preset(self.presets.len() - 1)
        })
    }
}

pub(crate) type Lowering = Result<Program, Box<Unsupported>>;

pub(crate) fn lower(module: &Module, kernel: usize, is_plain: bool, checks_nan: bool, choice: Choice) -> Lowering {
    let syntax = &module.functions[kernel].syntax;
    let name = demangle(&syntax.name);
    let too_large = |what: &str| Box::new(Unsupported { kernel: Some(name.clone()), ..Unsupported::new(what) });
    let mut tables = Tables { checks_nan, ..Tables::default() };
    let routines =
        lower_reachable(module, kernel, is_plain, &mut tables).map_err(|error| too_large(&error.to_string()))?;
    if tables.sites.len() > MAX_SITES {
        return Err(too_large("a kernel with more than 2 million loads and stores"));
    }
    let Tables { presets, shared, local_names, sites, places, kin, reach, .. } = tables;
    let written: Option<Vec<_>> = routines.iter().map(|(_, routine)| written::written(routine, &presets)).collect();
    let externals = (0..module.functions.len()).filter(|&index| !module.functions[index].syntax.is_defined());
    let mut program = Program {
        is_plain,
        first_registers: warpgroup::first_registers(syntax),
        written_arguments: written.as_ref().map(|all| all.iter().flat_map(|it| it.arguments.clone()).collect()),
        written_addresses: written.iter().flatten().flat_map(|it| it.addresses.clone()).collect(),
        has_volatile_loads: sites.iter().any(|site| site.path == Path::Volatile && !site.class.writes()),
        has_bulk_copies: sites.iter().any(|site| site.path.is_async_proxy() && !site.class.writes()),
        id: address::of_function(0, kernel) ^ u64::from(module.id) << 32,
        name: name.clone(),
        externals: externals.map(|index| address::of_function(module.id, index)).collect(),
        row_count: presets.len(),
        presets,
        parameters: parameter_layout(syntax),
        readings: syntax.parameters.iter().map(reading).collect(),
        tensor_memory: shared.iter().position(|variable| variable.area == Area::Tensor),
        shared,
        local_names,
        sites,
        kin,
        places,
        reach,
        ..Program::default()
    };
    for (function, routine) in routines {
        emit(&mut program, &routine, address::of_function(module.id, function), choice)
            .ok_or_else(|| too_large("a kernel that needs more than 65,535 registers at once"))?;
    }
    let has = |is_it: fn(&ClusterStep) -> bool| {
        program.details.iter().any(|it| matches!(&it.action, Action::Cluster(step) if is_it(step)))
    };
    (program.maps_ranks, program.has_cluster_barrier) =
        (has(|step| matches!(step, ClusterStep::Map)), has(|step| matches!(step, ClusterStep::Arrive { .. })));
    if program.details.iter().any(|it| matches!(it.action, Action::Runtime(_))) {
        program.launchable = runtime::launchable(module);
    }
    let fences = program
        .details
        .iter()
        .filter_map(|it| if let Action::Fence { scope, .. } = it.action { Some(scope) } else { None });
    program.has_narrow_scopes =
        fences.chain(program.sites.iter().filter_map(|site| site.class.scope)).any(|it| it < Scope::Device);
    let is_shared_volatile =
        |it: &Detail| matches!(it.action, Action::Load(access) if access.path == Path::Volatile && !access.is_global);
    program.has_shared_volatile_loads = program.details.iter().any(is_shared_volatile);
    program.reached.make_room(program.details.len());
    if !(is_plain || program.maps_ranks || program.has_cluster_barrier || program.tensor_memory.is_some()) {
        let sums_commute = has_only_sums(&program);
        let handler = |op: &Op| (choice.in_gang)(&program.detail(op.detail).action, sums_commute);
        program.gang_handlers = program.ops.iter().map(handler).collect();
    }
    Ok(program)
}

/// Whether its strong accesses are all integer sums that order nothing, and whose old values nobody wants.
fn has_only_sums(program: &Program) -> bool {
    let is_sum =
        |it: &&Detail| matches!(it.action, Action::Atomic(_, op, _) if op.is_atomic_sum() && it.outputs.is_empty());
    let strong = program.sites.iter().filter(|site| site.class.scope.is_some());
    program.reach < Reach::Block && program.details.iter().filter(is_sum).count() == strong.count()
}

/// The kernel and all that it may call, each after those that it calls.
fn lower_reachable(
    module: &Module,
    kernel: usize,
    is_plain: bool,
    tables: &mut Tables,
) -> Result<Vec<(usize, Routine)>, ptx::Error> {
    let mut is_seen = vec![false; module.functions.len()];
    let (mut path, mut done, mut next) = (Vec::new(), Vec::new(), Some(kernel));
    loop {
        if let Some(function) = next.filter(|&function| !std::mem::replace(&mut is_seen[function], true)) {
            let mut routine = builder::build(module, function, tables)?;
            layout::order(&mut routine);
            seeds::strengthen_seeds(&mut routine, &mut tables.sites);
            spoil_unassigned(&mut routine, tables);
            simplify::simplify(&mut routine, tables, is_plain);
            fields::mark_field_loads(&mut routine, &tables.presets);
            if function == kernel {
                provenance::trace_addresses(&routine, &tables.presets, &mut tables.sites);
                last::mark_last_atomics(&mut routine);
                hoist::hoist(&mut routine, &tables.presets, is_plain);
            }
            if !is_plain {
                kin::add_leads(&mut routine, &mut tables.kin);
            }
            path.push((function, routine));
        }
        let Some((_, routine)) = path.last_mut() else { return Ok(done) };
        next = routine.callees.pop();
        if next.is_none() {
            done.extend(path.pop());
        }
    }
}

/// Reading a register that was never assigned is no fault, since correct compiler output does it. But it gives garbage,
/// so that a sum which was never cleared does not come out right by luck.
fn spoil_unassigned(routine: &mut Routine, tables: &mut Tables) {
    let place = routine.blocks[0].last.place;
    let spoil = |plane: Plane| {
        let is_predicate = routine.predicates.binary_search_by_key(&plane.index(), |it| it.index()).is_ok();
        let garbage = tables.preset(if is_predicate { Preset::Constant(u32::MAX) } else { Preset::Garbage });
        ir::Step { action: Action::Copy, outputs: vec![plane], inputs: vec![garbage], place, is_conditional: false }
    };
    let steps: Vec<_> = allocate::unassigned(routine).into_iter().map(spoil).collect();
    routine.blocks[0].steps.splice(..0, steps);
}

/// None if the rows run out.
fn emit(program: &mut Program, routine: &Routine, address: u64, choice: Choice) -> Option<()> {
    let is_fleeting = if program.is_plain { vec![false; routine.planes] } else { allocate::fleeting(routine) };
    let ((assigned, count), reads) = (allocate::assign_rows(routine, &is_fleeting), simplify::count_reads(routine));
    let (first_row, first_block) = (program.row_count, program.blocks.len() as u32);
    program.row_count += count;
    let rows = RowId::try_from(first_row).ok()?..RowId::try_from(program.row_count).ok()?;
    let row_of =
        |plane: &Plane| plane.preset().unwrap_or_else(|| first_row + assigned[plane.index()] as usize) as RowId;
    let add_detail = |program: &mut Program, step: &ir::Step| {
        let [outputs, inputs] = [&step.outputs, &step.inputs].map(|planes| planes.iter().map(row_of).collect());
        program.details.push(Detail { action: step.action, outputs, inputs, place: step.place });
        program.modifiers.push(if let Action::Lane(_, modifiers) = step.action {
            modifiers
        } else {
            Modifiers::default()
        });
        program.details.len() as u32 - 1
    };
    for block in &routine.blocks {
        let first_op = program.ops.len();
        for step in &block.steps {
            let mut rows = [0; 10];
            rows.iter_mut().zip(step.outputs.iter().chain(&step.inputs)).for_each(|(row, plane)| *row = row_of(plane));
            if let Action::Load(Access { lead: Some((slot, distance)), .. }) = step.action {
                rows[LEAD_AT..].copy_from_slice(&[slot.into(), distance]);
            }
            if let Action::Lane(..) = step.action
                && step.outputs.len() + step.inputs.len() <= Op::MARK_AT
                && step.outputs.iter().all(|plane| is_fleeting[plane.index()])
            {
                rows[Op::MARK_AT] = Op::WRITES_ALL_LANES;
            }
            if !matches!(step.action, Action::Copy) || rows[0] != rows[1] {
                let detail = add_detail(program, step);
                program
                    .reached
                    .places
                    .extend(matches!(step.action, Action::Guard { .. }).then_some((step.place, detail)));
                program.ops.push(Op { run: (choice.alone)(&step.action, program.is_plain), rows, detail });
            }
        }
        let end = match &block.end {
            End::Branch(target) => End::Branch(first_block + target),
            End::Table(targets) => End::Table(targets.iter().map(|target| first_block + target).collect()),
            end => end.clone(),
        };
        let (detail, input) = (add_detail(program, &block.last), block.last.inputs.first().map_or(0, row_of));
        program.reached.places.extend(block.places.iter().map(|&place| (place, detail)));
        let is_read = |output: usize| reads[block.last.outputs[output].index()] > 0;
        let fixed = fixed(&end, program.detail(detail), &program.presets, is_read).filter(|_| !program.is_plain);
        let (ops, next) = (first_op..program.ops.len(), first_block + block.next.unwrap_or(0));
        program.blocks.push(BasicBlock { fixed, ops, end, detail, input, next });
    }
    let parameters = routine.parameters.iter().map(row_of).collect();
    let is_pure = is_pure(routine, program);
    program.functions.push(Function { address, entry: first_block, parameters, rows, is_pure });
    Some(())
}

/// Whether it gives results, and affects nothing else but its own frame. The program has its callees, unless it is recursive.
fn is_pure(routine: &Routine, program: &Program) -> bool {
    let frame = Preset::Constant((LOCAL_WINDOW >> 32) as u32);
    let is_harmless = |step: &ir::Step| match step.action {
        Action::Store(_) => step.inputs[1].preset().is_some_and(|index| program.presets[index] == frame),
        Action::Load(access) => access.class.scope.is_none(),
        Action::Copy | Action::Lane(..) | Action::Guard { .. } | Action::Unguard | Action::Allocate { .. } => true,
        Action::CheckNan(..) | Action::Lead(..) => true,
        _ => false,
    };
    routine.blocks.iter().all(|block| {
        block.steps.iter().all(is_harmless)
            && match block.end {
                End::Jump | End::Branch(_) => true,
                End::Return => !block.last.inputs.is_empty(),
                End::Call(callee) => program.functions.iter().any(|it| Some(it.address) == callee && it.is_pure),
                _ => false,
            }
    })
}

fn fixed(end: &End, detail: &Detail, presets: &[Preset], is_read: impl Fn(usize) -> bool) -> Option<Box<Fixed>> {
    let End::Collective(operation) = end else { return None };
    let constant = |input: usize| match presets.get(usize::from(*detail.inputs.get(input)?))? {
        &Preset::Constant(value) => Some(value),
        _ => None,
    };
    (constant(detail.inputs.len() - 1)? == u32::MAX).then_some(())?;
    let (sources, in_range) = match operation {
        Collective::Shuffle(mode) => {
            let (sources, in_range) = mode.sources(&Row::splat(constant(1)?), &Row::splat(constant(2)?));
            (Some(sources), is_read(1).then(|| (detail.outputs[1], in_range)))
        }
        Collective::Pure(op, _) if op.is_ballot() => (None, None),
        _ => return None,
    };
    Some(Box::new(Fixed { sources, output: detail.outputs[0], in_range }))
}
