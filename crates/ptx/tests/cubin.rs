//! A cubin as nvcc makes it. `cubins/lines.cu` gives the command.

use gpucheck_ptx::cubin;

const LINES: &[u8] = include_bytes!("cubins/lines.cubin");

#[test]
fn its_ptx_has_the_source_lines_and_the_inlined_call() {
    let [text] = &cubin::ptx(LINES).unwrap()[..] else { panic!("not one file") };
    let module = gpucheck_ptx::parse(text, |_, _, _| Ok(())).unwrap();
    assert_eq!((cubin::architecture(LINES), module.functions[0].name.as_str()), (Some(80), "fill"));
    let store = text.lines().find(|line| line.contains("st.global")).unwrap();
    assert!(store.starts_with(".loc 1 7 0 .loc 1 3 0, inlined_at 1 7 0"), "{text}");
    assert!(text.ends_with(".file 1 \"/kernels/lines.cu\"\n"), "{text}");
}

#[test]
fn it_ends_where_its_tables_say() {
    assert_eq!(cubin::trimmed(&[LINES, b"more"].concat()), Some(LINES));
    assert_eq!(cubin::trimmed(&LINES[..LINES.len() - 1]), None);
}

#[test]
fn damage_to_any_byte_gives_an_answer_and_no_panic() {
    let is_refused = |&(index, bits): &(usize, u8)| {
        let mut damaged = LINES.to_vec();
        damaged[index] ^= bits;
        cubin::trimmed(&damaged).and_then(cubin::ptx).is_none()
    };
    assert!((0..LINES.len()).flat_map(|index| [(index, 0xc1), (index, 1)]).filter(is_refused).count() > 100);
}
