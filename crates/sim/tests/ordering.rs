//! Copies, fences and flags: each bug beside its correct twin, under three schedules.

mod support;

use gpucheck_report::protocol::Settings;
use support::kernel::{check, run};

const RACE: &[&str] = &["data-race"];
const FIRST: &str = "setp.eq.u32 %p0, %t, 0; mov.u32 %r7, tile; mad.lo.u32 %r7, %t, 4, %r7;";

#[test]
fn the_source_of_a_copy_stays_in_use_until_its_wait() {
    let body = |wait| {
        format!("{FIRST} cp.async.ca.shared.global [%r7], [%mine], 4; {wait} st.u32 [%mine], 1; cp.async.wait_all;")
    };
    check(&body(""), [1, 64], RACE);
    check(&body("cp.async.wait_all;"), [1, 64], &[]);
}

#[test]
fn a_second_copy_of_equal_values_is_still_in_flight() {
    let copy = "cp.async.ca.shared.global [%r7], [%mine], 4; cp.async.commit_group;";
    let body = |left| format!("{FIRST} {copy} {copy} cp.async.wait_group {left}; ld.shared.u32 %r0, [%r7];");
    check(&body(1), [1, 32], &["same-value-race", "data-race"]);
    check(&body(0), [1, 32], &["same-value-race"]);
}

#[test]
fn a_copy_is_over_for_whoever_waits_for_any_mbarrier_that_it_reports_to() {
    let arrive = |at| format!("cp.async.mbarrier.arrive.noinc.shared.b64 [tile+{at}];");
    let body = |before: &str, after: &str| {
        format!(
            "{FIRST} @%p0 mbarrier.init.shared.b64 [tile+240], 32; @%p0 mbarrier.init.shared.b64 [tile+248], 32; bar.sync 0; \
             {before} cp.async.ca.shared.global [%r7], [%mine], 4; {after} \
             wait: mbarrier.try_wait.parity.shared.b64 %p2, [tile+248], 0; @!%p2 bra wait; ld.shared.u32 %r0, [tile];"
        )
    };
    check(&body("", &(arrive(240) + &arrive(248))), [1, 32], &[]);
    check(&body(&arrive(248), &arrive(240)), [1, 32], RACE);
}

#[test]
fn one_threads_wait_for_a_bulk_copy_tells_no_other() {
    let body = |waiters, after| {
        format!(
            "{FIRST} @%p0 mbarrier.init.shared.b64 [tile+248], 1; @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [tile+248], 16; \
             @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%out], 16, [tile+248]; bar.sync 0; \
             setp.ge.u32 %p1, %t, {waiters}; @%p1 bra go; wait: mbarrier.try_wait.parity.shared.b64 %p2, [tile+248], 0; \
             @!%p2 bra wait; go: {after} ld.shared.u32 %r0, [tile];"
        )
    };
    check(&body(1, ""), [1, 64], RACE);
    check(&body(64, ""), [1, 64], &[]);
    check(&body(1, "bar.sync 0;"), [1, 64], &[]);
}

#[test]
fn a_bulk_store_needs_a_proxy_fence_and_the_right_wait() {
    let body = |fence, wait| {
        format!(
            "{FIRST} st.shared.u32 [%r7], %t; {fence} bar.sync 0; @!%p0 ret; \
             cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 256; cp.async.bulk.commit_group; \
             cp.async.bulk.wait_group{wait} 0; st.shared.u32 [tile], 0; ld.u32 %r0, [%out];"
        )
    };
    check(&body("fence.proxy.async;", ""), [1, 64], &[]);
    check(&body("", ""), [1, 64], RACE);
    check(&body("fence.proxy.async.global;", ""), [1, 64], RACE);
    check(&body("fence.proxy.async;", ".read"), [1, 64], RACE);
}

#[test]
fn an_invalidated_mbarrier_needs_a_new_init() {
    let init = "mbarrier.init.shared.b64 [tile], 1;";
    let body =
        |again| format!("{init} mbarrier.inval.shared.b64 [tile]; {again} mbarrier.arrive.shared.b64 _, [tile];");
    check(&body(""), [1, 1], &["use-after-free"]);
    check(&body(init), [1, 1], &[]);
}

