//! The fixed vocabulary: the checkers, and the kinds of finding that each one reports.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares an enum together with the one spelling that flags, config and reports use for each variant.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|item| item.name() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use vocabulary;

vocabulary! {
    /// A column of the result table. `Kernel` is always on.
    Checker {
        Memcheck = "memcheck",
        Initcheck = "initcheck",
        Racecheck = "racecheck",
        Synccheck = "synccheck",
        Leakcheck = "leakcheck",
        Kernel = "kernel",
    }
}

vocabulary! {
    /// What went wrong.
    Kind {
        OutOfBounds = "out-of-bounds",
        Misaligned = "misaligned",
        UseAfterFree = "use-after-free",
        InvalidPointer = "invalid-pointer",
        HostPointer = "host-pointer",
        InvalidFree = "invalid-free",
        HostOverflow = "host-overflow",
        ApiError = "api-error",
        UninitRead = "uninit-read",
        UninitCopy = "uninit-copy",
        DataRace = "data-race",
        StreamRace = "stream-race",
        SameValueRace = "same-value-race",
        DivergentBarrier = "divergent-barrier",
        ExitBeforeBarrier = "exit-before-barrier",
        BadMask = "bad-mask",
        Deadlock = "deadlock",
        Leak = "leak",
        Assert = "assert",
        Trap = "trap",
        Timeout = "timeout",
        Unrecognised = "unrecognised",
    }
}

impl Checker {
    /// The five that a user can turn on and off.
    pub const OPTIONAL: [Self; 5] =
        [Self::Memcheck, Self::Initcheck, Self::Racecheck, Self::Synccheck, Self::Leakcheck];
}

impl Kind {
    pub fn checker(self) -> Checker {
        use Kind::*;
        match self {
            OutOfBounds | Misaligned | UseAfterFree | InvalidPointer | HostPointer | InvalidFree | HostOverflow
            | ApiError => Checker::Memcheck,
            UninitRead | UninitCopy => Checker::Initcheck,
            DataRace | StreamRace | SameValueRace => Checker::Racecheck,
            DivergentBarrier | ExitBeforeBarrier | BadMask | Deadlock => Checker::Synccheck,
            Leak => Checker::Leakcheck,
            Assert | Trap | Timeout | Unrecognised => Checker::Kernel,
        }
    }

    /// Whether this kind is reported even with its checker off, because nothing after it can be trusted.
    pub fn is_always_on(self) -> bool {
        use Kind::*;
        matches!(self, OutOfBounds | Misaligned | UseAfterFree | InvalidPointer | HostPointer | HostOverflow | Deadlock)
            || self.checker() == Checker::Kernel
    }
}
