//! Runs one test on one backend and judges it: as a library for `cargo-gpucheck`, and as a [program](main) for the test
//! binaries that other runners start.
//!
//! **Internal to gpucheck**, with no stable API. Only the program prints.

#![forbid(unsafe_code)]

mod children;
mod compile_log;
mod config;
mod error;
mod folder;
mod hardware;
mod harness;
mod input;
mod job;
mod journal;
mod libraries;
mod nvrtc;
mod options;
mod output;
mod process;
mod program;
mod python;
mod rerun;
mod review;
mod start;
mod verdict;

pub use config::{Allow, Baseline, Config, Cover, Entry, Override, repository_top};
pub use error::Error;
pub use hardware::{Gpus, Hardware, Sanitizer};
pub use input::Input;
pub use job::{Job, Recorded, Subject};
pub(crate) use journal::Journal;
pub use libraries::{
    RECORDER_NAMES, folder as libraries_folder, link_environment, link_to_program, load_environment, private_cache,
    recorder_folder, take_libraries_from,
};
pub use options::{Checkers, Device, Options, choose_backends};
pub use program::main;
pub use rerun::shell_word;
pub use start::{Start, answer_of};