#[test]
fn a_non_coherent_load_may_miss_the_launchs_own_write() {
    let (load, store) = ("ld.global.nc.u32 %r0, [%mine];", "st.u32 [%mine], 1;");
    check(&format!("{store} bar.sync 0; {load}"), [1, 64], RACE);
    check(&format!("{load} {store}"), [1, 64], &[]);
}

/// Each of four blocks writes eight words, and the last to take a ticket reads them all and clears the counter.
fn last_block(access: &str, before: &str, after: &str) -> String {
    format!(
        "{FIRST} mov.u32 %r0, %ctaid.x; mad.wide.u32 %d0, %r0, 32, %mine; st{access}.u32 [%d0], 1; {before} bar.sync 0; \
         mov.u32 %r1, 0; @%p0 atom.inc.u32 %r1, [%out+252], 4; setp.eq.u32 %p1, %r1, 3; bar.red.or.pred %p1, 0, %p1; @!%p1 ret; \
         {after} mov.u32 %r2, 0; top: mad.wide.u32 %d1, %r2, 32, %mine; ld{access}.u32 %r3, [%d1]; add.u32 %r2, %r2, 1; \
         setp.lt.u32 %p2, %r2, 4; @%p2 bra top; st{access}.u32 [%mine], 2; @%p0 st.u32 [%out+252], 0;"
    )
}

#[test]
fn sequential_fences_order_through_a_ticket_that_another_thread_takes() {
    let (sequential, weaker) = ("membar.gl;", "fence.acq_rel.gpu;");
    check(&last_block("", sequential, sequential), [4, 8], &[]);
    for (before, after) in [("@%p0 membar.gl;", sequential), (weaker, weaker), ("membar.cta;", sequential)] {
        let found = run(Settings::default(), "", &last_block("", before, after), [4, 8]).1;
        assert!(found.contains(&RACE[0].to_owned()), "{before} {after}");
    }
}

#[test]
fn a_threads_last_atomic_hands_on_what_it_acquires() {
    let first = format!(
        "{FIRST} @%p0 st.u32 [%out+8], 1; fence.acq_rel.cta; @%p0 red.add.u32 [%out], 1; setp.ne.u32 %p1, %t, 32;"
    );
    let widened = |order| {
        format!(
            "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p2, %r0, 1; @%p2 bra read; {first} @%p1 ret; atom.{order}.gpu.add.u32 %r1, [%out], 1; \
             ret; read: ld.acquire.gpu.u32 %r1, [%out]; ld.u32 %r1, [%out+8];"
        )
    };
    let found = |body: &str| run(Settings::default(), "", body, [2, 64]).1;
    assert_eq!(found(&widened("acq_rel")), [""; 0]);
    assert_eq!(found(&widened("release")), RACE);
}

#[test]
fn a_missing_fence_in_the_last_block_is_one_finding() {
    check(&last_block("", "membar.gl;", ""), [4, 8], RACE);
}

#[test]
fn volatile_data_behind_a_flag_needs_fences() {
    check(&last_block(".volatile", "membar.gl;", "membar.gl;"), [4, 8], &[]);
    check(&last_block(".volatile", "membar.gl;", ""), [4, 8], &["unfenced-flag"]);
    let body = |fence| {
        format!(
            "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0; @%p0 st.volatile.u32 [%out+4], 7; {fence} \
             @%p0 st.volatile.u32 [%out], 1; @%p0 ret; top: ld.volatile.u32 %r1, [%out]; setp.eq.u32 %p1, %r1, 0; \
             @%p1 bra top; {fence} ld.volatile.u32 %r2, [%out+4];"
        )
    };
    check(&body(""), [2, 1], &["unfenced-flag"]);
    check(&body("membar.gl;"), [2, 1], &[]);
}

#[test]
fn the_second_schedule_turns_any_two_blocks_round() {
    let lock = "top: atom.cas.acquire.gpu.b32 %r1, [%out], 0, 1; setp.ne.u32 %p2, %r1, 0; @%p2 bra top; st.release.gpu.u32 [%out], 0;";
    let body = format!(
        "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0; setp.eq.u32 %p1, %r0, 400; or.pred %p2, %p0, %p1; @!%p2 ret; \
         @%p0 st.u32 [%out+4], 5; {lock} @%p1 ld.u32 %r2, [%out+4];"
    );
    let found = |seed| run(Settings { seed, ..Settings::default() }, "", &body, [500, 1]).1;
    assert_eq!([found(0), found(1)], [&[][..], RACE]);
}

