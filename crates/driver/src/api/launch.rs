//! Checking a launch against the device and the kernel, and collecting its arguments.

use gpucheck_abi::numbers::launch::*;
use gpucheck_sim::{Call, KernelInfo, Launch, Limits, StreamId};

use super::cluster::cluster_of;
use super::function::{Description, volume};
use super::{Context, Function, Stream, Work};
use crate::adapters;
use crate::error::{Code, Refuse, Result, check_choice, invalid, unsupported};
use crate::handle::Handle;
use crate::host::{self, ProgramBytes};
use crate::model::{MAX_BLOCK, MAX_GRID, MAX_THREADS, Model};
use crate::session::Session;
use gpucheck_abi::Array;
use gpucheck_abi::structs::{KernelCall, LaunchConfig, Shape};

const AXES: [char; 3] = ['x', 'y', 'z'];

/// What a launch's attributes change.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    pub(super) is_cooperative: bool,
    pub(super) is_early: bool,
    pub(super) cluster: Option<[u32; 3]>,
}

impl Session {
    pub(crate) fn launch(&mut self, call: KernelCall, stream: Handle<Stream>, is_cooperative: bool) -> Result {
        self.launch_in_manner(call, stream, Manner { is_cooperative, ..Manner::default() })
    }

    fn launch_in_manner(&mut self, call: KernelCall, stream: Handle<Stream>, manner: Manner) -> Result {
        let stream = self.resolve(stream)?;
        let work = self.prepare_call(call, self.objects.streams.get(stream)?.context, manner);
        if work.is_err() {
            self.invalidate_captures(|other, _| other == stream);
        }
        self.submit(stream, work?)
    }

    pub(crate) fn launch_with(
        &mut self,
        config: LaunchConfig,
        function: Handle<Function>,
        parameters: Array<u64>,
        extra: Array<u64>,
    ) -> Result {
        let mut manner = Manner { cluster: cluster_of(&config)?, ..Manner::default() };
        // The attributes that are not named here are hints, which change only speed.
        for attribute in config.attributes.read(config.attribute_count, "attrs")? {
            check_choice("launch attribute", attribute.id, 0..=18)?;
            match (attribute.id, attribute.value) {
                (COOPERATIVE, [value, ..]) => manner.is_cooperative = value != 0,
                // CUDA Programming Guide, "Programmatic Dependent Launch": launches overlap only from sm_90 on.
                (PROGRAMMATIC_STREAM_SERIALIZATION, _)
                    if self.model.capability.max(self.describe(function)?.info.target) < 90 => {}
                (PROGRAMMATIC_STREAM_SERIALIZATION, [value, ..]) => manner.is_early = value != 0,
                (PROGRAMMATIC_EVENT | LAUNCH_COMPLETION_EVENT, _) => {
                    return Err(unsupported("an event that a launch records before its end", None));
                }
                (DEVICE_UPDATABLE_KERNEL_NODE, [1..=u32::MAX, ..]) => {
                    return Err(unsupported("a kernel node that the device can update", None));
                }
                _ => {}
            }
        }
        self.launch_in_manner(
            KernelCall { function: function.number(), shape: config.shape, parameters, extra },
            Handle::from_number(config.stream),
            manner,
        )
    }

    /// A graph's kernel node, which runs in its function's own context.
    pub(crate) fn kernel_node(&mut self, call: impl Into<KernelCall>) -> Result<Work> {
        self.prepare_call(call.into(), Handle::NULL, Manner::default())
    }

    fn prepare_call(&mut self, call: KernelCall, context: Handle<Context>, manner: Manner) -> Result<Work> {
        let mut count = 0;
        let arguments = |info: &KernelInfo| {
            count = info.parameters.len();
            collect_arguments(info, call.parameters, call.extra)
        };
        let mut work =
            self.prepare_launch(Handle::from_number(call.function), call.shape, context, manner, arguments)?;
        if let Work::Launch(launch) = &mut work {
            launch.passed =
                self.passed(count, |index| call.parameters.at(index, "kernelParams").map_or(0, |it| it.get()));
        }
        Ok(work)
    }

