//! Warps in lockstep against the plain path, on seeded random kernels. Both find a race or neither does. If neither, they give the same
//! bytes and findings, and the same races with later work.

mod support;

use std::collections::BTreeSet;
use std::fmt::Write;

use gpucheck_report::Checker;
use gpucheck_report::protocol::Settings;
use gpucheck_sim::{Deed, MemoryKind};
use support::{Gpu, Random};

const BYTES: usize = 96 << 10;
const PROBES: usize = 6;

/// Each gives every thread an `i` of its own, which is below 1,024.
const LAYOUTS: &[&str] = &[
    "mov.u32 i, me",
    "mov.u32 i, me",
    "mov.u32 i, me",
    "add.u32 i, me, 3",
    "add.u32 i, me, 128",
    "xor.b32 i, me, 16",
    "xor.b32 i, me, 32",
    "mul.lo.u32 i, me, 3",
    "and.b32 i, me, -16; mad.lo.u32 i, i, 2, me",
    "setp.eq.u32 p, me, 37; selp.u32 i, 1000, me, p",
];
/// These are for reading.
const SHARING: &[&str] = &["shr.u32 i, me, 4", "shr.u32 i, me, 5", "and.b32 i, me, 15", "and.b32 i, x, 511"];

struct Writer {
    random: Random,
    text: String,
    size: usize,
    /// How the output is laid out, and the tile until the next barrier.
    layouts: [&'static str; 2],
    has_only_sums: bool,
    labels: usize,
}

impl Writer {
    /// Leaves the address in `a`, and gives the space.
    fn address(&mut self, writes: bool) -> &'static str {
        let which = self.random.below(if writes { 2 } else { 3 });
        let (space, base) = [("global", "output"), ("shared", "tile"), ("global", "input")][which];
        let (random, size) = (&mut self.random, self.size);
        let index = match random.below(50) {
            _ if which == 2 => random.pick(&[LAYOUTS, SHARING].concat()).into(),
            0 => random.pick(&[LAYOUTS, SHARING].concat()).into(),
            1 | 2 => {
                let (stray, to) = (random.below(128), random.pick(&[5, 100, 1030, -1, 99999]));
                format!("{}; setp.eq.and.u32 p, me, {stray}, late; selp.s32 i, {to}, i, p", self.layouts[which])
            }
            _ => self.layouts[which].to_owned(),
        };
        let skew = if random.below(60) == 0 { "@late add.u64 a, a, 1;" } else { "" };
        writeln!(self.text, "{index}; mad.wide.s32 a, i, {size}, {base}; {skew}").unwrap();
        space
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..1 + self.random.below(if depth == 0 { 12 } else { 3 }) {
            let guard = self.random.pick(&["", "", "", "", "@few", "@!few", "@odd"]);
            let is_narrower = self.size > 4 && self.random.below(5) == 0;
            let (ty, data) = match if is_narrower { 4 } else { self.size } {
                16 => ("v4.u32".into(), "{y, t, u, v}"),
                8 => ("v2.u32".into(), "{y, t}"),
                size => (format!("u{}", 8 * size), "y"),
            };
            let line = match self.random.below(16) {
                0..4 => format!("{guard} ld.{}.{ty} {data}, [a]; mad.lo.u32 x, x, 3, y;", self.address(false)),
                4..8 => format!("add.u32 y, x, t; {guard} st.{}.{ty} [a], {data};", self.address(true)),
                8 => {
                    let layout = self.random.pick(&[LAYOUTS, SHARING].concat());
                    let offsets = [0, 1, self.random.pick(&[2, 3, 3, 40, -1])].map(|it| it * self.size as i32);
                    let loads = offsets.map(|it| format!("ld.global.{ty} {data}, [a+{it}]; add.u32 x, x, y;\n"));
                    format!("{layout}; mad.wide.s32 a, i, {}, input;\n{}", self.size, loads.concat())
                }
                9 if self.has_only_sums => {
                    let layout = self.random.pick(SHARING);
                    format!("{layout}; mad.wide.u32 a, i, 4, counts; {guard} red.global.add.u32 [a], x;")
                }
                9 => format!("{guard} atom.global.exch.b32 x, [counts], x;"),
                10 if depth == 0 => {
                    self.layouts[1] = self.random.pick(LAYOUTS);
                    self.random.pick(&["bar.sync 0;", "bar.sync 0;", "bar.red.popc.u32 t, 0, odd;"]).into()
                }
                11 if depth == 0 => {
                    self.random.pick(&["shfl.sync.down.b32 x|odd, x, 3, 31, -1;", "bar.warp.sync -1;"]).into()
                }
                12 => {
                    format!("{guard} st.local.u32 [own+4], x; ld.local.u32 t, [own+{}];", self.random.pick(&[0, 0, 4]))
                }
                13 => format!("{guard} call (x), twice, (x);"),
                14 if self.random.below(4) == 0 => "setp.eq.u32 p, me, 70; @p exit;".into(),
                _ if depth < 2 => {
                    self.labels += 1;
                    let (label, count) = (self.labels, self.random.pick(&["x", "me", "%warpid", "2"]));
                    let start = format!("mov.u32 n{depth}, {count}; and.b32 n{depth}, n{depth}, 3; top{label}:");
                    writeln!(self.text, "{start} setp.eq.u32 p, n{depth}, 0; @p bra end{label};").unwrap();
                    self.statements(depth + 1);
                    format!("sub.u32 n{depth}, n{depth}, 1; bra top{label}; end{label}:")
                }
                _ => String::new(),
            };
            writeln!(self.text, "{line}").unwrap();
        }
    }
}

