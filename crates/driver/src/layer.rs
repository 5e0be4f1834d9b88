//! The private calls of our own libraries above the driver: see `gpucheck_abi::interface`.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;

use gpucheck_abi::interface::{self, Buffer, Str, Trouble};
use gpucheck_sim::{Computation, Extent, Operand, Packed, Step};

use crate::api::{Stream, Work};
use crate::error::{Code, invalid, unsupported};
use crate::handle::Handle;
use crate::lifetime;
use crate::session::{Needs, Session};

thread_local!(static OUTER_CALL: Cell<&'static str> = const { Cell::new("") });

/// The library's export that this thread is in, if any.
pub(crate) fn outer_call() -> Option<&'static str> {
    Some(OUTER_CALL.get()).filter(|name| !name.is_empty())
}

/// Returns the name that it replaces.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_layer_name(name: Str) -> Str {
    // SAFETY: names are static.
    Str::new(OUTER_CALL.replace(unsafe { name.get() }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_layer_report(trouble: Trouble, what: Str, help: Str) {
    // SAFETY: the texts outlive the call.
    let (what, help) = unsafe { (what.get(), help.get()) };
    Session::open(lifetime::shared(), "gpucheck").run(Needs::Nothing, &mut |_| match trouble {
        Trouble::Misuse => Err(invalid(what, help)),
        Trouble::Unsupported => Err(unsupported(what, None)),
        Trouble::Panic => panic!("{what}"),
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gpucheck_layer_compute(stream: Handle<Stream>, given: &interface::Computation) -> Code {
    let function = Function { state: given.state, run: given.run, release: given.release };
    // SAFETY: the library gave that many.
    let operands = unsafe { std::slice::from_raw_parts(given.operands, given.count) }.iter().map(operand).collect();
    let computation = Computation { operands, function: Arc::new(move |values| function.call(values)) };
    Session::open(lifetime::shared(), "gpucheck")
        .run(Needs::Device, &mut |session| session.submit(stream, Work::Compute(computation.clone())))
}

/// One step of a stream in a meeting with others.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_layer_meet(
    stream: Handle<Stream>,
    meeting: u64,
    parties: u32,
    is_leaving: bool,
    has_data: bool,
) -> Code {
    let step = Step { meeting, parties, is_leaving, has_data };
    Session::open(lifetime::shared(), "gpucheck").run(Needs::Device, &mut |session| session.meet(stream, step))
}

/// How many bytes of a result the library may write to the host's memory. `is_whole_work` says that nothing else
/// will tell us of the call.
#[unsafe(no_mangle)]
extern "C" fn gpucheck_layer_room(address: u64, bytes: u64, is_whole_work: bool) -> u64 {
    let mut room = bytes;
    Session::open(lifetime::shared(), "gpucheck").run(Needs::Nothing, &mut |session| {
        if is_whole_work {
            session.simulator.count_launch();
        }
        room = session.room_for_result(address, bytes);
        Ok(())
    });
    room
}

fn operand(given: &interface::Operand) -> Operand {
    let interface::Operand { name, address, element_bytes, counts: [width, rows, layers], strides, is_written } =
        *given;
    let extent = Extent { width: width.saturating_mul(element_bytes), rows, layers };
    let pitches = strides.map(|stride| stride.saturating_mul(element_bytes));
    // SAFETY: names are static.
    Operand { name: unsafe { name.get() }, address, element_bytes, extent, pitches, is_written }
}

struct Function {
    state: *mut c_void,
    run: unsafe extern "C" fn(*mut c_void, *mut Buffer, usize) -> bool,
    release: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: the libraries' `compute` takes only a closure that is `Send` and `Sync`.
unsafe impl Send for Function {}
// SAFETY: likewise.
unsafe impl Sync for Function {}

impl Function {
    fn call(&self, values: &mut [Packed]) {
        let buffer =
            |value: &mut Packed| Buffer { start: value.bytes.as_mut_ptr(), length: value.bytes.len(), was_read: false };
        let mut buffers: Vec<Buffer> = values.iter_mut().map(buffer).collect();
        // SAFETY: the state is not yet released, and the buffers outlive the call.
        let has_finished = unsafe { (self.run)(self.state, buffers.as_mut_ptr(), buffers.len()) };
        assert!(has_finished, "a library's computation panicked");
        values.iter_mut().zip(buffers).for_each(|(value, buffer)| value.was_read = buffer.was_read);
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: this is the state's one owner.
        unsafe { (self.release)(self.state) }
    }
}
