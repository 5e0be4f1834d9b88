//! Modules: code that is loaded into one context.

use std::cmp::Reverse;
use std::collections::HashMap;

use gpucheck_report::protocol::Event;
use gpucheck_report::{Checker, demangle};
use gpucheck_sim::{Kernel, ModuleId, Source};

use super::image::{bad_ptx, byte_order_mark};
use super::{Context, Function, Image, Library};
use crate::error::{Code, Refuse, Result, invalid, unsupported};
use crate::handle::{Handle, Kind, Object};
use crate::session::Session;
use gpucheck_abi::Optional;

pub(crate) struct Module {
    pub(super) id: ModuleId,
    /// Null for a library that is only being asked about.
    pub(super) context: Handle<Context>,
    /// The library that it is an instance of, or null.
    pub(super) library: Handle<Library>,
    functions: HashMap<Kernel, Handle<Function>>,
}

impl Object for Module {
    const KIND: Kind = Kind::Module;
    const NOUN: &str = "module";
}

impl Session {
    pub(crate) fn load_module(&mut self, image: impl FnOnce() -> Result<Image>) -> Result<Handle<Module>> {
        let context = self.current()?;
        self.load_into(context, &image()?, Handle::NULL)
    }

    pub(super) fn load_into(
        &mut self,
        context: Handle<Context>,
        image: &Image,
        library: Handle<Library>,
    ) -> Result<Handle<Module>> {
        self.settings.device.map_or(Ok(()), |device| image.check_architecture(device))?;
        let (sources, newest, call) = (image.sources(&self.model)?, self.settings.device, self.call());
        if let Some(source) = sources.iter().find(|source| source.text.starts_with('\u{feff}')) {
            self.simulator.report(call, byte_order_mark(source));
        }
        self.registers.is_moot |= image.limits_registers();
        match self.simulator.load_module(sources, newest, context.owner(), call) {
            Ok(id) => Ok(self.objects.modules.insert(Module { id, context, library, functions: HashMap::new() })),
            // NVIDIA's compiler has accepted it, so the fault is not the program's.
            Err(error) if image.is_cubin() => {
                Err(unsupported(format!("a cubin whose PTX does not load, at {error}"), None))
            }
            Err(error) => {
                // The error code alone would leave the user with nothing to go on.
                if !self.settings.checkers.contains(&Checker::Memcheck) {
                    self.simulator.record(Event::Note { text: format!("`{}` refused PTX at {error}", call.name) });
                }
                let sources: Vec<Source> = image.sources(&self.model)?;
                Err(bad_ptx(&error, sources.first().filter(|_| sources.len() == 1)))
            }
        }
    }

    pub(crate) fn unload_module(&mut self, module: Handle<Module>) -> Result {
        if !self.objects.modules.get(module)?.library.is_null() {
            return Err(
                Code::NOT_PERMITTED.misuse("the module belongs to a library", "unload it with `cuLibraryUnload`")
            );
        }
        self.retire_module(module)
    }

    /// Unloads a module once its launches have run.
    pub(super) fn retire_module(&mut self, module: Handle<Module>) -> Result {
        let marks = self.marks_of_context(self.objects.modules.get(module)?.context);
        self.drain(&marks)?;
        self.discard_module(module)
    }

    pub(super) fn discard_module(&mut self, module: Handle<Module>) -> Result {
        let (module, call) = (self.objects.modules.remove(module)?, self.call());
        module.functions.into_values().try_for_each(|function| self.objects.functions.remove(function).map(drop))?;
        self.simulator.unload_module(module.id, call);
        Ok(())
    }

    pub(crate) fn function_named(&mut self, module: Handle<Module>, name: &str) -> Result<Handle<Function>> {
        let kernel = self.kernel_named(module, name)?;
        self.function_of(module, kernel)
    }

    pub(super) fn kernel_named(&self, module: Handle<Module>, name: &str) -> Result<Kernel> {
        let id = self.objects.modules.get(module)?.id;
        if name.is_empty() {
            return Err(invalid("the name is empty", "pass a kernel's name as the PTX spells it"));
        }
        self.simulator.kernel(id, name).ok_or_else(|| {
            // Programs also ask to learn whether it is there, so this is no finding.
            self.process.record(&Event::Hint { text: missing_kernel(name, &self.simulator.kernel_names(id)) });
            Code::NOT_FOUND.into()
        })
    }

    pub(crate) fn kernels_of(&self, module: Handle<Module>) -> Result<Vec<Kernel>> {
        Ok(self.simulator.kernels(self.objects.modules.get(module)?.id))
    }

    pub(crate) fn functions_of(&mut self, module: Handle<Module>, most: u32) -> Result<Vec<Handle<Function>>> {
        self.kernels_of(module)?
            .into_iter()
            .take(most as usize)
            .map(|kernel| self.function_of(module, kernel))
            .collect()
    }

    /// The same handle every time.
    fn function_of(&mut self, module: Handle<Module>, kernel: Kernel) -> Result<Handle<Function>> {
        if let Some(&function) = self.objects.modules.get(module)?.functions.get(&kernel) {
            return Ok(function);
        }
        let info = self.simulator.kernel_info(kernel).ok_or(Code::NOT_FOUND)?;
        let function = self.objects.functions.insert(Function::new(module, kernel, info));
        self.objects.modules.get_mut(module)?.functions.insert(kernel, function);
        Ok(function)
    }

    pub(crate) fn global(
        &self,
        module: Handle<Module>,
        name: &str,
        address: Optional<u64>,
        bytes: Optional<u64>,
    ) -> Result {
        let id = self.objects.modules.get(module)?.id;
        if address.wanted().is_none() && bytes.wanted().is_none() {
            return Err(invalid("both results are null", "pass a place for the address or for the size"));
        }
        let is_kernel = self.simulator.kernel(id, name).is_some();
        let found =
            self.simulator.global(id, name).ok_or(if is_kernel { Code::INVALID_VALUE } else { Code::NOT_FOUND })?;
        address.set(found.0);
        bytes.set(found.1);
        Ok(())
    }
}

/// `names` are as the PTX spells them.
fn missing_kernel(wanted: &str, names: &[&str]) -> String {
    const MOST_LISTED: usize = 12;
    let start = format!("the module has no kernel `{wanted}`");
    let is_it =
        |name: &&&str| demangle(name).split('<').next().and_then(|it| it.rsplit([':', ' ']).next()) == Some(wanted);
    if let Some(mangled) = names.iter().find(is_it) {
        return format!("{start}: C++ has named it `{mangled}`, which `extern \"C\"` before its `__global__` prevents");
    }
    let mut names = names.to_vec();
    names.sort_by_key(|name| Reverse(name.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count()));
    match names.len() {
        0 => format!("{start}, and no other: a template makes none until it is instantiated"),
        1..=MOST_LISTED => format!("{start}, only `{}`", names.join("`, `")),
        count => format!("{start}; of its {count}, the nearest are `{}`", names[..MOST_LISTED].join("`, `")),
    }
}
