//! A kernel and all that it calls, decoded: names, types and modifiers have become indices and function choices.

mod access;
mod action;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use gpucheck_report::{Location, Unsupported};
use rustc_hash::FxHashMap;

pub(crate) use self::access::*;
pub(crate) use self::action::*;
use crate::Call;
use crate::class::Reach;
use crate::isa::{Collective, Handler, Modifiers};
pub(crate) use crate::isa::{Op, RowId};
use crate::lanes::Row;
use crate::passed::Reading;

#[derive(Default)]
pub(crate) struct Program {
    pub(crate) id: u64,
    /// Demangled.
    pub(crate) name: String,
    pub(crate) ops: Vec<Op>,
    /// For each of those. Empty if its warps never run in lockstep.
    pub(crate) gang_handlers: Vec<Handler>,
    pub(crate) details: Vec<Detail>,
    /// Those of each detail, for the handlers of `isa`.
    pub(crate) modifiers: Vec<Modifiers>,
    /// Callees come before their callers and a join after its branches, so running the lowest one first reconverges.
    pub(crate) blocks: Vec<BasicBlock>,
    /// The kernel is the last. A warp runs its entry only for the first block that it serves, and then starts after it.
    pub(crate) functions: Vec<Function>,
    /// The addresses of the functions that its module only declares, such as `free`.
    pub(crate) externals: Vec<u64>,
    pub(crate) row_count: usize,
    /// What the first rows hold. No instruction writes them.
    pub(crate) presets: Vec<Preset>,
    pub(crate) parameters: Vec<Range<usize>>,
    /// How each is declared.
    pub(crate) readings: Vec<Reading>,
    pub(crate) shared: Vec<SharedVariable>,
    pub(crate) local_names: Vec<Box<str>>,
    pub(crate) sites: Vec<Site>,
    pub(crate) places: Vec<Place>,
    /// The loads of each lead, by its family less one.
    pub(crate) kin: Vec<Box<[Kin]>>,
    pub(crate) reach: Reach,
    pub(crate) has_volatile_loads: bool,
    /// Whether one of those may be of shared memory.
    pub(crate) has_shared_volatile_loads: bool,
    /// Whether anything in it reads through the asynchronous proxy.
    pub(crate) has_bulk_copies: bool,
    pub(crate) has_cluster_barrier: bool,
    /// Whether any access or fence is of block or cluster scope.
    pub(crate) has_narrow_scopes: bool,
    /// Which of the shared variables stands for tensor memory.
    pub(crate) tensor_memory: Option<usize>,
    /// Its module's kernels by their address, if it launches any.
    pub(crate) launchable: FxHashMap<u64, Launchable>,
    /// Whether it can make an address in another block's shared memory.
    pub(crate) maps_ranks: bool,
    /// How many registers a thread has until `setmaxnreg`, if the kernel says.
    pub(crate) first_registers: Option<u32>,
    pub(crate) reached: Reached,
    /// A launch of it was tried on several cores in vain.
    pub(crate) has_failed_trial: AtomicBool,
    /// Its threads have raced with each other, with values that may differ.
    pub(crate) has_raced: AtomicBool,
    /// How many instructions its finished launches have run.
    pub(crate) steps: AtomicU64,
    /// It takes no fast path, so that those can be tested against it.
    pub(crate) is_plain: bool,
    /// The offsets of the arguments that it seems able to write through. None if it may write anywhere.
    pub(crate) written_arguments: Option<Vec<usize>>,
    /// Besides, it may write the variables that these are near.
    pub(crate) written_addresses: Vec<u64>,
}

/// How the interpreter's function for an instruction is chosen.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    /// Is told whether the program is plain.
    pub(crate) alone: fn(&Action, bool) -> Handler,
    /// Is told whether the program has no strong access but sums whose order nothing can tell.
    pub(crate) in_gang: fn(&Action, bool) -> Handler,
}

/// The whole of an instruction, or the operands of a basic block's end.
pub(crate) struct Detail {
    pub(crate) action: Action,
    pub(crate) outputs: Box<[RowId]>,
    pub(crate) inputs: Box<[RowId]>,
    pub(crate) place: u32,
}

