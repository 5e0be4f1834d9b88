//! racecheck's fast paths against the plain rule: whole warps in regular patterns, over launches and memsets in
//! several streams, with the host's own accesses, its queries, and launches that wait for each other's flags. With only
//! barriers and flags that are awaited, the verdict does not depend on the schedule.

mod support;

use std::fmt::Write;
use std::ops::Range;

use gpucheck_report::Checker;
use gpucheck_report::protocol::Settings;
use gpucheck_sim::{Deed, Extent, MemoryKind, Owner, Place};
use support::{CALL, Gpu, Random};

const THREADS: usize = 64;
const BYTES: usize = 8192;
const STREAMS: usize = 2;

/// Thread `t` of block `b` touches `size` bytes at `start + ((t ^ flip) * stride + b * per_block) * size`.
#[derive(Clone, Copy, Debug)]
struct Access {
    verb: &'static str,
    size: usize,
    start: usize,
    flip: usize,
    stride: usize,
    per_block: usize,
    threads: usize,
    /// How many barriers come before it.
    barriers: usize,
}

#[derive(Debug)]
enum Work {
    Launch {
        blocks: usize,
        accesses: Vec<Access>,
        handshake: Option<Handshake>,
    },
    Fill(Range<usize>),
    WaitForOther,
    HostWait,
    /// So many times in a row, whatever the answer.
    Query(usize),
    HostTouch(Range<usize>, &'static str),
}

/// After so many of its accesses, a launch of one block meets at a barrier and raises a flag, or waits for it and then meets.
#[derive(Clone, Copy, Debug)]
struct Handshake {
    after: usize,
    flag: usize,
    raises: bool,
    /// With release or acquire order.
    is_ordered: bool,
}

struct Touch {
    work: usize,
    is_late: bool,
    verb: &'static str,
    size: usize,
    /// The block, the thread and the barriers so far.
    by: [usize; 3],
}

/// What each piece of work has a bit for: its accesses before its handshake, and those after.
fn bits(work: usize) -> u64 {
    3 << (2 * work)
}

fn random_launch(random: &mut Random, size: usize) -> Work {
    let (mut barriers, is_reader) = (0, random.below(3) == 0);
    let access = |_| {
        barriers += random.below(2);
        let verb = if is_reader { "ld" } else { random.pick(&["ld", "ld", "st", "st", "red"]) };
        Access {
            verb,
            size: if verb == "red" { 4 } else { random.pick(&[size, size, size, size, size, 1, 8]) },
            start: random.pick(&[0, 0, 0, 0, 8, 64, 1024, 4032]),
            flip: random.pick(&[0, 0, 0, 0, 0, 1, 16, 32]),
            stride: if verb == "st" { 1 } else { random.pick(&[1, 1, 1, 1, 0, 2]) },
            per_block: if verb == "st" { THREADS } else { random.pick(&[THREADS, THREADS, THREADS, 0]) },
            threads: random.pick(&[THREADS, THREADS, THREADS, 32, 20]),
            barriers,
        }
    };
    let mut accesses: Vec<_> = (0..3).map(access).collect();
    accesses.truncate(1 + random.below(3));
    Work::Launch { blocks: 1 + random.below(2), accesses, handshake: None }
}

/// Two launches in different streams, in either order, of which one waits for the other.
fn random_pair(random: &mut Random, size: usize, flag: usize) -> [(usize, Work); 2] {
    let (first_stream, first_raises) = (random.below(STREAMS), random.below(2) == 0);
    [(first_stream, first_raises), (1 - first_stream, !first_raises)].map(|(stream, raises)| {
        let Work::Launch { mut accesses, .. } = random_launch(random, size) else { unreachable!() };
        let after = random.below(accesses.len() + 1);
        accesses[after..].iter_mut().for_each(|access| access.barriers += 100);
        let handshake = Some(Handshake { after, flag, raises, is_ordered: random.below(6) != 0 });
        (stream, Work::Launch { blocks: 1, accesses, handshake })
    })
}

fn handshake_ptx(Handshake { flag, raises, is_ordered, .. }: Handshake) -> String {
    let order = if !is_ordered {
        "relaxed"
    } else if raises {
        "release"
    } else {
        "acquire"
    };
    let start = format!("ld.param.u64 a, [flags]; add.u64 a, a, {}; setp.eq.u32 p, t, 0;", 4 * flag);
    match raises {
        true => format!("bar.sync 0; {start} @p st.{order}.gpu.global.u32 [a], 1;\n"),
        false => format!(
            "{start} @!p bra met; poll: ld.{order}.gpu.global.u32 r, [a]; setp.eq.u32 p, r, 0; @p bra poll; met: bar.sync 0;\n"
        ),
    }
}

fn ptx(accesses: &[Access], handshake: Option<Handshake>, space: &str) -> String {
    let mut text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 data, .param .u64 flags) {{ .reg .b32 r, t, b; .reg .b64 base, a, d; .reg .pred p;\n\
         .shared .align 8 .b8 tile[{BYTES}]; mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; {};\n",
        if space == "shared" { "mov.u64 base, tile" } else { "ld.param.u64 base, [data]" }
    );
    let mut passed = 0;
    let handshake_at = |index| handshake.filter(|it| it.after == index).map(handshake_ptx).unwrap_or_default();
    for (index, &Access { verb, size, start, flip, stride, per_block, threads, barriers }) in
        accesses.iter().enumerate()
    {
        text += &handshake_at(index);
        let (bits, barrier) =
            (8 * size, if std::mem::replace(&mut passed, barriers) < barriers { "bar.sync 0;" } else { "" });
        let instruction = match verb {
            "ld" => format!("ld.{space}.u{bits} d, [a+{start}]"),
            "st" => format!("st.{space}.u{bits} [a+{start}], d"),
            _ => format!("red.{space}.add.u32 [a+{start}], 1"),
        };
        let index = format!("xor.b32 r, t, {flip}; mul.lo.u32 r, r, {stride}; mad.lo.u32 r, b, {per_block}, r;");
        writeln!(
            text,
            "{barrier} {index} mad.wide.u32 a, r, {size}, base; setp.lt.u32 p, t, {threads}; @p {instruction};"
        )
        .unwrap();
    }
    text + &handshake_at(accesses.len()) + "}"
}

/// For each piece of work, and each side of its handshake: the work that it comes after.
fn order(plan: &[(usize, Work)]) -> Vec<[u64; 2]> {
    let (mut streams, mut host, mut denied, mut after) = ([0_u64; STREAMS], 0, 0, Vec::new());
    for (index, (stream, work)) in plan.iter().enumerate() {
        after.push([if matches!(work, Work::HostTouch(..)) { host } else { streams[*stream] | host }; 2]);
        match *work {
            Work::WaitForOther => streams[*stream] |= streams[1 - stream],
            Work::HostWait | Work::Query(2..) => host |= streams[*stream],
            // The first query of any work says that it is not ready.
            Work::Query(_) if streams[*stream] & !(denied | host) != 0 => denied |= streams[*stream],
            Work::Query(_) => host |= streams[*stream],
            Work::HostTouch(..) => host |= bits(index),
            Work::Launch { .. } | Work::Fill(_) => streams[*stream] |= host | bits(index),
        }
    }
    // A flag orders what is before it in the one launch before what is after it in the other, and so before all that follows.
    let handshake = |index: usize| if let Work::Launch { handshake, .. } = plan[index].1 { handshake } else { None };
    for waiter in (0..plan.len()).filter(|&index| handshake(index).is_some_and(|it| !it.raises)) {
        let own = handshake(waiter).unwrap();
        let raiser =
            (0..plan.len()).find(|&it| it != waiter && handshake(it).is_some_and(|it| it.flag == own.flag)).unwrap();
        if handshake(raiser).unwrap().is_ordered {
            let released = after[raiser][0] | 1 << (2 * raiser);
            after[waiter][1] |= if own.is_ordered { released } else { 0 };
            after.iter_mut().flatten().filter(|it| **it & bits(waiter) == bits(waiter)).for_each(|it| *it |= released);
        }
    }
    after
}

fn has_race(plan: &[(usize, Work)], is_shared: bool) -> bool {
    let mut bytes: Vec<Vec<Touch>> = (0..BYTES).map(|_| Vec::new()).collect();
    for (work, (_, what)) in plan.iter().enumerate() {
        let mut add = |range: Range<usize>, verb, size, is_late, by| {
            bytes[range].iter_mut().for_each(|byte| byte.push(Touch { work, is_late, verb, size, by }));
        };
        match what {
            Work::Fill(range) => add(range.clone(), "st", 1, false, [0; 3]),
            Work::HostTouch(range, verb) => add(range.clone(), verb, 1, false, [0; 3]),
            Work::Launch { blocks, accesses, handshake } => {
                for (index, &Access { verb, size, start, flip, stride, per_block, threads, barriers }) in
                    accesses.iter().enumerate()
                {
                    for (block, thread) in
                        (0..*blocks).flat_map(|block| (0..threads).map(move |thread| (block, thread)))
                    {
                        let start = start + ((thread ^ flip) * stride + block * per_block) * size;
                        let is_late = handshake.is_some_and(|it| index >= it.after);
                        add(start..start + size, verb, size, is_late, [block, thread, barriers]);
                    }
                }
            }
            Work::WaitForOther | Work::HostWait | Work::Query(_) => {}
        }
    }
    let after = order(plan);
    let precedes =
        |a: &Touch, b: &Touch| after[b.work][usize::from(b.is_late)] >> (2 * a.work + usize::from(a.is_late)) & 1 != 0;
    let races = |a: &Touch, b: &Touch| {
        let is_ordered = match (a.work == b.work, a.by[0] == b.by[0]) {
            (true, true) => a.by[1] == b.by[1] || a.by[2] != b.by[2],
            (true, false) => is_shared,
            (false, _) => is_shared || precedes(a, b) || precedes(b, a),
        };
        !(is_ordered || a.verb == b.verb && (a.verb == "ld" || (a.verb == "red" && a.size == b.size)))
    };
    bytes.iter().any(|touches| {
        (0..touches.len()).any(|later| touches[..later].iter().any(|earlier| races(earlier, &touches[later])))
    })
}

fn random_plan(random: &mut Random, size: usize, is_shared: bool, is_pinned: bool) -> Vec<(usize, Work)> {
    let mut plan = Vec::new();
    for step in 0..1 + random.below(6) {
        let range = random.pick(&[0..4, 100..101, 256..1024, 4090..4100, 4096..4104, 0..BYTES]);
        let work = match random.below(14) {
            0 if !is_shared => Work::Fill(range),
            1 | 2 => Work::WaitForOther,
            3 => Work::HostWait,
            4 | 5 => Work::Query(1 + random.below(2)),
            6..=9 if is_pinned && !is_shared => Work::HostTouch(range, random.pick(&["ld", "st"])),
            9 | 10 => {
                plan.extend(random_pair(random, size, step));
                continue;
            }
            _ => random_launch(random, size),
        };
        plan.push((random.below(STREAMS), work));
    }
    plan
}

fn racecheck(seed: u64) -> Gpu {
    Gpu::new(Settings { seed, checkers: vec![Checker::Racecheck], ..Settings::default() })
}

#[test]
fn regular_accesses_in_streams_follow_the_plain_rule() {
    let cases = support::oracle_cases();
    let (mut racy, mut stalls, mut host_races) = (0, 0, 0);
    for seed in 0..cases {
        let mut random = Random::new(seed);
        let (size, space) = (random.pick(&[1, 2, 4, 4, 4, 8]), random.pick(&["global", "global", "global", "shared"]));
        let kind = random.pick(&[MemoryKind::Device, MemoryKind::Pinned]);
        let plan = random_plan(&mut random, size, space == "shared", kind == MemoryKind::Pinned);
        let mut gpu = racecheck(seed);
        gpu.simulator.set_live(true);
        let (data, flags) = (gpu.simulator.allocate(kind, BYTES as u64, Owner(0), CALL).unwrap(), gpu.upload(&[0; 32]));
        gpu.synchronize();
        let streams = [gpu.stream, gpu.simulator.create_stream()];
        for (stream, work) in &plan {
            gpu.stream = streams[*stream];
            match work {
                Work::Launch { blocks, accesses, handshake } => {
                    let module = gpu.load(&ptx(accesses, *handshake, space));
                    let shape = [[*blocks as u32, 1, 1], [THREADS as u32, 1, 1]];
                    gpu.launch(module, "k", shape, 0, &[&data.to_le_bytes(), &flags.to_le_bytes()]);
                    stalls += u64::from(gpu.simulator.awaits().is_some());
                }
                Work::Query(times) => {
                    for _ in 0..*times {
                        let marks = [gpu.simulator.mark(gpu.stream)];
                        assert!(gpu.simulator.denies_query(&marks) || gpu.simulator.observe(&marks[0]));
                    }
                }
                Work::HostTouch(Range { start, end }, verb) => {
                    gpu.touch(
                        data + *start as u64..data + *end as u64,
                        if *verb == "ld" { Deed::Read } else { Deed::Write },
                    );
                }
                Work::Fill(range) => fill(&mut gpu, data + range.start as u64, range.len() as u64),
                Work::WaitForOther => {
                    let mark = gpu.simulator.mark(streams[1 - stream]);
                    gpu.simulator.wait(gpu.stream, &mark);
                }
                Work::HostWait => gpu.synchronize(),
            }
        }
        let (expected, found) = (has_race(&plan, space == "shared"), gpu.complaints());
        assert!(found.iter().all(|kind| kind.ends_with("-race")), "seed {seed}: {found:?}");
        assert_eq!(!found.is_empty(), expected, "seed {seed} in {space}: {plan:#?}");
        racy += u64::from(expected);
        host_races += u64::from(found == ["host-race"]);
    }
    println!("{racy} of {cases} plans race, {host_races} only with the host; {stalls} launches stall");
    assert!(host_races > cases / 200 && stalls > cases / 20, "the plans should test the host, and overlap");
    assert!(racy > cases / 5 && racy < cases * 4 / 5, "the plans should test both verdicts");
}

fn fill(gpu: &mut Gpu, address: u64, bytes: u64) {
    gpu.simulator.fill(gpu.stream, Place::Address(address).into(), &[0], Extent::linear(bytes), CALL).unwrap();
}

/// Half a million threads read a word each, from word 1 on, and then the last of them runs `more`.
fn sweep(more: &str) -> (Gpu, u64) {
    let mut gpu = racecheck(0);
    let module = gpu.load(&format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 data) {{ .reg .b32 r, t; .reg .b64 base, a, same; .reg .pred p;\n\
         ld.param.u64 base, [data]; mov.u32 t, %tid.x; mov.u32 r, %ctaid.x; mad.lo.u32 t, r, 256, t; mad.wide.u32 a, t, 4, base;\n\
         ld.global.u32 r, [a+4]; ld.global.u32 r, [a+404]; setp.ne.u32 p, t, 524287; @p ret; {more} }}"
    ));
    let data = gpu.upload(&vec![0; 4 << 20]);
    gpu.synchronize();
    gpu.launch(module, "k", [[2048, 1, 1], [256, 1, 1]], 0, &[&data.to_le_bytes()]);
    (gpu, data)
}

