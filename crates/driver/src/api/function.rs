//! Kernels as a context sees them, and their attributes.

use std::ffi::{CString, c_char};
use std::sync::Arc;

use gpucheck_abi::numbers::function::*;
use gpucheck_sim::{Kernel, KernelInfo};

use super::Module;
use super::registers::threads_with;
use crate::error::{Code, Result, check_choice, invalid};
use crate::handle::{Handle, Kind, Object};
use crate::model::{DEFAULT_SHARED_BYTES, MAX_THREADS, Model};
use crate::session::Session;

/// Stands in where `ptxas` was not asked. It limits nothing.
const REGISTERS: u32 = 32;

pub(crate) struct Function {
    pub(crate) module: Handle<Module>,
    pub(crate) kernel: Kernel,
    pub(super) description: Description,
}

impl Object for Function {
    const KIND: Kind = Kind::Function;
    const NOUN: &str = "function";
}

impl Function {
    pub(super) fn new(module: Handle<Module>, kernel: Kernel, info: KernelInfo) -> Self {
        Self { module, kernel, description: Description::new(kernel, info) }
    }
}

/// What a kernel declares, and what the program has set for it.
#[derive(Clone)]
pub(crate) struct Description {
    pub(super) kernel: Kernel,
    pub(super) info: Arc<KernelInfo>,
    pub(super) name: Arc<CString>,
    /// For one thread, if `ptxas` was asked.
    pub(super) registers: Option<u32>,
    pub(super) settings: Settings,
}

/// None where the program has set nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    max_dynamic_shared_bytes: Option<u64>,
    carveout: Option<i32>,
    cluster: [Option<u32>; 3],
    pub(super) allows_large_clusters: Option<bool>,
}

impl Settings {
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            max_dynamic_shared_bytes: self.max_dynamic_shared_bytes.or(other.max_dynamic_shared_bytes),
            carveout: self.carveout.or(other.carveout),
            cluster: std::array::from_fn(|axis| self.cluster[axis].or(other.cluster[axis])),
            allows_large_clusters: self.allows_large_clusters.or(other.allows_large_clusters),
        }
    }
}

impl Description {
    pub(super) fn new(kernel: Kernel, info: KernelInfo) -> Self {
        let name = Arc::new(CString::new(info.name.as_str()).unwrap_or_default());
        Self { kernel, info: Arc::new(info), name, registers: None, settings: Settings::default() }
    }

    /// It lasts as long as the function or the library's kernel does.
    pub(crate) fn name(&self) -> *const c_char {
        self.name.as_ptr()
    }

    pub(crate) fn parameter_count(&self) -> u64 {
        self.info.parameters.len() as u64
    }

    /// Its offset and size. Programs count parameters by asking until it fails.
    pub(crate) fn parameter(&self, index: u64) -> Result<(u64, u64)> {
        let place = self.info.parameters.get(index as usize).ok_or(Code::INVALID_VALUE)?;
        Ok((place.start as u64, place.len() as u64))
    }

    pub(super) fn max_threads(&self) -> u32 {
        self.info.max_block.map_or(threads_with(self.registers.unwrap_or(REGISTERS)), |block| {
            volume(block).min(MAX_THREADS.into()) as u32
        })
    }

    pub(super) fn max_dynamic_shared_bytes(&self) -> u64 {
        self.settings
            .max_dynamic_shared_bytes
            .unwrap_or(DEFAULT_SHARED_BYTES.saturating_sub(self.info.static_shared_bytes))
    }

    /// Zeros if it has none.
    pub(super) fn cluster(&self) -> [u32; 3] {
        self.info.required_cluster.unwrap_or(self.settings.cluster.map(Option::unwrap_or_default))
    }

