//! A launch on several cores against the same on one, on seeded random kernels: the same bytes and findings, and the same races with
//! later work.

mod support;

use std::fmt::Write;

use gpucheck_report::Checker;
use gpucheck_report::protocol::Settings;
use support::{Gpu, Random};

const BYTES: usize = 16 << 10;

/// `k` makes a few accesses, most of them to a thread's own element. `probe` touches one word.
fn module(random: &mut Random) -> String {
    let (mut body, usual) = (String::new(), random.pick(&[1, 2, 4, 4, 8]));
    let shift = random.pick(&[0, 0, 3]);
    for _ in 0..1 + random.below(5) {
        let is_store = random.below(2) == 0;
        let size = if random.below(12) == 0 { random.pick(&[1, 4]) } else { usual };
        let base = random.pick(if is_store { &["output"; 3] } else { &["input", "input", "output"] });
        let index = match random.below(if base == "input" { 7 } else { 30 }) {
            0 => "add.u32 i, me, 64".into(),
            1 => "mov.u32 i, %tid.x".into(),
            2 => "mov.u32 i, %ctaid.x".into(),
            3 => "mul.lo.u32 i, me, 3".into(),
            // Only one block strays, to another's element or out of bounds.
            4 => format!(
                "setp.eq.u32 p, me, {}; selp.u32 i, {}, me, p",
                random.below(768),
                random.pick(&[5, 700, 99999])
            ),
            _ => format!("add.u32 i, me, {shift}"),
        };
        let (guard, bits) = (random.pick(&["", "", "", "@few"]), 8 * size);
        writeln!(body, "{index}; mad.wide.u32 a, i, {size}, {base};").unwrap();
        match is_store {
            true => writeln!(body, "{guard} st.global.u{bits} [a], x;"),
            false => writeln!(body, "{guard} ld.global.u{bits} y, [a]; mad.lo.u64 x, x, 3, y;"),
        }
        .unwrap();
        body += random.pick(&["", "", "bar.sync 0;\n", "atom.shared.exch.b32 i, [s], me;\n"]);
    }
    // The order of the first two shows in the result.
    const UPDATES: &[&str] = &[
        "red.global.add.f32 [a], f",
        "@few atom.global.exch.b64 old, [a], x",
        "red.global.add.u32 [a], me",
        "red.max.s32 [a], me",
    ];
    for _ in 0..random.pick(&[0, 0, 1, 1, 2]) {
        let (update, mask) = (random.pick(UPDATES), random.pick(&[0, 7, 63]));
        let other = random.pick(&["", "", "", "", "", "setp.eq.u32 p, me, 700; @p st.global.u32 [sums], 1;"]);
        writeln!(
            body,
            "cvt.rn.f32.u32 f, me; rcp.rn.f32 f, f; and.b32 i, me, {mask}; mad.wide.u32 a, i, 8, sums; {}; {other}",
            update
        )
        .unwrap();
    }
    // A pointer that is made in this way is not known to be written through.
    let hide = random.pick(&["", "", "", "", "mul.lo.u64 output, output, 1;"]);
    let touch = random.pick(&["ld.global.u32 x, [a];", "st.global.u32 [a], 77;"]);
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2) {{\n\
         .reg .b32 me, i; .reg .f32 f; .reg .b64 input, output, sums, a, x, y, old; .reg .pred p, few; .shared .b32 s;\n\
         ld.param.u64 input, [p0]; ld.param.u64 output, [p1]; ld.param.u64 sums, [p2]; {hide} mov.u32 i, %tid.x; mov.u32 me, %ctaid.x;\n\
         mad.lo.u32 me, me, %ntid.x, i; setp.lt.u32 few, i, 40; cvt.u64.u32 x, me; mov.u64 y, 1;\n{body}}}\n\
         .entry probe(.param .u64 p0) {{ .reg .b64 a; .reg .b32 x; ld.param.u64 a, [p0];\n{touch} }}"
    )
}

/// The output's bytes and the findings, and whether a trial was kept.
fn run(seed: u64, cores: u32) -> ((Vec<u8>, Vec<String>), bool) {
    let mut random = Random::new(seed);
    let checkers = if random.below(6) == 0 { vec![Checker::Memcheck] } else { Checker::OPTIONAL.to_vec() };
    let mut gpu = Gpu::new(Settings { cores, checkers, seed: random.pick(&[0, 0, 1]), ..Settings::default() });
    gpu.simulator.share_small_launches();
    if random.below(2) == 0 {
        gpu.simulator.form_gangs_at_once();
    }
    let (text, input) = (module(&mut random), Vec::from_iter((0..BYTES).map(|_| random.below(256) as u8)));
    let output = if random.below(3) == 0 { gpu.allocate(BYTES) } else { gpu.upload(&input) };
    let (module, input, sums) = (gpu.load(&text), gpu.upload(&input), gpu.upload(&[0; 4096]));
    gpu.synchronize();
    let threads = random.pick(&[64, 128]);
    for _ in 0..1 + random.below(2) {
        gpu.launch(
            module,
            "k",
            [[768 / threads, 1, 1], [threads, 1, 1]],
            0,
            &[&input.to_le_bytes(), &output.to_le_bytes(), &sums.to_le_bytes()],
        );
    }
    let (first, other) = (gpu.stream, gpu.simulator.create_stream());
    gpu.stream = other;
    let word = random.pick(&[input, output, output, sums]) + 4 * random.pick(&[1, 1, 1, 0]) * random.below(900) as u64;
    gpu.launch(module, "probe", [[1, 1, 1]; 2], 0, &[&word.to_le_bytes()]);
    gpu.synchronize();
    gpu.stream = first;
    let (bytes, seen) = ([gpu.download(output, BYTES), gpu.download(sums, 4096)].concat(), gpu.seen.lock().unwrap());
    assert_eq!(seen.unsupported, [], "{text}");
    // Which of several earlier accesses of one word is shown may differ.
    let mut findings = Vec::from_iter(seen.findings.iter().map(|finding| match finding.kernel.as_deref() {
        Some("probe") => format!("{} in the probe", finding.kind),
        _ => format!("{finding:?}"),
    }));
    findings.dedup();
    ((bytes, findings), gpu.simulator.has_used_several_cores())
}

#[test]
fn more_cores_change_no_result_and_no_finding() {
    let (mut kept, mut kept_and_probed, cases) = (0, 0, support::oracle_cases() / 2);
    for seed in 0..cases {
        let ((one, _), (several, is_kept)) = (run(seed, 1), run(seed, 2 + seed as u32 % 3));
        assert_eq!(several.1, one.1, "seed {seed}");
        assert!(several.0 == one.0, "seed {seed}: the bytes differ");
        kept += u64::from(is_kept);
        kept_and_probed += u64::from(is_kept && one.1.iter().any(|it| it.contains("race") && it.ends_with("probe")));
    }
    assert!(kept > cases / 4 && kept < cases * 9 / 10 && kept_and_probed > cases / 20, "{kept} and {kept_and_probed}");
}
