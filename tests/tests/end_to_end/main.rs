//! Runs the real `cargo gpucheck`, `cargo test` and nextest on the crates in `projects/`, as their author would.

#![cfg(target_os = "linux")]

mod all_tests;
mod captures;
mod hardware;
mod limits;
mod nvcc;
mod programs;
mod pull_request;
mod reports;
mod runners;
mod selection;
mod shards;
mod support;
