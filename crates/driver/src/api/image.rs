//! The forms in which a program hands over code, and how a fault in that code is told.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gpucheck_ptx::{self as ptx, cubin, fatbin};
use gpucheck_report::{Finding, Kind, Location, Severity};
use gpucheck_sim::{Cells, Source};
use gpucheck_toolkit::store::Store;

use crate::error::{Code, Error, Misuse, Refuse, Result, check_choice, unsupported};
use crate::host::{ProgramBytes, python};
use crate::model::Model;
use crate::session::Session;
use gpucheck_abi::{Array, Text};

const ARCHIVE: &[u8] = b"!<arch>";
/// Starts each file of a linked image, followed by its name and a newline. The image is text that stands alone, since
/// some programs copy it and load it later.
const UNIT: &str = "//gpucheck:unit ";

/// Code as bytes, not yet looked at.
#[derive(Clone)]
pub(crate) struct Image {
    pub(super) path: Option<String>,
    pub(super) bytes: Vec<u8>,
}

impl Image {
    pub(crate) fn in_memory(image: Text) -> Result<Self> {
        let read = |start, length| {
            let cause = "the fatbin's header gives a size or an address that is not in the program's memory";
            // SAFETY: the program hands its image to the call.
            unsafe { ProgramBytes::new(start, length) }
                .map(|it| it.to_vec())
                .ok_or_else(|| Code::INVALID_IMAGE.misuse(cause, "pass the whole fatbin"))
        };
        let (mut start, text) = (image.address(), image.bytes());
        if text.starts_with(&cubin::MAGIC) {
            let bytes = cubin::whole(|length| read(start, length).ok()).unwrap_or(cubin::MAGIC.into());
            return Ok(Self { path: None, bytes });
        } else if text.starts_with(&fatbin::WRAPPER) {
            start = u64::from_ne_bytes(read(start + 8, 8)?.as_chunks().0[0]);
        } else if !text.starts_with(&fatbin::MAGIC) {
            return Ok(Self { path: None, bytes: text.to_vec() });
        }
        let length = fatbin::length(&read(start, fatbin::HEADER_BYTES)?).map_err(bad_fatbin)?;
        Ok(Self { path: None, bytes: read(start, length)? })
    }

    pub(crate) fn sized(image: Text, length: u64, name: Option<String>) -> Self {
        Self { path: name, bytes: image.first(length).to_vec() }
    }

    /// A missing file is no finding, since programs try several paths.
    pub(crate) fn in_file(path: Text) -> Result<Self> {
        let path = Path::new(std::ffi::OsStr::from_bytes(path.bytes()));
        let bytes = std::fs::read(path).map_err(|_| Code::FILE_NOT_FOUND)?;
        Ok(Self { path: Some(path.to_string_lossy().into_owned()), bytes })
    }

    pub(super) fn linked(sources: &[Source]) -> Self {
        let name = |source: &Source| source.path.as_deref().unwrap_or("").replace('\n', " ");
        let text: String = sources.iter().map(|source| format!("\n{UNIT}{}\n{}", name(source), source.text)).collect();
        Self { path: None, bytes: (text + "\0").into_bytes() }
    }

    pub(super) fn is_cubin(&self) -> bool {
        self.bytes.starts_with(&cubin::MAGIC)
    }

    /// Whether a compiler may have limited its registers. A fatbin's header says so, after nvcc's `-maxrregcount`.
    pub(super) fn limits_registers(&self) -> bool {
        const OPTION: &[u8] = b"maxrregcount";
        self.is_cubin()
            || self.bytes.starts_with(&fatbin::MAGIC) && self.bytes.windows(OPTION.len()).any(|bytes| bytes == OPTION)
    }

    /// Machine code runs only on the later members of its own family.
    pub(super) fn check_architecture(&self, device: u32) -> Result {
        let packed = self.bytes.starts_with(&fatbin::MAGIC).then(|| fatbin::cubin(&self.bytes, device).ok()?).flatten();
        let has_ptx = || packed.is_some() && fatbin::ptx(&self.bytes, device) != Ok(None);
        match cubin::architecture(packed.as_ref().unwrap_or(&self.bytes)) {
            Some(own) if (own / 10 != device / 10 || own > device) && !has_ptx() => Err(Code::NO_BINARY_FOR_GPU
                .misuse(
                    format!("the cubin is for sm_{own}, which an sm_{device} GPU cannot run"),
                    "compile for the device's own architecture, or load PTX",
                )),
            _ => Ok(()),
        }
    }

    /// The PTX files in it.
    pub(super) fn sources(&self, model: &Model) -> Result<Vec<Source>> {
        let unnamed = |texts: Option<Vec<String>>| {
            Ok(texts.ok_or_else(machine_code)?.into_iter().map(|text| Source { path: None, text }).collect())
        };
        if self.is_cubin() || self.bytes.starts_with(ARCHIVE) {
            return unnamed(Store::of_this_run().ptx_of_cubin(&self.bytes));
        }
        if self.bytes.len() > ptx::MAX_BYTES && !self.bytes.starts_with(&fatbin::MAGIC) {
            return Err(unsupported("a module of more than 256 MiB of PTX", Some("split it into several modules")));
        }
        if self.bytes.starts_with(&fatbin::MAGIC) {
            return unnamed(Store::of_this_run().ptx_of_fatbin(&self.bytes, model.capability).map_err(bad_fatbin)?);
        }
        let text = String::from_utf8_lossy(self.bytes.split(|&byte| byte == 0).next().unwrap_or_default());
        let separator = format!("\n{UNIT}");
        let Some(units) = text.strip_prefix(&separator) else {
            return Ok(vec![Source { path: self.path.clone(), text: text.into_owned() }]);
        };
        let units = units.split(&separator).map(|unit| unit.split_once('\n').unwrap_or((unit, "")));
        Ok(units
            .map(|(name, text)| Source { path: (!name.is_empty()).then(|| name.into()), text: text.into() })
            .collect())
    }
}

