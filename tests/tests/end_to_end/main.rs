//! Runs the real `cargo gpucheck`, `cargo test` and nextest on the crates in `projects/`, as their author would.

#![cfg(target_os = "linux")]

mod adapters;
mod all_tests;
mod builds;
mod captures;
mod children;
mod guidance;
mod hardware;
mod known;
mod limits;
mod nvcc;
mod pipelines;
mod programs;
mod pull_request;
mod python;
mod real_driver;
mod real_tools;
mod reports;
mod runners;
mod selection;
mod shards;
mod stored;
mod support;
