//! Linux, with glibc.

mod files;
mod library;
mod preloaded;

pub use self::files::{create_private, create_with_mode, link, parents_arguments, parents_folder, user};
pub use self::library::Library;
pub use self::preloaded::{Hooks, path_asked_for, run_folder, tell_of_no_journal};

#[cfg(feature = "guest")]
pub mod allocator;
#[cfg(feature = "supervisor")]
pub mod family;
#[cfg(feature = "guest")]
pub mod float_mode;
#[cfg(feature = "guard")]
pub mod guard;
#[cfg(feature = "guest")]
pub mod memory;
#[cfg(feature = "guest")]
pub mod objects;
#[cfg(feature = "guest")]
mod pages;
#[cfg(feature = "supervisor")]
pub mod process;
#[cfg(feature = "guest")]
pub mod python;
#[cfg(feature = "guest")]
pub mod reach;
#[cfg(feature = "guest")]
pub mod recording;
#[cfg(feature = "guest")]
pub mod search;
#[cfg(feature = "guest")]
pub mod stack;
#[cfg(feature = "guest")]
pub mod thread;
#[cfg(feature = "guest")]
pub mod within;
