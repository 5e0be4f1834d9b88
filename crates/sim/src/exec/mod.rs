//! The interpreter. One dispatch runs one instruction for all the lanes of a warp that are at it, or for a `gang` of warps.
//!
//! `schedule` chooses the cluster, `cluster` the block, `block` the warp and `turn` the lanes. Lanes are independent threads, as on Volta and
//! later: they reconverge where they can, and one that spins lets the others run.

mod access;
mod atomic;
mod barrier;
mod blind;
mod block;
mod bounds;
mod call;
mod child;
mod cluster;
mod cluster_barrier;
mod collective;
mod copy;
mod cores;
mod elements;
mod gang;
mod grid;
mod handler;
mod kin;
mod load;
mod machine;
mod mbarrier;
mod nan;
mod padding;
mod peer;
mod policy;
mod printf;
mod regular;
mod report;
mod resolve;
mod schedule;
mod span;
mod store;
mod system;
mod tensor;
mod tensor_memory;
mod tensor_product;
mod texture;
mod tracking;
mod turn;
mod updates;
mod warp;
mod warpgroup;
mod watch;

pub(crate) use child::{Child, DeviceStream, DeviceWork};
pub(crate) use cluster::Spares;
pub(crate) use cores::LEAST_STEPS as LEAST_SHARED_STEPS;
pub(crate) use gang::STEPS_ALONE;
pub(crate) use grid::{Entrance, Environment};
pub(crate) use handler::CHOICE;
use machine::Machine;
pub(crate) use schedule::{Patience, RunningLaunch, Stall};
