//! Every fast path against the plain one, on seeded random kernels with bugs in them: the same bytes and findings.

mod support;

use std::collections::BTreeSet;
use std::fmt::Write;

use gpucheck_report::Checker;
use gpucheck_report::protocol::Settings;
use support::{Gpu, Random};

const BYTES: usize = 4096;

/// The second leaves by two ways, and calls itself for some lanes.
const FUNCTIONS: &str = ".func (.reg .b32 r) leaf(.reg .b32 a) { .local .align 4 .b8 own[4]; st.local.u32 [own], a;
ld.local.u32 r, [own]; mul.lo.u32 r, r, 3; ret; }
.func (.reg .b32 r) branch(.reg .b32 a) { .reg .pred p; .reg .b32 b; and.b32 b, a, 1; setp.eq.u32 p, b, 0; mov.b32 r, a; @p ret;
call (r), leaf, (a); setp.eq.u32 p, a, 7; mov.b32 b, 1; @p call (r), branch, (b); ret; }\n";

/// Builds a kernel out of values that are each written once, as a compiler's are, and two that are written often.
struct Writer {
    random: Random,
    text: String,
    values: usize,
    labels: usize,
    /// Its threads seldom meet in memory, so that one race that is missed shows.
    is_tame: bool,
}

impl Writer {
    fn value(&mut self) -> String {
        match self.random.below(8) {
            0 => self.random.pick(&["0", "1", "4", "31", "-1", "-7", "65536"]).into(),
            1 => self.random.pick(&["x", "y"]).into(),
            _ => format!("v{}", self.random.below(self.values)),
        }
    }

    fn result(&mut self) -> String {
        if self.random.below(4) == 0 {
            return self.random.pick(&["x", "y"]).into();
        }
        self.values += 1;
        format!("v{}", self.values - 1)
    }

    /// Gives the space, and leaves the address in `a`.
    fn address(&mut self, size: usize) -> &'static str {
        let (space, base) =
            self.random.pick(&[("global", "input"), ("global", "output"), ("global", "output"), ("shared", "tile")]);
        let value = self.value();
        let index = match self.random.below(if self.is_tame { 40 } else { 10 }) {
            4 => format!("mul.lo.u32 i, v0, {}", self.random.pick(&[2, 3])),
            0 => format!("and.b32 i, {value}, 255"),
            1 => "shr.u32 i, v0, 4".into(),
            2 => "xor.b32 i, v0, 16".into(),
            3 => format!("add.u32 i, v2, {}", self.random.pick(&[-1, 1, 16, (BYTES / size) as i32 - 70])),
            _ => "mov.u32 i, v2".into(),
        };
        let sign = self.random.pick(&["s", "u"]);
        writeln!(self.text, "{index}; mul.wide.{sign}32 w, i, {size}; add.s64 a, {base}, w;").unwrap();
        space
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..1 + self.random.below(if depth == 0 { 14 } else { 4 }) {
            let [a, b, c] = [(); 3].map(|()| self.value());
            let bits = if self.is_tame { 32 } else { self.random.pick(&[8, 16, 32, 32, 32, 32]) };
            let guard = self.random.pick(&["", "", "", "", "@p"]);
            let line = match self.random.below(20) {
                // Loads of one base.
                14 | 15 => {
                    let space = self.address(bits / 8);
                    let load = |_| {
                        let offset = self.random.pick(&[0, 1, 2, 16, 96, -1, 800]) * bits as i32 / 8;
                        format!("ld.{space}.u{bits} y, [a+{offset}]; add.u32 x, x, y;\n")
                    };
                    [(); 3].map(load).concat()
                }
                16 => {
                    let (words, list) = self.random.pick(&[(2, "{x, y}"), (4, "{x, y, t, u}")]);
                    let space = self.address(words * bits / 8);
                    match self.random.below(2) {
                        0 => format!("{guard} ld.{space}.v{words}.u{bits} {list}, [a];"),
                        _ => format!("{guard} st.{space}.v{words}.u{bits} [a], {list};"),
                    }
                }
                17 => match (self.random.below(2), self.random.pick(&[0, 0, 4, 20, 32])) {
                    (0, offset) => format!("{guard} ld.local.u{bits} x, [l+{offset}];"),
                    (_, offset) => format!("mov.b32 y, {a}; {guard} st.local.u{bits} [l+{offset}], y;"),
                },
                18 => format!("mov.b32 y, {a}; {guard} call (x), {}, (y);", self.random.pick(&["leaf", "branch"])),
                19 if depth == 0 => "bar.warp.sync -1;".into(),
                0..3 => {
                    const BINARY: &[&str] = &[
                        "add.s32",
                        "sub.s32",
                        "mul.lo.s32",
                        "mul.hi.s32",
                        "and.b32",
                        "xor.b32",
                        "shl.b32",
                        "shr.s32",
                        "min.u32",
                        "rem.u32",
                    ];
                    format!("{} {}, {a}, {b};", self.random.pick(BINARY), self.result())
                }
                3 if guard.is_empty() => format!("mov.b32 {}, {a};", self.result()),
                3 => format!("add.u32 {0}, {a}, 1; @p xor.b32 {0}, {b}, {c};", self.result()),
                4 => format!("setp.lt.s32 p, {a}, {b}; selp.b32 {}, {b}, {c}, p;", self.result()),
                5..8 => {
                    let (space, sign) = (self.address(bits / 8), self.random.pick(&["s", "u", "u"]));
                    format!(
                        "{guard} ld.{space}.{sign}{bits} {}, [a];",
                        if guard.is_empty() { self.result() } else { "x".into() }
                    )
                }
                8 | 9 => format!(
                    "mov.b32 y, {a}; {guard} st.{}.u{bits} [a+{}], y;",
                    self.address(bits / 8),
                    self.random.pick(&[0, 0, 0, 0, 0, 0, 2, 1024])
                ),
                10 => format!(
                    "atom.{}.{} {}, [a], {a};",
                    self.address(4),
                    self.random.pick(&["add.u32", "max.s32"]),
                    self.result()
                ),
                11 if depth == 0 => {
                    let (mode, limits) =
                        self.random.pick(&[("down", 31), ("down", 0x101f), ("up", 0), ("bfly", 31), ("idx", 31)]);
                    format!(
                        "mov.b32 y, {a}; shfl.sync.{mode}.b32 {}|p, y, {}, {limits}, -1;",
                        self.result(),
                        self.random.below(20)
                    )
                }
                12 if depth == 0 => "bar.sync 0;".into(),
                _ if depth < 2 => {
                    self.labels += 1;
                    let (label, outer) = (self.labels, self.values);
                    writeln!(
                        self.text,
                        "and.b32 n{depth}, {a}, 3; top{label}: setp.eq.u32 p, n{depth}, 0; @p bra end{label};"
                    )
                    .unwrap();
                    self.statements(depth + 1);
                    // What the loop made may never have been written, so it starts afresh after it.
                    let resets: String = (outer..self.values).map(|value| format!("mov.b32 v{value}, x; ")).collect();
                    format!("sub.u32 n{depth}, n{depth}, 1; bra top{label}; end{label}: {resets}")
                }
                _ => String::new(),
            };
            writeln!(self.text, "{line}").unwrap();
        }
    }
}

