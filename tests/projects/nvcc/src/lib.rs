unsafe extern "C" {
    pub safe fn fill_eight(threads: i32) -> i32;
}

#[test]
fn fits() {
    assert_eq!(fill_eight(8), 7);
}

#[test]
fn overflows() {
    assert_eq!(fill_eight(9), 7);
}
