//! PTX text to a syntax tree with line numbers. This crate knows nothing about execution.
//!
//! **Internal to gpucheck**, with no stable API.
//!
//! [`parse`] checks a whole module but keeps only its declarations, since most kernels of a large module are never
//! launched. [`Function::body`] reads one body again when it is needed.

#![forbid(unsafe_code)]

mod body;
pub mod cubin;
pub mod fatbin;
mod lexer;
mod module;
mod names;
mod parse;
mod types;

pub use body::{Body, Guard, Instruction, LabelTarget, Operand, Register, RegisterId, SourcePosition};
pub use module::{Constant, Function, Linkage, Module, Space, Variable};
pub use names::opcodes;
pub use parse::parse;
pub use types::Type;

/// Why a text is not valid PTX.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: u32,
    pub message: String,
    /// False if the text does not even start like PTX, which the driver tells from other faults.
    pub looks_like_ptx: bool,
}

impl Error {
    pub fn new(line: u32, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), looks_like_ptx: true }
    }
}

/// The most text in one module.
pub const MAX_BYTES: usize = 256 << 20;
