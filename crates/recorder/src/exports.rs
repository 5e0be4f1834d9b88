//! The way that every call takes: to its hook, and on to the real driver.

use std::ffi::CStr;
use std::sync::OnceLock;

use gpucheck_abi::Code;
use gpucheck_capture::Record;

use crate::call::{Call, Words, error_name, read, text};
use crate::driver::{self, Answer, Function};
use crate::hook::{Hook, is_fault};
use crate::process;

struct Export {
    name: &'static CStr,
    function: Function,
    target: OnceLock<Target>,
}

struct Target {
    symbol: &'static str,
    real: Option<Function>,
    hook: Hook,
}

macro_rules! pass_on {
    ($list:ident: $($name:ident)*) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                use super::{Answer, Export, enter};

                pub(super) static EXPORT: Export = Export::new(concat!(stringify!($name), "\0"), $name);

                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name(
                    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
                    i: u64, j: u64, k: u64, l: u64, m: u64, n: u64, o: u64, p: u64, x: f32, y: f32,
                ) -> Answer {
                    enter(&EXPORT, [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p], [x, y])
                }
            }
        )*
        static $list: &[&Export] = &[$(&$name::EXPORT),*];
    };
    ($($name:ident $($since:literal)?,)*) => { pass_on!(LACKING: $($name)*); };
    ($($needs:ident { $([$($name:ident $($since:literal)?),+] $parameters:tt;)* })*) => { pass_on!(CALLS: $($($($name)+)*)*); };
}
gpucheck_abi::calls!(pass_on);
gpucheck_abi::lacking!(pass_on);
// The simulator's own, for when that is the driver behind us.
pass_on!(PRIVATE: gpucheck_adapter_arguments_1 gpucheck_adapter_element_1 gpucheck_adapter_fresh_1 gpucheck_adapter_piece_1
    gpucheck_control gpucheck_layer_annotate gpucheck_layer_compute gpucheck_layer_meet gpucheck_layer_name gpucheck_layer_range
    gpucheck_layer_report gpucheck_layer_room gpucheck_note_held gpucheck_pool_mark gpucheck_pool_release gpucheck_replay);

impl Export {
    const fn new(name: &'static str, function: Function) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("the macro ends the name") };
        Self { name, function, target: OnceLock::new() }
    }

    fn target(&self) -> &Target {
        let symbol = || self.name.to_str().unwrap_or_default();
        self.target.get_or_init(|| Target { symbol: symbol(), real: driver::find(self.name), hook: Hook::of(symbol()) })
    }
}

#[inline(never)]
fn enter(export: &Export, words: Words, floats: [f32; 2]) -> Answer {
    let &Target { symbol, real, hook } = export.target();
    let Some(real) = real else {
        if symbol == "cuInit" {
            process::tell_of_no_start("there is no NVIDIA driver (libcuda.so.1) on this machine");
        }
        return Answer(if driver::has(c"cuInit") { Code::NOT_SUPPORTED } else { Code::NO_DEVICE }.0.into(), 0);
    };
    let call = Call { symbol, words };
    let launch = hook.before.and_then(|before| process::with_recorder(|recorder| before(recorder, &call))?);
    // SAFETY: it is the program's own call.
    let answer = unsafe { driver::call(real, &call.words, floats) };
    // The simulator's private calls return other things.
    let code = if symbol.starts_with("cu") { answer.0 as u32 } else { 0 };
    if is_fault(code) {
        process::end_with_fault(code, &call);
    } else if let Some(transfer) = hook.transfer {
        process::with_recorder(|recorder| transfer(recorder, &call, code == 0));
    } else if let Some(launch) = launch.filter(|_| code != 0) {
        process::with_recorder(|recorder| recorder.push(&Record::Refusal { launch, code }));
    } else if let Some(on_success) = hook.on_success.filter(|_| code == 0) {
        process::with_recorder(|recorder| on_success(recorder, &call));
    } else if code == 0 && symbol.starts_with("cuGetProcAddress") {
        redirect(&call);
    } else if code == 0 && symbol == "cuInit" {
        process::start_if_asked();
    } else if symbol == "cuInit" {
        process::tell_of_no_start(&format!("the driver's `cuInit` failed with {} ({code})", error_name(code)));
    } else if symbol == "gpucheck_layer_name" {
        call.note_outer_name();
    }
    answer
}

/// Hands out our export in place of the driver's same one. What is none of its exports is left as it is.
fn redirect(call: &Call) {
    let (name, Some(given @ 1..)) = (text(call.words[0]), read::<usize>(call.words[1])) else { return };
    let is_form = |export: &&&Export| export.name.to_bytes().split(|&byte| byte == b'_').next() == Some(name);
    let mut forms = [CALLS, LACKING, PRIVATE].into_iter().flatten().filter(is_form);
    if let Some(export) = forms.clone().find(|export| export.target().real.map(|real| real as usize) == Some(given)) {
        // SAFETY: the driver has just written there.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<Function>(call.words[1] as usize).write_unaligned(export.function)
        };
    } else if let Some(export) = forms.find(|export| export.target().hook.is_some()) {
        process::start_if_asked();
        process::with_recorder(|recorder| recorder.unseen(export.target().symbol));
    }
}