    pub(super) fn prepare_launch(
        &mut self,
        function: Handle<Function>,
        shape: Shape,
        context: Handle<Context>,
        Manner { is_cooperative, is_early, cluster }: Manner,
        arguments: impl FnOnce(&KernelInfo) -> Result<Vec<u8>>,
    ) -> Result<Work> {
        let function = self.instance(function, context)?;
        let (description, model) = (self.describe_for(function, volume(shape.block))?, self.model);
        let Function { module, kernel, .. } = *self.objects.functions.get(function)?;
        let home = self.objects.modules.get(module)?.context;
        if home != context && !context.is_null() {
            let help = "load the module in the stream's context, or launch in a stream of the module's";
            return Err(Code::INVALID_HANDLE.misuse("the function and the stream belong to different contexts", help));
        }
        let Shape { grid, block, shared_bytes } = check_shape(shape, &description, &model)?;
        let (grid, cluster) = description.clustered(grid, cluster, &model)?;
        let per_multiprocessor = description.resident_blocks(volume(block) as u32, shared_bytes.into(), &model);
        let resident_blocks = per_multiprocessor * model.multiprocessors;
        if is_cooperative && volume(grid) > resident_blocks.into() {
            let cause =
                format!("the grid has {} blocks, and the device holds {resident_blocks} of them at once", volume(grid));
            let help = "size the grid with `cuOccupancyMaxActiveBlocksPerMultiprocessor`";
            return Err(Code::COOPERATIVE_LAUNCH_TOO_LARGE.misuse(cause, help));
        }
        let arguments = arguments(&description.info)?;
        Ok(Work::Launch(Launch {
            kernel,
            grid,
            block,
            cluster,
            dynamic_shared_bytes: shared_bytes,
            arguments,
            passed: Vec::new(),
            is_cooperative,
            is_early,
            most_children: self.objects.contexts.get(home)?.most_children(),
            resident_blocks,
            multiprocessors: model.multiprocessors,
            heap_bytes: self.objects.contexts.get(home)?.heap_bytes(),
            stack_bytes: self.objects.contexts.get_mut(home)?.stack_for(description.info.local_bytes),
            limits: Limits::default(),
            owner: home.owner(),
            device: self.objects.contexts.get(home)?.device as u32,
        }))
    }

    pub(super) fn perform_launch(&mut self, queue: StreamId, launch: Launch, call: Call) {
        let (context, before) = (Handle::<Context>::of_owner(launch.owner), self.simulator.tally().allocations);
        let limits = Limits { permissions: self.permits.in_force(launch.device), ..self.peer_reach(context) };
        let launch = Launch { limits, ..launch };
        self.simulate(1, |simulator| simulator.launch(queue, launch, call));
        let has_allocated = self.simulator.tally().allocations > before;
        if let Ok(context) = self.objects.contexts.get_mut(context) {
            context.has_used_heap |= has_allocated;
        }
    }
}

/// Returns the shape that the kernel runs with.
fn check_shape(Shape { grid, mut block, shared_bytes }: Shape, kernel: &Description, model: &Model) -> Result<Shape> {
    let info = &kernel.info;
    match info.required_block {
        Some(required) if block == [1; 3] => block = required,
        Some(required) if block != required => {
            return Err(invalid(
                format!("the block is {block:?}, and the kernel requires {required:?}"),
                "launch it with that block",
            ));
        }
        _ => {}
    }
    for (what, sizes, limits) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
        for ((axis, size), limit) in AXES.into_iter().zip(sizes).zip(limits) {
            let help = match (size, what) {
                (0, _) => "skip the launch when there is no work, and give unused dimensions the size 1",
                _ if size <= limit => continue,
                (_, "grid") => "put the long dimension in x, or let each block loop over several tiles",
                _ => "use more blocks, with fewer threads in each",
            };
            return Err(invalid(format!("the {what}'s {axis} size is {size}, and must be from 1 to {limit}"), help));
        }
    }
    let (threads, most) = (volume(block), kernel.max_threads());
    if let Some(registers) = kernel.registers.filter(|_| threads > most.into() && threads <= MAX_THREADS.into()) {
        let cause = format!(
            "the block has {threads} threads of {registers} registers each, and an sm_{} device has registers for {most}",
            model.capability
        );
        return Err(
            Code::LAUNCH_OUT_OF_RESOURCES.misuse(cause, "use smaller blocks, or give the kernel `__launch_bounds__`")
        );
    }
    if threads > most.into() {
        let most = if kernel.registers.is_some() { MAX_THREADS } else { most };
        let whose = if most < MAX_THREADS { "the kernel's launch bounds allow" } else { "the limit is" };
        return Err(invalid(
            format!("the block has {threads} threads, and {whose} {most}"),
            "use more blocks, with fewer threads in each",
        ));
    }
    let (allowed, possible) = (kernel.max_dynamic_shared_bytes(), model.max_shared_bytes());
    let total = info.static_shared_bytes + u64::from(shared_bytes);
    if total > possible {
        let cause = format!(
            "a block needs {total} bytes of shared memory, and an sm_{} device has {possible}",
            model.capability
        );
        return Err(invalid(cause, "use smaller tiles, or pick a larger device with `--device`"));
    }
    if u64::from(shared_bytes) > allowed {
        let cause =
            format!("it asks for {shared_bytes} bytes of dynamic shared memory, and the kernel is allowed {allowed}");
        return Err(invalid(
            cause,
            "raise `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES` with `cuFuncSetAttribute`",
        ));
    }
    Ok(Shape { grid, block, shared_bytes })
}

