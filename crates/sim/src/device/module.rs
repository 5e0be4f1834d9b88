//! Loading modules, and describing their kernels.

use std::ops::Range;
use std::sync::Arc;

use gpucheck_ptx::{self as ptx, Linkage, Space};
use gpucheck_report::Unsupported;
use gpucheck_report::protocol::{CoverageLevel, Event};

use crate::Cells;
use crate::address::AllocId;
use crate::lower::{self, Module, Source, Symbol, bytes_in};
use crate::program::Program;
use crate::{Call, Kernel, MemoryKind, ModuleId, Owner, Simulator, exec};

/// What the driver needs to check and describe a launch.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    /// As the PTX spells it.
    pub name: String,
    /// Where each parameter lies in the arguments.
    pub parameters: Vec<Range<usize>>,
    pub static_shared_bytes: u64,
    pub local_bytes: u64,
    pub const_bytes: u64,
    /// How many 32-bit registers the text of it and its callees uses. A GPU needs far fewer.
    pub virtual_registers: u64,
    /// The NN of `.target sm_NN`.
    pub target: u32,
    pub max_block: Option<[u32; 3]>,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    pub needs_cluster: bool,
    pub max_cluster_blocks: Option<u32>,
    /// Its grid is given in clusters.
    pub counts_clusters: bool,
}

impl Simulator {
    /// Parses and links the files. `newest_target` is the NN of the newest `sm_NN` to accept.
    pub fn load_module(
        &mut self,
        sources: Vec<Source>,
        newest_target: Option<u32>,
        owner: Owner,
        call: Call,
    ) -> Result<ModuleId, ptx::Error> {
        let mut module = Module { id: self.modules.len() as u32, ..Module::default() };
        for source in sources {
            module.add(source, newest_target)?;
        }
        module.link()?;
        for variable in &mut module.variables {
            variable.storage = self.allocate_variable(&variable.syntax, owner, call)?;
        }
        for variable in &module.variables {
            let Some(store) = variable.storage.and_then(|(id, _)| self.memory[id].store.as_mut()) else { continue };
            let size = variable.syntax.element.bytes() as usize;
            for (index, value) in &variable.syntax.initial {
                let bits = u128::from(module.evaluate(variable, value));
                store.bytes.get()[*index as usize * size..][..size].put(&bits.to_le_bytes()[..size]);
            }
        }
        if self.settings.coverage > CoverageLevel::None {
            self.record(Event::Coverage { coverage: module.coverage(self.settings.coverage) });
        }
        self.modules.push(Some(module));
        Ok(ModuleId(self.modules.len() as u32 - 1))
    }

    fn allocate_variable(
        &mut self,
        variable: &ptx::Variable,
        owner: Owner,
        call: Call,
    ) -> Result<Option<(AllocId, u64)>, ptx::Error> {
        let kind = match variable.space {
            _ if variable.linkage == Linkage::Extern => return Ok(None),
            Space::Global if variable.is_managed => MemoryKind::ManagedVariable,
            Space::Global => MemoryKind::Variable,
            Space::Const => MemoryKind::Constant,
            _ => return Ok(None),
        };
        let no_room = |_| ptx::Error::new(variable.line, format!("there is no room for `{}`", variable.name));
        let id = self.new_allocation(kind, variable.bytes(), owner, call).map_err(no_room)?;
        self.memory[id].name = Some(variable.name.as_str().into());
        Ok(Some((id, self.memory[id].start)))
    }

    /// Frees its variables. The driver waits for its launches first.
    pub fn unload_module(&mut self, module: ModuleId, call: Call) {
        let variables = self.modules[module.0 as usize].take().map(|module| module.variables).unwrap_or_default();
        for (id, _) in variables.iter().filter_map(|variable| variable.storage) {
            self.memory.mark_freed(id, call);
            self.release(id);
        }
    }

    /// In the order of the text.
    pub fn kernels(&self, module: ModuleId) -> Vec<Kernel> {
        let functions = self.module(module).map_or(&[][..], |module| &module.functions).iter().enumerate();
        let kernels = functions.filter(|(_, function)| function.syntax.is_kernel && function.syntax.is_defined());
        kernels.map(|(function, _)| Kernel { module, function }).collect()
    }