#[test]
fn a_chain_of_more_blocks_than_fit_ends_under_every_schedule() {
    let body = "mov.u32 %r0, %ctaid.x; top: ld.acquire.gpu.u32 %r1, [%out]; setp.ne.u32 %p0, %r1, %r0; @%p0 bra top; \
                red.release.gpu.add.u32 [%out], 1;";
    check(body, [300, 1], &[]);
}

#[test]
fn free_and_printf_race_like_any_access() {
    let calls = ".extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p); \
                 .extern .func (.param .b32 n) vprintf(.param .b64 text, .param .b64 values);";
    let found = |body: String| run(Settings::default(), calls, &body, [1, 64]).1;
    let freed = |barrier| {
        format!(
            "{FIRST} mov.u64 %d1, 256; @%p0 call (%d0), malloc, (%d1); @%p0 st.shared.u64 [tile], %d0; bar.sync 0; \
             ld.shared.u64 %d0, [tile]; mad.wide.u32 %d1, %t, 4, %d0; st.u32 [%d1], 1; {barrier} \
             setp.eq.u32 %p1, %t, 63; @%p1 call free, (%d0);"
        )
    };
    let printed = |barrier| {
        format!(
            "{FIRST} @%p0 st.u8 [%out], 65; {barrier} setp.eq.u32 %p1, %t, 63; @%p1 call (%r0), vprintf, (%out, %out);"
        )
    };
    assert_eq!([found(freed("")), found(printed(""))], [RACE; 2]);
    assert_eq!([found(freed("bar.sync 0;")), found(printed("bar.sync 0;"))], [&[] as &[&str]; 2]);
}

#[test]
fn an_aligned_barrier_with_a_count_takes_whole_warps() {
    let body =
        |split, meet| format!("setp.lt.u32 %p0, %t, {split}; @%p0 bra other; {meet} 1, 64; ret; other: {meet} 1, 64;");
    check(&body(16, "bar.sync"), [1, 64], &["divergent-barrier"]);
    check(&body(32, "bar.sync"), [1, 64], &[]);
    check(&body(16, "barrier.sync"), [1, 64], &[]);
    check("mov.u32 %r0, 48; bar.sync 1, %r0;", [1, 48], &["divergent-barrier"]);
}

#[test]
fn a_wait_with_back_off_is_a_deadlock() {
    let body = "mbarrier.init.shared.b64 [tile], 2; mov.u64 %d0, %globaltimer; top: mbarrier.test_wait.parity.shared.b64 %p0, [tile], 0; \
                @%p0 bra done; mov.u64 %d1, %globaltimer; sub.u64 %d2, %d1, %d0; cvt.u32.u64 %r0, %d2; nanosleep.u32 %r0; bra top; \
                done: st.u64 [%out], %d0;";
    check(body, [1, 1], &["deadlock"]);
}

#[test]
fn a_shared_flag_does_not_hand_over_volatile_global_data_by_itself() {
    let body = |between: &str| {
        format!(
            "setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 32; @%p0 st.shared.u32 [tile], 0; bar.sync 0;
             @%p0 st.volatile.global.u32 [%out], 7; {between} @%p0 atom.shared.exch.b32 %r0, [tile], 1; @!%p1 bra done;
             again: atom.shared.or.b32 %r0, [tile], 0; setp.eq.u32 %p2, %r0, 0; @%p2 bra again;
             ld.volatile.global.u32 %r1, [%out]; done: ret;"
        )
    };
    check(&body(""), [1, 64], &["unfenced-flag"]);
    check(&body("bar.sync 0;"), [1, 64], &[]);
}

#[test]
fn a_write_must_be_after_each_lane_that_has_read() {
    let body = |mask: u32| {
        format!(
            "setp.eq.u32 %p0, %t, 3; @%p0 st.shared.u32 [tile+4], 0; setp.lt.u32 %p1, %t, 3; @%p1 ld.shared.u32 %r0, [tile];
             shr.u32 %r1, {mask}, %t; and.b32 %r1, %r1, 1; setp.eq.u32 %p2, %r1, 0; @%p2 ret; bar.warp.sync {mask};
             @%p0 st.shared.u32 [tile], 1;"
        )
    };
    check(&body(0b1111), [1, 4], &[]);
    [0b1011, 0b1101, 0b1110].into_iter().for_each(|mask| check(&body(mask), [1, 4], RACE));
}