#[test]
fn a_large_read_races_with_another_stream_on_exactly_its_bytes() {
    for (word, races) in [(0, false), (1, true), (400_000, true), (524_388, true), (524_389, false)] {
        let (mut gpu, data) = sweep("");
        gpu.stream = gpu.simulator.create_stream();
        fill(&mut gpu, data + 4 * word, 4);
        assert_eq!(gpu.complaints(), ["stream-race"][..races.into()], "word {word}");
    }
}

#[test]
fn each_slice_of_a_loop_keeps_its_own_place_in_the_order() {
    for (slice, races) in [(0, false), (1, false), (2, true), (3, true)] {
        let mut gpu = racecheck(0);
        let (data, other) = (gpu.allocate(64), gpu.simulator.create_stream());
        for index in 0..4 {
            fill(&mut gpu, data + 16 * index, 16);
            let mark = gpu.simulator.mark(gpu.stream);
            (index == 1).then(|| gpu.simulator.wait(other, &mark));
        }
        gpu.stream = other;
        fill(&mut gpu, data + 16 * slice, 16);
        assert_eq!(gpu.complaints(), ["stream-race"][..races.into()], "slice {slice}");
    }
}

#[test]
fn a_write_after_a_large_read_is_never_missed() {
    assert_eq!(sweep("st.global.u32 [base+1600000], 1;").0.complaints(), ["data-race"]);
    assert!(sweep("st.global.u32 [base], 1;").0.complaints().is_empty());
    let disguised = sweep("mul.lo.u64 same, base, 1; st.global.u32 [same+1600000], 1;").0.complaints();
    assert!(disguised[0].starts_with("unsupported: a write to what the kernel has read"), "{disguised:?}");
}

