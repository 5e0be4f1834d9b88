//! Findings, reports and their versioned formats.
//!
//! **Internal to gpucheck.** The JSON that this crate writes is stable; its Rust API is not.

#![forbid(unsafe_code)]

mod finding;
mod kind;
mod library;
pub mod protocol;
#[cfg(feature = "render")]
pub mod render;
mod report;
pub mod spec;
mod text;

pub use finding::{Disposition, Finding, Location, Severity, Unsupported};
pub use kind::{Checker, Kind};
pub use library::is_library_file;
pub use report::{Backend, CheckerStatus, Report, Status, TestReport};
pub use text::{decode, plural};
