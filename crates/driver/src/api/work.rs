//! What can be put in a stream. It is plain data, so that a capture can keep it and a graph can run it again.

use gpucheck_sim::{Call, Comparison, Computation, Launch, Step, StreamId};

use super::cluster::set_cluster;
use super::event::Record;
use super::graph::Conditional;
use super::host_function::HostFunction;
use super::transfer::Fill;
use super::{Event, Graph, Stream, Transfer};
use crate::error::{Result, invalid, unsupported};
use crate::handle::Handle;
use crate::session::Session;

#[derive(Clone)]
pub(crate) enum Work {
    Launch(Launch),
    /// What a library such as cuBLAS does in place of a launch.
    Compute(Computation),
    Copy(Transfer),
    Fill(Fill),
    /// For the value at an address, which has a size.
    Await {
        word: (u64, u64),
        value: u64,
        comparison: Comparison,
    },
    Batch(Vec<Self>),
    /// Only in a graph.
    Conditional(Conditional),
    HostFunction(HostFunction),
    /// Only in a graph, whose instantiation replaces it with the child's own work.
    Child(Handle<Graph>),
    /// Takes its place in the order, and does nothing.
    Nothing,
    Wait(Handle<Event>),
    Record(Handle<Event>),
    /// Only in a graph, where an allocation has the same address at each launch.
    Allocate(u64),
    Free(u64),
}

impl Work {
    /// Its `CUgraphNodeType`.
    pub(crate) fn node_type(&self) -> u32 {
        match self {
            Self::Launch(_) | Self::Compute(_) => 0,
            Self::Copy(_) => 1,
            Self::Fill(_) => 2,
            Self::HostFunction(_) => 3,
            Self::Child(_) => 4,
            Self::Nothing => 5,
            Self::Wait(_) => 6,
            Self::Record(_) => 7,
            Self::Allocate(_) => 10,
            Self::Free(_) => 11,
            Self::Await { .. } | Self::Batch(_) => 12,
            Self::Conditional(_) => 13,
        }
    }

    /// For a node's new parameters, which say nothing of its attributes.
    pub(super) fn replace_with(&mut self, mut new: Self) -> Result {
        if self.node_type() != new.node_type() {
            let help = "ask `cuGraphNodeGetType` what it is";
            return Err(invalid("the node is of another type than these parameters", help));
        }
        if let (Self::Launch(old), Self::Launch(new)) = (&*self, &mut new) {
            (new.is_cooperative, new.is_early) = (old.is_cooperative, old.is_early);
            set_cluster(new, new.cluster.or(old.cluster))?;
        }
        *self = new;
        Ok(())
    }

    fn can_be_in_a_finding(&self) -> bool {
        !matches!(self, Self::HostFunction(_) | Self::Child(_) | Self::Nothing | Self::Wait(_) | Self::Record(_))
    }
}

impl Session {
    /// Puts work in a stream, or in the graph that the stream is capturing.
    pub(crate) fn submit(&mut self, stream: Handle<Stream>, work: Work) -> Result {
        let stream = self.resolve(stream)?;
        if let Work::Compute(Computation { operands, .. }) = &work {
            self.check_reach(self.objects.streams.get(stream)?.context, operands.iter().map(|it| it.address))?;
        }
        if let Some(capturing) = self.capturing(stream)? {
            return self.capture_work(stream, capturing, work);
        }
        let call = if work.can_be_in_a_finding() {
            self.call()
        } else {
            Call { name: self.name(), stack: Default::default() }
        };
        let queue = self.begin_work(stream)?;
        self.perform(queue, work, call)
    }

    pub(crate) fn meet(&mut self, stream: Handle<Stream>, step: Step) -> Result {
        let stream = self.resolve(stream)?;
        if self.capturing(stream)?.is_some() {
            return Err(unsupported("capturing NCCL's work between several ranks into a graph", None));
        }
        let (call, queue) = (self.call(), self.begin_work(stream)?);
        self.simulate(0, |simulator| simulator.meet(queue, step, call));
        self.wake_others();
        Ok(())
    }

    pub(super) fn perform(&mut self, queue: StreamId, work: Work, call: Call) -> Result {
        match work {
            Work::Launch(launch) => self.perform_launch(queue, launch, call),
            Work::Compute(work) => self.simulate(1, |simulator| simulator.compute(queue, work, call)),
            Work::Copy(transfer) => self.perform_copy(queue, transfer, call)?,
            Work::Fill(fill) => self.perform_fill(queue, &fill, call)?,
            Work::HostFunction(function) => self.enqueue_host_function(queue, function)?,
            Work::Await { word, value, comparison } => {
                self.simulate(0, |it| it.await_value(queue, word, value, comparison, call))?
            }
            Work::Batch(all) => all.into_iter().try_for_each(|work| self.perform(queue, work, call))?,
            Work::Child(_) | Work::Conditional(_) | Work::Nothing => {}
            Work::Wait(event) => {
                self.mark_of_event(event)?.into_iter().for_each(|mark| self.simulator.wait(queue, &mark))
            }
            Work::Record(event) => self.objects.events.get_mut(event)?.record = Record::At(self.simulator.mark(queue)),
            Work::Allocate(address) => self.renew(address, queue, call)?,
            Work::Free(address) => self.perform_free(address, queue, call)?,
        }
        Ok(())
    }
}
