use crate::{Constant, Error, LabelTarget, Module, Operand, RegisterId};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn parse(text: &str) -> Result<Module, Error> {
    crate::parse(text, |_, _, _| Ok(()))
}

fn kernel(body: &str) -> String {
    format!("{HEADER}.entry k(.param .u64 p) {{ .reg .b32 %r<4>; .reg .pred %p;\n{body}\n}}")
}

#[track_caller]
fn check_operand(text: &str, expected: Operand<'_>) {
    let text = kernel(&format!("mov.b32 %r0, {text};"));
    let body = parse(&text).unwrap().functions[0].body(&text).unwrap();
    assert_eq!(body.instructions[0].operands[1], expected);
}

#[track_caller]
fn check_error(text: &str, expected: &str) {
    assert_eq!(parse(text).unwrap_err().to_string(), expected);
}

#[test]
fn reads_operands() {
    check_operand("(3+4*5)<<2", Operand::Integer(92));
    check_operand("-8 >> 1", Operand::Integer(-4));
    check_operand("017 + 0b11 + 0x10U", Operand::Integer(34));
    check_operand("1 < 2 ? WARP_SZ : 0", Operand::Integer(32));
    check_operand("-0f3F800000", Operand::Single(0xbf80_0000));
    check_operand("1.5e1", Operand::Double(15.0));
    check_operand("%tid.x", Operand::Special("%tid.x"));
    check_operand("!%p", Operand::Not(RegisterId(0)));
    check_operand("[p+-4]", Operand::Address(Box::new(Operand::Variable(0)), -4));
    check_operand("{%r0, _}", Operand::Vector(vec![Operand::Register(RegisterId(1)), Operand::Sink]));
}

#[test]
fn errors_name_the_line_and_the_cause() {
    check_error(&kernel("frobnicate.u32 %r0;"), "line 5: `frobnicate` is not a PTX instruction");
    check_error(&kernel("add.u32 %r0 %r1;"), "line 5: expected `,` or `;`, found `%r1`");
    check_error(&kernel("\nmov.u32 %r4, 1;"), "line 6: `%r4` is not declared");
    check_error(&kernel("{ inner: ret; } bra inner;"), "line 5: there is no label `inner`");
    check_error(&kernel("mov.u32 %r0, 1/0;"), "line 5: cannot evaluate `/` here");
    check_error(&kernel(&format!("mov.u32 %r0, {};", "(".repeat(9999))), "line 5: nested more than 200 deep");
    check_error(&format!("{HEADER}.global .u64 a[4294967296][4294967296];"), "line 4: `a` is too large");
    check_error(
        &format!("// café\n{HEADER}"),
        "line 1: the driver refuses PTX with characters outside ASCII, even in a comment",
    );
    assert!(!parse("__global__ void k() {}").unwrap_err().looks_like_ptx);
}

#[test]
fn inner_scopes_hide_outer_names() {
    let text = kernel("top: mov.b32 %r0, 1; { .reg .b32 %r0; top: mov.b32 %r0, 2; bra top; } bra top;");
    let body = parse(&text).unwrap().functions[0].body(&text).unwrap();
    assert_ne!(body.instructions[0].operands[0], body.instructions[1].operands[0]);
    assert_eq!(body.labels, [LabelTarget::Instruction(0), LabelTarget::Instruction(1)]);
    assert_eq!(body.instructions[2].operands, [Operand::Label(1)]);
    assert_eq!(body.instructions[3].operands, [Operand::Label(0)]);
}

#[test]
fn inlined_positions_lead_to_their_calls() {
    let text = kernel(
        ".loc 1 7 3\n.loc 2 40 1, function_name f, inlined_at 1 7 3\n\
         .loc 3 9 1, function_name g+4, inlined_at 2 40 1\nret;",
    );
    let body = parse(&text).unwrap().functions[0].body(&text).unwrap();
    let chain = std::iter::successors(body.instructions[0].position, |&at| body.positions[at as usize].inlined_at);
    assert_eq!(chain.map(|at| body.positions[at as usize].line).collect::<Vec<_>>(), [9, 40, 7]);
}

#[test]
fn inline_assembly_has_the_line_that_it_starts_on() {
    let text = kernel(".loc 1 7 3\n// begin inline asm\n.loc 1 8 3\nret;\n// end inline asm\n.loc 1 9 3\nret;");
    let body = parse(&text).unwrap().functions[0].body(&text).unwrap();
    let lines = body.instructions.iter().map(|it| body.positions[it.position.unwrap() as usize].line);
    assert_eq!(Vec::from_iter(lines), [7, 9]);
}

#[test]
fn initial_values_land_on_their_elements() {
    let text = format!("{HEADER}.global .u8 m[][3] = {{{{1}}, {{2, 0xFF00(generic(m)+1)}}}};");
    let variable = &parse(&text).unwrap().variables[0];
    let address = Constant::Address { name: "m".into(), offset: 1, byte: Some(1) };
    assert_eq!(variable.count, 6);
    assert_eq!(variable.initial, [(0, Constant::Integer(1)), (3, Constant::Integer(2)), (4, address)]);
}

#[test]
fn takes_files_as_editors_save_them() {
    let text = format!("\u{feff}{}\n.file 1 \"caf\\303\\251 é.cu\"", kernel("ret; /* a\nb */")).replace('\n', "\r\n");
    assert_eq!(parse(&text).unwrap().files[&1], "café é.cu");
}

#[test]
fn no_prefix_of_a_module_panics() {
    let text = kernel("t: .branchtargets a; a: @!%p ld.param.v2.u32 {%r0, %r1}, [p+4]; brx.idx %r0, t; // end");
    let whole = (0..=text.len()).filter(|&end| parse(&text[..end]).is_ok_and(|module| !module.functions.is_empty()));
    assert_eq!(whole.collect::<Vec<_>>(), [text.len()]);
}
