//! Reports as text for a terminal.

mod diagnostic;
mod sources;
#[cfg(feature = "table")]
mod table;
mod text;

pub use diagnostic::Diagnostics;
pub use sources::Sources;
#[cfg(feature = "table")]
pub use table::{paint, summary, table};
pub use text::{one_line, printable};