/// With the size of its elements. Each block has 1,024 of them in the output, and each probe touches one byte.
fn module(seed: u64) -> (String, usize) {
    let mut random = Random::new(seed);
    let (size, layouts) = (random.pick(&[1, 2, 4, 4, 4, 8, 16]), [(); 2].map(|()| random.pick(LAYOUTS)));
    let clear = "mad.wide.u32 a, me, 16, tile; st.shared.v4.u32 [a], {x, y, t, u}; bar.sync 0;";
    let text = random.pick(&["", clear]).into();
    let mut writer = Writer { has_only_sums: random.below(2) == 0, random, text, size, layouts, labels: 0 };
    writer.statements(0);
    let probe = |index| {
        let touch = if index % 3 == 0 { "ld.global.u8 x, [a]" } else { "st.global.u8 [a], 77" };
        format!(".entry probe{index}(.param .u64 p0) {{ .reg .b64 a; .reg .b32 x; ld.param.u64 a, [p0]; {touch}; }}\n")
    };
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.func (.reg .b32 r) twice(.reg .b32 a) {{ add.u32 r, a, a; ret; }}\n\
         .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2) {{ .reg .b32 me, i, x, y, t, u, v, n<2>;\n\
         .reg .b64 input, output, counts, tile, a; .reg .pred p, few, odd, late; .shared .align 16 .b8 s[16384];\n\
         .local .b32 own[2]; ld.param.u64 input, [p0]; ld.param.u64 output, [p1]; ld.param.u64 counts, [p2]; mov.u64 tile, s;\n\
         mov.u32 me, %tid.x; mov.u32 x, %ctaid.x; mad.wide.u32 output, x, {}, output; setp.eq.u32 late, x, 1; and.b32 y, me, 1;\n\
         setp.eq.u32 odd, y, 1; setp.lt.u32 few, me, 40; mov.u32 t, 1; mov.u32 u, 2; mov.u32 v, 3; st.local.u32 [own], x;\n\
         mad.lo.u32 x, x, 320, me;\n{}\
         mov.u32 i, %ctaid.x; mad.lo.u32 i, i, 320, me; ld.param.u64 a, [p1]; mad.wide.u32 a, i, 4, a; st.global.u32 [a+65536], x; }}\n{}",
        1024 * size,
        writer.text,
        String::from_iter((0..PROBES).map(probe)),
    );
    (text, size)
}

/// The bytes and the findings. None if the kernel races with itself.
fn run((text, size): &(String, usize), seed: u64, is_plain: bool) -> Option<(Vec<u8>, BTreeSet<String>)> {
    let mut random = Random::new(!seed);
    let mut gpu = Gpu::new(Settings { cores: 1, seed: random.pick(&[0, 0, 1]), ..Settings::default() });
    if is_plain {
        gpu.simulator.use_plain_paths()
    } else {
        gpu.simulator.form_gangs_at_once()
    }
    // Reads of the input then leave only footprints.
    if random.below(2) == 0 {
        gpu.simulator.share_small_launches();
    }
    let bytes = Vec::from_iter((0..BYTES).map(|index| (index * index / 7) as u8));
    gpu.simulator.set_live(true);
    let output = match random.below(6) {
        0 => gpu.allocate(BYTES),
        1 => gpu.upload_to(MemoryKind::Managed, &bytes),
        _ => gpu.upload(&bytes),
    };
    let (module, input, counts) = (gpu.load(text), gpu.upload(&bytes), gpu.upload(&[0; 2048]));
    gpu.synchronize();
    let (shape, arguments) = ([[3, 1, 1], [random.pick(&[64, 80, 128, 256, 320]), 1, 1]], [input, output, counts]);
    for _ in 0..1 + random.below(2) {
        gpu.launch(module, "k", shape, 0, &arguments.map(u64::to_le_bytes).each_ref().map(|it| &it[..]));
    }
    if gpu.complaints().iter().any(|kind| kind.ends_with("race")) {
        return None;
    }
    let byte = output + random.below(2000 * size) as u64;
    gpu.touch(byte..byte + 1, random.pick(&[Deed::Read, Deed::Write]));
    let (first, other) = (gpu.stream, gpu.simulator.create_stream());
    gpu.stream = other;
    for probe in 0..PROBES {
        let byte = random.pick(&[input, output, output + 1024 * *size as u64]) + random.below(400 * size) as u64;
        gpu.launch(module, &format!("probe{probe}"), [[1, 1, 1]; 2], 0, &[&byte.to_le_bytes()]);
    }
    gpu.synchronize();
    gpu.stream = first;
    let (bytes, seen) = ([gpu.download(output, BYTES), gpu.download(counts, 2048)].concat(), gpu.seen.lock().unwrap());
    assert_eq!(seen.unsupported, [], "{text}");
    let findings = seen
        .findings
        .iter()
        .map(|it| format!("{} in {:?} at {:?}", it.kind, it.kernel, it.locations.first().map(|it| it.line)));
    Some((bytes, findings.collect()))
}