fn kernel(seed: u64) -> String {
    let mut writer = Writer {
        random: Random::new(seed),
        text: String::new(),
        values: 4,
        labels: 0,
        is_tame: seed.is_multiple_of(2),
    };
    writer.statements(0);
    let last = writer.values - 1;
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{FUNCTIONS}.entry k(.param .u64 p0, .param .u64 p1, .param .u32 p2) {{\n\
         .reg .b32 v<999>, n<2>, x, y, t, u, i; .local .align 16 .b8 l[32]; .reg .b64 input, output, tile, a, w; .reg .pred p; .shared .align 16 .b8 s[{BYTES}];\n\
         ld.param.u64 input, [p0]; ld.param.u64 output, [p1]; ld.param.u32 v3, [p2]; mov.u64 tile, s; mov.u32 v0, %tid.x;\n\
         mov.u32 v1, %ctaid.x; mad.lo.u32 v2, v1, 96, v0; mov.b32 x, v0; mov.b32 y, v2; mov.b32 t, 1; mov.b32 u, 2;\n\
         st.local.v4.u32 [l], {{x, y, t, u}}; setp.lt.u32 p, v0, 40;\n{}\
         xor.b32 x, x, v{last}; mad.wide.u32 a, v2, 4, output; st.global.u32 [a+2560], x; }}",
        writer.text
    )
}

/// The output's bytes, and the findings. Which of several races on one cell is shown may differ.
fn run(text: &str, seed: u64, is_plain: bool) -> (Vec<u8>, BTreeSet<String>) {
    let mut gpu = Gpu::new(Settings::default());
    if is_plain {
        gpu.simulator.use_plain_paths();
    }
    let mut random = Random::new(seed);
    let input: Vec<_> = (0..BYTES).map(|_| random.below(256) as u8).collect();
    let (module, input) = (gpu.load(text), gpu.upload(&input));
    let output = if random.below(2) == 0 { gpu.allocate(BYTES) } else { gpu.upload(&[0; BYTES]) };
    let shape = [[3, 1, 1], [random.pick(&[32, 64, 96]), 1, 1]];
    for argument in seed..=seed + seed % 3 / 2 {
        gpu.launch(module, "k", shape, 0, &[&input.to_le_bytes(), &output.to_le_bytes(), &argument.to_le_bytes()]);
    }
    let (bytes, seen) = (gpu.download(output, BYTES), gpu.seen.lock().unwrap());
    assert_eq!(seen.unsupported, [], "{text}");
    let findings = seen.findings.iter().map(|finding| match finding.checker {
        Checker::Racecheck => "a race".into(),
        _ => format!("{finding:?}"),
    });
    (bytes, findings.collect())
}

#[test]
fn fast_paths_change_no_result_and_no_finding() {
    let mut kinds = BTreeSet::new();
    for seed in 0..support::oracle_cases() {
        let text = kernel(seed);
        let (fast, plain) = (run(&text, seed, false), run(&text, seed, true));
        assert_eq!(fast.1, plain.1, "seed {seed}\n{text}");
        assert!(fast.0 == plain.0, "seed {seed}: the bytes differ\n{text}");
        kinds.extend(
            ["a race", "OutOfBounds", "Misaligned", "UninitRead"]
                .into_iter()
                .filter(|kind| fast.1.iter().any(|found| found.contains(kind))),
        );
    }
    assert_eq!(kinds.len(), 4, "the kernels should have each kind of bug");
}
