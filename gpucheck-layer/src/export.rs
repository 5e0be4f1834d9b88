//! Being called: making exports, and telling the driver what went wrong in one.

use std::panic::{self, AssertUnwindSafe};

use crate::interface::{Str, Trouble};

unsafe extern "C" {
    safe fn gpucheck_layer_name(name: Str) -> Str;
    fn gpucheck_layer_report(trouble: Trouble, what: Str, help: Str);
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a call fails. Whatever there is to report has been, and each library has its own numbers for these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// A `CUresult`.
    Driver(u32),
    /// With the library's own code, unless that is its plain "invalid value".
    Misuse(Option<u32>),
    Unsupported,
    Panic,
}

/// Records an `api-error`.
pub fn misuse(code: Option<u32>, cause: impl AsRef<str>, help: &str) -> Error {
    report(Trouble::Misuse, cause.as_ref(), help);
    Error::Misuse(code)
}

pub fn unsupported(what: impl AsRef<str>) -> Error {
    report(Trouble::Unsupported, what.as_ref(), "");
    Error::Unsupported
}

fn report(trouble: Trouble, what: &str, help: &str) {
    // SAFETY: the driver is done with the texts when it returns.
    unsafe { gpucheck_layer_report(trouble, Str::new(what), Str::new(help)) }
}

/// Does a call. Findings name it, and not the driver calls that it makes, and its suffix chooses the default stream.
pub fn enter(name: &'static str, body: &mut dyn FnMut() -> Result) -> Result {
    let outer = gpucheck_layer_name(Str::new(name.trim_start_matches('_')));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        report(Trouble::Panic, text.unwrap_or("a panic"), "");
        Err(Error::Panic)
    });
    gpucheck_layer_name(outer);
    outcome
}

/// Exports C functions that return a status, which `$enter` makes from a name and a body.
///
/// - A row gives the names that share a signature, the parameters, and what to do. `|tag|` names the value that a row
///   may give to each of its names.
/// - `forward:` rows pass their arguments to a driver call as they are.
/// - `unsupported:` lists the calls that we lack. Some programs look up every name at load.
#[macro_export]
macro_rules! exports {
    ($enter:path, |$tag:ident| $([$($name:ident $(= $value:expr)?),+] $parameters:tt => $body:expr;)*) => {
        $($($crate::exports!(@one $enter, $name $parameters, $tag = ($($value)?), $body);)+)*
    };
    ($enter:path, forward: $($($name:ident),+ => $call:ident;)*) => {
        $($($crate::exports!(
            @one $enter, $name (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64), _tag = (),
            $crate::cu!($call(a, b, c, d, e, f, g, h))?
        );)+)*
    };
    ($enter:path, unsupported: $($name:ident),* $(,)?) => {
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> u32 {
                refuse(stringify!($name))
            }
        )*

        #[inline(never)]
        fn refuse(name: &'static str) -> u32 {
            let plain = ["_v2", "_ptsz", "_ptds"].iter().fold(name.to_owned(), |name, end| name.replace(end, ""));
            $enter(name, &mut || Err($crate::unsupported(format!("the call `{plain}`"))))
        }
    };
    (@one $enter:path, $name:ident ($($parameter:ident: $type:ty),*), $tag:ident = $value:expr, $body:expr) => {
        #[unsafe(no_mangle)]
        #[allow(unused_parens, unused_variables, clippy::let_unit_value)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            $enter(stringify!($name), &mut || {
                let $tag = $value;
                let () = $body;
                Ok(())
            })
        }
    };
}