#[test]
fn lockstep_loses_no_race_and_changes_nothing_else() {
    let (mut racy, mut all, cases) = (0, String::new(), support::oracle_cases() / 2);
    for seed in 0..cases {
        let module = module(seed);
        match (run(&module, seed, false), run(&module, seed, true)) {
            (None, None) => racy += 1,
            (Some(ganged), Some(plain)) => {
                assert_eq!(ganged.1, plain.1, "seed {seed}\n{}", module.0);
                assert!(ganged.0 == plain.0, "seed {seed}: the bytes differ\n{}", module.0);
                all.extend(plain.1);
            }
            (ganged, _) => panic!(
                "seed {seed}: a race is found only {}\n{}",
                if ganged.is_none() { "in lockstep" } else { "plainly" },
                module.0
            ),
        }
    }
    assert!(racy > cases / 30 && racy < cases / 2, "{racy} of {cases} kernels race");
    for kind in ["out-of-bounds", "misaligned", "uninit-read", "exit-before-barrier", "stream-race", "host-race"] {
        assert!(all.contains(kind), "no kernel has {kind}");
    }
}

/// Gives the complaints about 64 blocks of two warps. `late` is true in the last.
fn complaints(checkers: &[Checker], body: &str) -> Vec<String> {
    let mut gpu = Gpu::new(Settings { checkers: checkers.to_vec(), ..Settings::default() });
    gpu.simulator.form_gangs_at_once();
    let module = gpu.load(&format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p0) {{ .reg .b32 me, x; .reg .b64 out, a;\n\
         .reg .pred p, late; .shared .b32 tile[64]; ld.param.u64 out, [p0]; mov.u32 me, %tid.x; mov.u32 x, %ctaid.x;\n\
         setp.eq.u32 late, x, 63; {body} }}"
    ));
    let out = gpu.upload(&[0; 256]);
    gpu.launch(module, "k", [[64, 1, 1], [64, 1, 1]], 0, &[&out.to_le_bytes()]);
    gpu.complaints()
}

#[test]
fn with_racecheck_off_a_missing_barrier_still_shows_as_an_unwritten_read() {
    let body =
        "mov.u64 out, tile; mad.wide.u32 a, me, 4, out; st.shared.u32 [a], me; @!late bar.sync 0; xor.b32 x, me, 32;
        mad.wide.u32 a, x, 4, out; ld.shared.u32 x, [a]; setp.eq.u32 p, x, 99; @p bra end; add.u32 x, x, 1; end: ret;";
    assert_eq!(complaints(&[Checker::Initcheck], body), ["uninit-read"]);
    assert_eq!(complaints(&[Checker::Racecheck], body), ["data-race"]);
}

#[test]
fn lanes_that_a_barrier_lets_go_do_not_resume_where_others_left_the_gang() {
    let body = "setp.lt.u32 p, me, 32; @p bra first; setp.lt.u32 p, me, 48; @!p bra third;
        barrier.sync 1, 64; @late st.global.u32 [out+256], 1; ret;
        first: barrier.arrive 2, 32; barrier.arrive 1, 64; ret;
        third: barrier.arrive 1, 64; mul.lo.u32 x, x, me; xor.b32 x, x, 5; mul.lo.u32 x, x, x; red.global.max.u32 [out], x; ret;";
    assert_eq!(complaints(&Checker::OPTIONAL, body), ["out-of-bounds"]);
}