#[test]
fn a_large_read_of_a_variable_is_judged_exactly_if_the_kernel_may_write_it() {
    let cases = [
        ("", &[][..]),
        ("st.global.u32 [other], 1;", &[]),
        ("st.global.u32 [a], 1;", &[]),
        ("mul.lo.u64 a, a, 1; st.global.u32 [a], 1;", &[]),
        ("st.global.u32 [table+40], 1;", &["data-race"]),
    ];
    for (more, expected) in cases {
        let mut gpu = racecheck(0);
        let module = gpu.load(&format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n.global .b32 table[524288]; .global .b32 other;\n\
             .entry k() {{ .reg .b32 r, t; .reg .b64 a; .reg .pred p; mov.u64 a, table; mov.u32 t, %tid.x; mov.u32 r, %ctaid.x;\n\
             mad.lo.u32 t, r, 256, t; mad.wide.u32 a, t, 4, a; ld.global.u32 r, [a]; setp.ne.u32 p, t, 524287; @p ret; {more} }}"
        ));
        gpu.launch(module, "k", [[2048, 1, 1], [256, 1, 1]], 0, &[]);
        assert_eq!(gpu.complaints(), expected, "{more}");
    }
}

/// Each thread writes its word, and then adds to the counter of the even threads or of the odd ones.
#[test]
fn a_warps_atomics_hand_each_lanes_past_to_another_launch_through_its_own_counter() {
    for (fence, word, races) in [("fence.sc.gpu;", 6, false), ("fence.sc.gpu;", 7, true), ("", 6, true)] {
        let mut gpu = racecheck(0);
        let module = gpu.load(&format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n.entry give(.param .u64 p) {{ .reg .b32 t; .reg .b64 base, a;\n\
             ld.param.u64 base, [p]; mov.u32 t, %tid.x; mad.wide.u32 a, t, 4, base; st.global.u32 [a+8], t; {fence}\n\
             and.b32 t, t, 1; mad.wide.u32 a, t, 4, base; red.relaxed.gpu.global.add.u32 [a], 1; }}\n\
             .entry take(.param .u64 p) {{ .reg .b32 t; .reg .b64 base; ld.param.u64 base, [p];\n\
             ld.acquire.gpu.global.u32 t, [base]; ld.global.u32 t, [base+{}]; }}",
            8 + 4 * word
        ));
        let data = gpu.upload(&[0; 512]).to_le_bytes();
        gpu.synchronize();
        gpu.launch(module, "give", [[1, 1, 1], [64, 1, 1]], 0, &[&data]);
        gpu.stream = gpu.simulator.create_stream();
        gpu.launch(module, "take", [[1, 1, 1]; 2], 0, &[&data]);
        assert_eq!(gpu.complaints(), ["stream-race"][..races.into()], "{fence} {word}");
    }
}