pub(crate) struct BasicBlock {
    pub(crate) ops: Range<usize>,
    pub(crate) end: End,
    /// The end's operands and place.
    pub(crate) detail: u32,
    /// The first input, which the hot loop wants without a look at the detail.
    pub(crate) input: RowId,
    /// Where it goes on: after a jump, a false predicate, a call or a wait.
    pub(crate) next: u32,
    pub(crate) fixed: Option<Box<Fixed>>,
}

/// What a shuffle or a ballot of a whole warp does, where that is known beforehand.
pub(crate) struct Fixed {
    /// None for a ballot.
    pub(crate) sources: Option<Row>,
    pub(crate) output: RowId,
    /// A shuffle's second output and its value, if anything reads that.
    pub(crate) in_range: Option<(RowId, Row)>,
}

#[derive(Clone)]
pub(crate) enum End {
    Jump,
    /// To this block where the input is true.
    Branch(u32),
    /// The input chooses among these blocks.
    Table(Box<[u32]>),
    /// Of the function with this address, or of the one whose address is in the first two inputs.
    Call(Option<u64>),
    Return,
    Exit,
    Trap,
    /// The inputs are the barrier's number, its thread count and a predicate.
    Barrier(Barrier),
    /// The last input is the member mask.
    Collective(Collective),
    Unsupported(Box<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub(crate) operation: BarrierOperation,
    pub(crate) is_counted: bool,
    /// Its number is a literal, so all lanes agree on it.
    pub(crate) is_fixed: bool,
    /// All threads must come to this very instruction.
    pub(crate) is_aligned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BarrierOperation {
    Sync,
    Arrive,
    Count,
    All,
    Any,
}

pub(crate) struct Function {
    pub(crate) address: u64,
    pub(crate) entry: u32,
    pub(crate) parameters: Box<[RowId]>,
    /// Its own rows, which a recursive call saves.
    pub(crate) rows: Range<RowId>,
    /// Its results are all that it affects.
    pub(crate) is_pure: bool,
}

/// A value that is fixed for a thread's whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Preset {
    Constant(u32),
    /// What a register holds before anything is assigned to it.
    Garbage,
    Argument {
        offset: u32,
        size: u8,
        is_signed: bool,
    },
    /// A half of the address of the arguments, or of a cooperative launch's workspace. 0 is the low half.
    ArgumentsAddress(u8),
    WorkspaceAddress(u8),
    /// These take an axis.
    ThreadIndex(u8),
    BlockSize(u8),
    BlockIndex(u8),
    GridSize(u8),
    ClusterSize(u8),
    ClusterIndex(u8),
    Clusters(u8),
    IndexInCluster(u8),
    Rank,
    Ranks,
    IsExplicitCluster,
    Lane,
    Warp,
    /// The lanes below, at and above this one, as chosen.
    LaneMask([bool; 3]),
    Multiprocessor,
    Multiprocessors,
    DynamicSharedBytes,
    TotalSharedBytes,
}

impl Preset {
    /// Of launches whose blocks have one shape. Those that do are the same for all threads.
    pub(crate) fn differs_by_launch(self) -> bool {
        !(self.differs_by_block()
            || matches!(self, Self::Constant(_) | Self::ThreadIndex(_) | Self::Lane | Self::Warp | Self::LaneMask(_)))
    }