pub(super) fn machine_code() -> Error {
    let help = if python::is_running() {
        "have the script compile it under gpucheck: empty the cache that it came from, such as `~/.triton/cache`, or \
         compile it with line information; the kernels that a wheel ships as machine code cannot be checked"
    } else {
        "build it with `cargo gpucheck build -- COMMAND`, or give nvcc `-gencode=arch=compute_80,code=compute_80`; if the \
         program compiles it at run time, empty its cache"
    };
    unsupported("a module that holds only machine code (a cubin), and no PTX", Some(help))
}

/// The module is loaded all the same, so that the rest is checked.
pub(super) fn byte_order_mark(source: &Source) -> Finding {
    let message = "this PTX starts with a byte order mark, so a GPU's driver would refuse it";
    let file = source.path.clone().unwrap_or_else(|| "<ptx>".into());
    let text = source.text.trim_start_matches('\u{feff}').lines().next().map(str::to_owned);
    Finding {
        severity: Severity::Warning,
        related: vec![Location { file, line: 1, text, ..Location::default() }.labelled("the mark comes before this")],
        help: vec!["save the file as UTF-8 with no byte order mark".into()],
        ..Finding::new(Kind::ApiError, message)
    }
}

fn bad_fatbin(error: fatbin::Error) -> Error {
    Code::INVALID_IMAGE.misuse(format!("the fatbin is damaged: {error}"), "build it again, and pass all of it")
}

/// `source` is the faulty file, if it is known which.
pub(super) fn bad_ptx(error: &ptx::Error, source: Option<&Source>) -> Error {
    if !error.looks_like_ptx {
        let help = "pass PTX, which starts with `.version`: compile CUDA C with NVRTC or `nvcc --ptx` first";
        return Code::INVALID_IMAGE.misuse("the image is neither PTX nor a fatbin", help);
    }
    let place = source.map(|source| Location {
        in_file: None,
        path: None,
        file: source.path.clone().unwrap_or_else(|| "<ptx>".into()),
        line: error.line,
        column: None,
        label: Some(error.message.clone()),
        text: source.text.lines().nth((error.line as usize).saturating_sub(1)).map(str::to_owned),
    });
    let help = "correct that line; if NVIDIA's `ptxas` accepts it, the fault is gpucheck's, so please report it".into();
    Error::Misuse(Box::new(Misuse { code: Code::INVALID_PTX, cause: format!("invalid PTX at {error}"), help, place }))
}

/// The `CUjit_option`s of a call. Only the logs matter, since nothing is compiled.
#[derive(Clone)]
pub(crate) struct JitOptions {
    /// The buffer, its capacity, and the place for its length: first of the information log, then of the error log.
    logs: [Option<(u64, usize, u64)>; 2],
}

impl Session {
    pub(crate) fn jit_options(&mut self, count: u32, options: Array<u32>, slots: Array<u64>) -> Result<JitOptions> {
        // `MAX_REGISTERS`, `THREADS_PER_BLOCK` and `MAX_THREADS_PER_BLOCK`.
        self.registers.is_moot |= options.read(count, "options")?.iter().any(|option| matches!(option, 0 | 1 | 32));
        JitOptions::read(count, options, slots)
    }
}

impl JitOptions {
    fn read(count: u32, options: Array<u32>, slots: Array<u64>) -> Result<Self> {
        const WALL_TIME: u32 = 2;
        const GLOBAL_SYMBOL_NAMES: u32 = 17;
        let (options, values) = (options.read(count, "options")?, slots.read(count, "values")?);
        let find = |wanted| options.iter().position(|&option| option == wanted);
        options.iter().try_for_each(|&option| check_choice("JIT option", option, 0..=40))?;
        if find(GLOBAL_SYMBOL_NAMES).is_some() {
            return Err(unsupported(
                "binding a module's symbols to host addresses (`CU_JIT_GLOBAL_SYMBOL_NAMES`)",
                None,
            ));
        }
        if let Some(index) = find(WALL_TIME) {
            slots.at(index, "values")?.set(0);
        }
        let log = |[buffer, size]: [u32; 2]| {
            let (buffer, size) = (find(buffer)?, find(size)?);
            Some((values[buffer], values[size] as u32 as usize, slots.address() + 8 * size as u64))
        };
        Ok(Self { logs: [[3, 4], [5, 6]].map(log) })
    }

    /// Fills the logs with what became of the code.
    pub(crate) fn log<T>(&self, outcome: Result<T>) -> Result<T> {
        let error = match &outcome {
            Err(Error::Misuse(misuse)) => misuse.cause.as_str(),
            Err(Error::Unsupported(unsupported)) => &unsupported.what,
            _ => "",
        };
        for (log, text) in self.logs.iter().zip(["", error]) {
            let Some((buffer, capacity @ 1.., length)) = *log else { continue };
            let line = [&text.as_bytes()[..text.len().min(capacity - 1)], &[0]].concat();
            write(buffer, &line);
            write(length, &(text.len().min(capacity) as u64).to_ne_bytes());
        }
        outcome
    }
}

/// A linker keeps its options from call to call, so they may have gone by now.
fn write(address: u64, bytes: &[u8]) {
    // SAFETY: the program gave this place for us to write.
    if let Some(target) = unsafe { ProgramBytes::new(address, bytes.len() as u64) } {
        target.as_ref().put(bytes);
    }
}