    /// As the PTX spells them.
    pub fn kernel_names(&self, module: ModuleId) -> Vec<&str> {
        self.kernels(module).into_iter().filter_map(|kernel| Some(&*self.source_of(kernel)?.0.name)).collect()
    }

    pub fn kernel(&self, id: ModuleId, name: &str) -> Option<Kernel> {
        let module = self.module(id)?;
        let Symbol::Function(function) = module.find(name)? else { return None };
        let syntax = &module.functions[function].syntax;
        (syntax.is_kernel && syntax.is_defined()).then_some(Kernel { module: id, function })
    }

    /// The address and size of a global or constant variable.
    pub fn global(&self, module: ModuleId, name: &str) -> Option<(u64, u64)> {
        let module = self.module(module)?;
        let Symbol::Variable(index) = module.find(name)? else { return None };
        let variable = &module.variables[index];
        Some((variable.storage?.1, variable.syntax.bytes()))
    }

    /// Its declaration, and the text that has its body.
    pub(super) fn source_of(&self, kernel: Kernel) -> Option<(&ptx::Function, &str)> {
        let module = self.module(kernel.module)?;
        let (syntax, unit) = (&module.functions[kernel.function].syntax, module.functions[kernel.function].unit);
        Some((syntax, &module.units[unit].text.text))
    }

    /// The PTX of its module, if that is one file, and whether its target is one such as `sm_90a`.
    pub fn text_of(&self, kernel: Kernel) -> Option<(&str, bool)> {
        let [unit] = &self.module(kernel.module)?.units[..] else { return None };
        Some((&unit.text.text, unit.is_specific))
    }

    /// None once its module is unloaded.
    pub fn kernel_info(&self, kernel: Kernel) -> Option<KernelInfo> {
        let module = self.module(kernel.module)?;
        let (syntax, unit) = (&module.functions[kernel.function].syntax, module.functions[kernel.function].unit);
        let symbols = module.reachable(kernel.function);
        let (static_shared_bytes, mut local_bytes, mut virtual_registers) =
            (module.static_shared_bytes(&symbols), 0, 0);
        for symbol in symbols {
            if let Symbol::Function(index) = symbol {
                local_bytes += module.functions[index].local_bytes;
                virtual_registers += module.functions[index].registers;
            }
        }
        Some(KernelInfo {
            name: syntax.name.clone(),
            parameters: lower::parameter_layout(syntax),
            static_shared_bytes,
            local_bytes,
            virtual_registers,
            const_bytes: bytes_in(Space::Const, module.variables.iter().map(|variable| &variable.syntax)),
            target: module.units[unit].target,
            max_block: syntax.max_block,
            required_block: syntax.required_block,
            required_cluster: syntax.required_cluster,
            needs_cluster: syntax.needs_cluster,
            max_cluster_blocks: syntax.max_cluster_blocks,
            counts_clusters: syntax.counts_clusters,
        })
    }

    /// Lowers the kernel as a launch would, and lists what in it we could not run if it were reached.
    pub fn gaps(&mut self, kernel: Kernel) -> Vec<Unsupported> {
        self.program(kernel).map_or_else(|unsupported| vec![*unsupported], |program| program.gaps())
    }

    fn module(&self, id: ModuleId) -> Option<&Module> {
        self.modules[id.0 as usize].as_ref()
    }

    /// Lowers a kernel the first time that it is asked for.
    pub(super) fn program(&mut self, kernel: Kernel) -> Result<Arc<Program>, Box<Unsupported>> {
        let module = self.modules[kernel.module.0 as usize].as_mut();
        let module = module.ok_or_else(|| Unsupported::new("a launch from a module that is unloaded"))?;
        if let Some(program) = module.programs.get(&kernel.function) {
            return program.clone();
        }
        let program =
            lower::lower(module, kernel.function, self.is_plain, self.settings.nan, exec::CHOICE).map(Arc::new);
        module.programs.insert(kernel.function, program.clone());
        program
    }
}