fn collect_arguments(info: &KernelInfo, parameters: Array<u64>, extra: Array<u64>) -> Result<Vec<u8>> {
    let mut arguments = vec![0; info.parameters.last().map_or(0, |last| last.end)];
    if let Some((buffer, bytes)) = packed_arguments(extra)? {
        if !parameters.is_null() {
            return Err(invalid("arguments are given in both `kernelParams` and `extra`", "make one of them null"));
        }
        if bytes > arguments.len() as u64 {
            let cause = format!("the buffer in `extra` has {bytes} bytes, and the kernel takes {}", arguments.len());
            return Err(Code::LAUNCH_OUT_OF_RESOURCES.misuse(cause, "leave out the padding after the last argument"));
        }
        if bytes > 0 {
            // SAFETY: the program hands its arguments to the call.
            let buffer = unsafe { ProgramBytes::new(buffer, bytes) }
                .ok_or(gpucheck_abi::Null("CU_LAUNCH_PARAM_BUFFER_POINTER"))?;
            arguments[..bytes as usize].copy_from_slice(&buffer.to_vec());
        }
        return Ok(arguments);
    }
    // The array has no length. With no adapter, too few arguments can only show as its heap block ending, or as a bad pointer.
    let room = host::heap_block(parameters.address()).map_or(u64::MAX, |block| (block.end - parameters.address()) / 8);
    let room = adapters::argument_count().map_or(room, |count| count as u64);
    for (index, place) in info.parameters.iter().enumerate().filter(|(_, place)| !place.is_empty()) {
        let pointer =
            parameters.at(index, "kernelParams").ok().filter(|_| (index as u64) < room).map_or(0, |slot| slot.get());
        // SAFETY: as above.
        let Some(value) = (unsafe { ProgramBytes::new(pointer, place.len() as u64) }) else {
            let cause = format!(
                "argument {} of the {} that the kernel takes is missing or is a bad pointer",
                index + 1,
                info.parameters.len()
            );
            return Err(invalid(
                cause,
                "pass one pointer to a host value for each parameter (one `.arg` each in cudarc)",
            ));
        };
        arguments[place.clone()].copy_from_slice(&value.to_vec());
    }
    Ok(arguments)
}

/// The address and the size of the buffer that an `extra` list names.
fn packed_arguments(extra: Array<u64>) -> Result<Option<(u64, u64)>> {
    let (mut buffer, mut bytes) = (None, 0);
    for index in (0..).step_by(2).take_while(|_| !extra.is_null()) {
        let value = || extra.at(index + 1, "extra");
        match extra.at(index, "extra")?.get() {
            0 => break,
            1 => buffer = Some(value()?.get()),
            2 => bytes = value()?.cast::<Array<u64>>().get().at(0, "CU_LAUNCH_PARAM_BUFFER_SIZE")?.get(),
            key => {
                return Err(invalid(
                    format!("entry {index} of `extra` is {key:#x}"),
                    "end the list with `CU_LAUNCH_PARAM_END`",
                ));
            }
        }
    }
    Ok(buffer.map(|buffer| (buffer, bytes)))
}