    fn attribute(&self, number: u32, model: &Model) -> Result<i32> {
        Ok(match number {
            MAX_THREADS_PER_BLOCK => self.max_threads().into(),
            SHARED_SIZE_BYTES => self.info.static_shared_bytes,
            CONST_SIZE_BYTES => self.info.const_bytes,
            LOCAL_SIZE_BYTES => self.info.local_bytes,
            NUM_REGS => self.registers.unwrap_or(REGISTERS).into(),
            PTX_VERSION => self.info.target.into(),
            BINARY_VERSION => model.capability.into(),
            MAX_DYNAMIC_SHARED_SIZE_BYTES => self.max_dynamic_shared_bytes(),
            PREFERRED_SHARED_MEMORY_CARVEOUT => return Ok(self.settings.carveout.unwrap_or(-1)),
            REQUIRED_CLUSTER_WIDTH..=REQUIRED_CLUSTER_DEPTH => {
                self.cluster()[(number - REQUIRED_CLUSTER_WIDTH) as usize].into()
            }
            CLUSTER_SIZE_MUST_BE_SET => self.info.needs_cluster.into(),
            NON_PORTABLE_CLUSTER_SIZE_ALLOWED => (self.settings.allows_large_clusters == Some(true)).into(),
            CACHE_MODE_CA | CLUSTER_SCHEDULING_POLICY_PREFERENCE => 0,
            _ => return Err(Code::INVALID_VALUE.into()),
        } as i32)
    }

    pub(super) fn set_attribute(&mut self, number: u32, value: i32, model: &Model) -> Result {
        let most = model.max_shared_bytes().saturating_sub(self.info.static_shared_bytes);
        match number {
            MAX_DYNAMIC_SHARED_SIZE_BYTES if u64::try_from(value).is_ok_and(|bytes| bytes <= most) => {
                self.settings.max_dynamic_shared_bytes = Some(value as u64)
            }
            MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                let cause =
                    format!("it asks for {value} bytes of dynamic shared memory, and this kernel can have {most}");
                let help = "stay within `MAX_SHARED_MEMORY_PER_BLOCK_OPTIN`, or pick a larger `--device`";
                return Err(invalid(cause, help));
            }
            PREFERRED_SHARED_MEMORY_CARVEOUT if (-1..=100).contains(&value) => self.settings.carveout = Some(value),
            PREFERRED_SHARED_MEMORY_CARVEOUT => {
                return Err(invalid(format!("the carveout is {value}"), "pass a percentage, or -1 for the default"));
            }
            REQUIRED_CLUSTER_WIDTH..=REQUIRED_CLUSTER_DEPTH => {
                self.settings.cluster[(number - REQUIRED_CLUSTER_WIDTH) as usize] = Some(value.unsigned_abs())
            }
            NON_PORTABLE_CLUSTER_SIZE_ALLOWED => self.settings.allows_large_clusters = Some(value != 0),
            CLUSTER_SCHEDULING_POLICY_PREFERENCE => {}
            // Triton tries a newer driver's attribute, to learn whether there is one.
            _ if number > CLUSTER_SCHEDULING_POLICY_PREFERENCE => return Err(Code::INVALID_VALUE.into()),
            _ => return Err(invalid(format!("attribute {number} cannot be set"), "only 8, 9 and 11 to 15 can be")),
        }
        Ok(())
    }
}

pub(super) fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |volume, size| u64::saturating_mul(volume, size.into()))
}

impl Session {
    /// A function's own settings beat those of the library's kernel that it is an instance of.
    pub(crate) fn describe(&mut self, function: Handle<Function>) -> Result<Description> {
        let function = self.instance(function, Handle::NULL)?;
        let Function { module, ref description, .. } = *self.objects.functions.get(function)?;
        let inherited = self.library_settings(module, &description.info.name)?;
        Ok(Description { settings: description.settings.or(inherited), ..description.clone() })
    }

    /// A `CUfunction_attribute`.
    pub(crate) fn attribute_of(&mut self, description: Description, number: u32) -> Result<i32> {
        let threads = if matches!(number, MAX_THREADS_PER_BLOCK | NUM_REGS) { MAX_THREADS } else { 0 };
        self.with_registers(description, threads.into()).attribute(number, &self.model)
    }

    pub(crate) fn set_function_attribute(&mut self, function: Handle<Function>, number: u32, value: i32) -> Result {
        let (function, model) = (self.instance(function, Handle::NULL)?, self.model);
        self.objects.functions.get_mut(function)?.description.set_attribute(number, value, &model)
    }

    /// For the cache and bank configurations, which change only speed.
    pub(crate) fn set_function_hint(&mut self, function: Handle<Function>, hint: u32) -> Result {
        self.describe(function)?;
        check_choice("configuration", hint, 0..=3)
    }
}
