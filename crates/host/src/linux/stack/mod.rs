//! Host stacks: kept as bare return addresses at each call, and turned into a source line only for a finding.

mod unwind;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use gpucheck_report::{Location, demangle, is_dependency_file};
use rustc_hash::FxHashMap;

use self::unwind::Unwinder;
use super::objects::{self, LoadedObject};

const MAX_FRAMES: usize = 64;

/// How the files of interpreters and of their bridges to C begin. Their lines would say nothing about the program.
const INTERPRETERS: [&str; 12] =
    ["ffi", "_ctypes", "_cffi", "python", "pypy", "ruby", "perl", "luajit", "julia", "jvm", "node", "R"];

/// Number 0 is the empty stack.
#[derive(Default)]
pub struct Stacks {
    unwinder: Unwinder,
    numbers: FxHashMap<Arc<[usize]>, u32>,
    stacks: Vec<Arc<[usize]>>,
    located: HashMap<u32, Option<Location>>,
}

/// The registers of code that a signal has stopped at an instruction.
#[derive(Clone, Copy)]
pub struct Interrupted {
    pub(crate) at: usize,
    pub(crate) stack: usize,
    pub(crate) frame: usize,
}

impl Stacks {
    pub fn capture(&mut self) -> u32 {
        let mut frames = [0; MAX_FRAMES];
        let depth = self.unwinder.walk(&mut frames);
        self.number(&frames[..depth])
    }

    /// For the signal's handler to call.
    pub fn capture_interrupted(&mut self, code: Interrupted) -> u32 {
        let mut frames = [0; MAX_FRAMES];
        self.unwinder.walk_interrupted(code, &mut frames);
        self.number(frames.split(|&frame| frame == 0).next().unwrap_or_default())
    }

    fn number(&mut self, frames: &[usize]) -> u32 {
        if let Some(&number) = self.numbers.get(frames) {
            return number;
        }
        let frames: Arc<[usize]> = frames.into();
        self.stacks.push(Arc::clone(&frames));
        *self.numbers.entry(frames).or_insert(self.stacks.len() as u32)
    }

    /// Another number for the same frames.
    pub fn renumber(&mut self, stack: u32) -> u32 {
        let frames = (stack as usize).checked_sub(1).and_then(|index| self.stacks.get(index)).cloned();
        self.stacks.push(frames.unwrap_or_default());
        self.stacks.len() as u32
    }

    pub fn locate(&mut self, stack: u32) -> Option<Location> {
        let frames = self.stacks.get((stack as usize).checked_sub(1)?)?;
        self.located.entry(stack).or_insert_with(|| innermost_own_line(frames)).clone()
    }

    /// Each of the program's frames as a file and an offset, which `addr2line` takes, and a function if it has a name.
    pub fn describe(&self, stack: u32) -> Vec<String> {
        let (frames, objects) =
            ((stack as usize).checked_sub(1).and_then(|index| self.stacks.get(index)), objects::loaded());
        let describe = |&frame: &usize| {
            let object = objects.iter().find(|object| object.contains(frame) && !object.is_plumbing())?;
            let mut function = None;
            backtrace::resolve(std::ptr::without_provenance_mut(frame), |symbol| {
                function = symbol.name().and_then(|name| name.as_str()).map(|name| format!(" ({})", demangle(name)));
            });
            Some(format!("{}+{:#x}{}", object.name, frame - object.base - 1, function.unwrap_or_default()))
        };
        frames.iter().flat_map(|frames| frames.iter()).filter_map(describe).collect()
    }

    /// A number for a line that is known already, as from a capture.
    pub fn at(&mut self, line: Location) -> u32 {
        self.stacks.push([].into());
        self.located.insert(self.stacks.len() as u32, Some(line));
        self.stacks.len() as u32
    }
}

/// The file name of the library or executable that made the current call.
pub fn calling_object() -> Option<String> {
    let (objects, mut caller) = (objects::loaded(), None);
    backtrace::trace(|frame| {
        caller = objects.iter().find(|object| object.contains(frame.ip().addr()) && !object.is_plumbing());
        caller.is_none()
    });
    caller.map(|object| object.name.clone())
}

fn innermost_own_line(frames: &[usize]) -> Option<Location> {
    let objects = objects::loaded();
    let placed =
        frames.iter().filter_map(|&frame| Some((frame, objects.iter().find(|object| object.contains(frame))?)));
    let compiled = placed.take_while(|(_, object)| !is_interpreter(object));
    let mut launcher = None;
    compiled
        .filter(|(_, object)| !object.is_plumbing() && !object.is_installed)
        .find_map(|(frame, _)| own_line(frame, &mut launcher))
}

/// A program of the user's may well be called `python_bindings`, so only a version may follow an executable's name.
fn is_interpreter(object: &LoadedObject) -> bool {
    let name = object.name.strip_prefix("lib").unwrap_or(&object.name);
    let is_version = |rest: &str| rest.chars().next().is_none_or(|next| next.is_ascii_digit() || next == '.');
    let rests = INTERPRETERS.iter().filter_map(|start| name.strip_prefix(start));
    rests.into_iter().any(|rest| is_version(rest) || name.starts_with('_'))
}

/// Looks through the functions that were inlined at one address, innermost first.
///
/// For `<<<>>>`, nvcc makes a launcher whose name holds the kernel's, and calls it from a host function that has the
/// kernel's name and line. The launch is in the caller of that.
fn own_line(frame: usize, launcher: &mut Option<String>) -> Option<Location> {
    let mut found = None;
    backtrace::resolve(std::ptr::without_provenance_mut(frame), |symbol| {
        let name = symbol.name().and_then(|name| name.as_str()).unwrap_or_default();
        if name.contains("__device_stub_") {
            launcher.get_or_insert_default().push_str(name);
        } else if launcher.take().is_none_or(|launcher| !is_kernel_of(&launcher, name))
            && found.is_none()
            && let (Some(file), Some(line @ 1..)) = (symbol.filename(), symbol.lineno())
            && !is_dependency_file(&file.to_string_lossy())
            && !is_vendored(file)
        {
            let (file, column) = (file.to_string_lossy().into_owned(), symbol.colno().filter(|&column| column > 0));
            found = Some(Location { file, line, column, ..Location::default() });
        }
    });
    found
}

/// A static function's name may be plain, or mangled with a mark that the launcher's lacks.
fn is_kernel_of(launcher: &str, function: &str) -> bool {
    let name = function.split('<').next().unwrap_or_default();
    name != "main" && launcher.contains(name.trim_start_matches("_ZL").trim_start_matches("_Z"))
}

fn is_vendored(file: &Path) -> bool {
    file.ancestors().skip(1).any(|folder| folder.join(".cargo-checksum.json").exists())
}