    pub(crate) fn differs_by_block(self) -> bool {
        matches!(
            self,
            Self::BlockIndex(_) | Self::ClusterIndex(_) | Self::IndexInCluster(_) | Self::Rank | Self::Multiprocessor
        )
    }
}

pub(crate) struct SharedVariable {
    pub(crate) name: Box<str>,
    /// Its address. Those of a kernel's variables differ in their low 18 bits too, if they all fit on a device.
    pub(crate) start: u32,
    /// None for dynamic shared memory.
    pub(crate) bytes: Option<usize>,
    pub(crate) area: Area,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Area {
    Declared,
    /// The driver's own, which starts as zeros.
    Reserved,
    /// No shared memory, but a block's own in the same way. It lies column by column.
    Tensor,
}

/// A PTX file, kept for diagnostics.
pub(crate) struct Text {
    pub(crate) path: Option<String>,
    pub(crate) text: String,
    pub(crate) files: FxHashMap<u32, String>,
}

/// Where an instruction came from.
pub(crate) struct Place {
    pub(crate) text: Arc<Text>,
    pub(crate) ptx_line: u32,
    /// The innermost line of the user's source.
    pub(crate) source: Option<SourceLine>,
    pub(crate) is_users: bool,
    /// The file of the innermost line of all, if that is a library's.
    pub(crate) library: Option<u32>,
    /// The outermost line, if the other was inlined there.
    pub(crate) caller: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceLine {
    pub(crate) file: u32,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl Text {
    pub(crate) fn source_location(&self, SourceLine { file, line, column }: SourceLine) -> Option<Location> {
        let file = self.files.get(&file)?.clone();
        Some(Location { file, line, column: (column > 0).then_some(column), ..Location::default() })
    }

    pub(crate) fn ptx_location(&self, line: u32) -> Location {
        let text = self.text.lines().nth(line.saturating_sub(1) as usize);
        let text = text.map(|text| text.chars().take(300).collect::<String>());
        let column =
            text.as_ref().and_then(|text| text.chars().position(|c| !c.is_whitespace())).map(|index| index as u32 + 1);
        let file = self.path.clone().unwrap_or_else(|| "<ptx>".into());
        Location { file, line, column, text, ..Location::default() }
    }
}

impl Place {
    pub(crate) fn location(&self) -> Location {
        let source = self.source.and_then(|source| self.text.source_location(source));
        source.unwrap_or_else(|| self.text.ptx_location(self.ptx_line))
    }
}

/// Where an access or a fault came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Call(Call),
    /// A program, and one of its places.
    Kernel(u64, u32),
}

/// The parts of one program that have run, by the index of a basic block's end or of a guard among the details.
#[derive(Default)]
pub(crate) struct Reached {
    /// The place of each instruction, with the part that it is in.
    pub(crate) places: Vec<(u32, u32)>,
    pub(crate) parts: Box<[AtomicBool]>,
    pub(crate) has_news: AtomicBool,
}

impl Reached {
    pub(crate) fn make_room(&mut self, details: usize) {
        self.parts = (0..details).map(|_| AtomicBool::new(false)).collect();
    }

    #[inline(always)]
    pub(crate) fn mark(&self, detail: u32) {
        if !self.parts[detail as usize].load(Ordering::Relaxed) {
            self.parts[detail as usize].store(true, Ordering::Relaxed);
            self.has_news.store(true, Ordering::Relaxed);
        }
    }
}

impl Program {
    pub(crate) fn origin(&self, place: u32) -> Origin {
        Origin::Kernel(self.id, place)
    }

    #[inline(always)]
    pub(crate) fn detail(&self, index: u32) -> &Detail {
        &self.details[index as usize]
    }

    /// The operands and place of a basic block's end.
    #[inline(always)]
    pub(crate) fn end_of(&self, block: u32) -> &Detail {
        self.detail(self.blocks[block as usize].detail)
    }

    /// Whether any instruction may read a parameter.
    pub(crate) fn reads(&self, parameter: &Range<usize>) -> bool {
        self.presets.iter().any(|preset| match *preset {
            Preset::Argument { offset, .. } => parameter.contains(&(offset as usize)),
            preset => matches!(preset, Preset::ArgumentsAddress(_)),
        })
    }

    /// The kernel's first line of source.
    pub(crate) fn declaration(&self) -> Option<Location> {
        self.places.iter().find_map(|place| place.text.source_location(place.caller.or(place.source)?))
    }

    pub(crate) fn unsupported(&self, what: &str, place: u32) -> Unsupported {
        let Place { text, ptx_line, .. } = &self.places[place as usize];
        let location = Some(text.ptx_location(*ptx_line));
        Unsupported { kernel: Some(self.name.clone()), location, ..Unsupported::new(what) }
    }

    pub(crate) fn gaps(&self) -> Vec<Unsupported> {
        let gap = |block: &BasicBlock| match &block.end {
            End::Unsupported(what) => Some(self.unsupported(what, self.detail(block.detail).place)),
            _ => None,
        };
        self.blocks.iter().filter_map(gap).collect()
    }
}
