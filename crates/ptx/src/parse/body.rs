//! The statements of a function. Any `opcode.modifiers operands` is read alike.

use rustc_hash::FxHashMap;

use super::scope::{Meaning, Scopes};
use crate::lexer::{Cursor, Token};
use crate::{Body, Error, Function, Guard, Instruction, LabelTarget, Linkage, Operand, SourcePosition, Space, names};

/// Names of the module that a body uses, with their lines.
type Uses<'a> = Vec<(&'a str, u32)>;

pub(super) fn parse<'a>(cursor: &mut Cursor<'a>, function: &Function) -> Result<(Body<'a>, Uses<'a>), Error> {
    let (body, scopes, signature, instruction_scopes, tables, position, latest_positions) = Default::default();
    let mut parser =
        BodyParser { cursor, body, scopes, signature, instruction_scopes, tables, position, latest_positions };
    for variable in function.results.iter().chain(&function.parameters) {
        let meaning = match variable.space {
            Space::Reg => {
                Meaning::new_register(&mut parser.body.registers, variable.element, variable.count.clamp(1, 8) as u32)
            }
            _ => Meaning::Variable(parser.body.variables.len()),
        };
        parser.body.variables.push(variable.clone());
        parser.body.signature.push(meaning.operand());
        parser.signature.insert(&variable.name, meaning);
    }
    parser.cursor.expect("{")?;
    parser.scopes.enter();
    while parser.scopes.depth() > 0 {
        parser.statement()?;
    }
    let uses = parser.resolve_labels()?;
    Ok((parser.body, uses))
}

pub(super) struct BodyParser<'a, 'p> {
    pub(super) cursor: &'p mut Cursor<'a>,
    body: Body<'a>,
    scopes: Scopes<'a>,
    signature: FxHashMap<&'p str, Meaning>,
    instruction_scopes: Vec<usize>,
    /// Each `.branchtargets`: its label, its scope, and the names in it.
    tables: Vec<(usize, usize, Uses<'a>)>,
    position: Option<u32>,
    /// `inlined_at` names a place, and means the latest `.loc` of that place.
    latest_positions: FxHashMap<[u32; 3], u32>,
}

impl<'a> BodyParser<'a, '_> {
    pub(super) fn find(&mut self, name: &'a str) -> Option<Meaning> {
        self.scopes.find(name, &mut self.body.registers).or_else(|| self.signature.get(name).copied())
    }

    fn statement(&mut self) -> Result<(), Error> {
        match self.cursor.text {
            "{" => {
                self.cursor.check_nesting(self.scopes.depth())?;
                self.scopes.enter();
            }
            "}" => self.scopes.leave(),
            ";" => {}
            ".loc" => return self.position(),
            ".pragma" => return self.cursor.skip_through(";"),
            _ if self.cursor.token == Token::Directive => return self.declaration(),
            _ => return self.instruction_or_label(),
        }
        self.cursor.advance().map(drop)
    }

    /// `.loc FILE LINE COLUMN`, which may go on with `, function_name LABEL, inlined_at FILE LINE COLUMN`.
    fn position(&mut self) -> Result<(), Error> {
        // LLVM counts the lines of inline assembly as lines of the source, though Triton's are not.
        let is_miscounted = self.cursor.is_in_inline_asm;
        self.cursor.advance()?;
        let place = self.place()?;
        let mut inlined_at = None;
        while self.cursor.eat(",")? {
            if self.cursor.eat("inlined_at")? {
                let call = self.place()?;
                let known = self.latest_positions.get(&call).copied();
                inlined_at = Some(known.unwrap_or_else(|| self.add_position(call, None)));
            } else {
                self.cursor.expect("function_name")?;
                self.cursor.advance()?;
                self.cursor.displacement()?;
            }
        }
        if !is_miscounted {
            self.position = Some(self.add_position(place, inlined_at));
        }
        Ok(())
    }

    fn place(&mut self) -> Result<[u32; 3], Error> {
        Ok([self.cursor.count()?, self.cursor.count()?, self.cursor.count()?])
    }

    fn add_position(&mut self, place @ [file, line, column]: [u32; 3], inlined_at: Option<u32>) -> u32 {
        let index = self.body.positions.len() as u32;
        self.body.positions.push(SourcePosition { file, line, column, inlined_at });
        self.latest_positions.insert(place, index);
        index
    }

    fn declaration(&mut self) -> Result<(), Error> {
        let linkage = if self.cursor.eat(".extern")? { Linkage::Extern } else { Linkage::Internal };
        let prefix = self.cursor.prefix()?;
        loop {
            let name = self.cursor.text;
            if prefix.space != Space::Reg {
                self.scopes.declare(name, Meaning::Variable(self.body.variables.len()));
                self.body.variables.push(self.cursor.variable(prefix, linkage)?);
            } else {
                self.cursor.take(Token::Word, "a register name")?;
                if self.cursor.eat("<")? {
                    self.scopes.declare_family(name, prefix.element, prefix.vector, self.cursor.count()?);
                    self.cursor.expect(">")?;
                } else {
                    let meaning = Meaning::new_register(&mut self.body.registers, prefix.element, prefix.vector);
                    self.scopes.declare(name, meaning);
                }
            }
            if !self.cursor.eat(",")? {
                return self.cursor.expect(";");
            }
        }
    }

    fn instruction_or_label(&mut self) -> Result<(), Error> {
        let guard = self.guard()?;
        let (line, start) = (self.cursor.line, self.cursor.offset());
        let mut spelling = self.cursor.take(Token::Word, "an instruction")?;
        if guard.is_none() && self.cursor.eat(":")? {
            return self.label(spelling, line);
        }
        while self.cursor.token == Token::Directive {
            spelling = &self.cursor.source()[start..self.cursor.offset() + self.cursor.text.len()];
            self.cursor.advance()?;
        }
        let mut instruction = Instruction { guard, spelling, operands: Vec::new(), line, position: self.position };
        if !names::is_opcode(instruction.opcode()) {
            return Err(Error::new(line, format!("`{:.80}` is not a PTX instruction", instruction.opcode())));
        }
        instruction.operands = self.operands(";", instruction.opcode() == "call", 0)?;
        self.body.instructions.push(instruction);
        self.instruction_scopes.push(self.scopes.current());
        Ok(())
    }

    fn guard(&mut self) -> Result<Option<Guard>, Error> {
        if !self.cursor.eat("@")? {
            return Ok(None);
        }
        let negated = self.cursor.eat("!")?;
        Ok(Some(Guard { predicate: self.scalar_register()?, negated }))
    }

    fn label(&mut self, name: &'a str, line: u32) -> Result<(), Error> {
        let index = self.body.labels.len();
        if !self.scopes.declare_label(name, index) {
            return Err(super::defined_twice(name, line));
        }
        let target = if self.cursor.at(".callprototype") || self.cursor.at(".calltargets") {
            self.cursor.skip_through(";")?;
            LabelTarget::Callees
        } else if self.cursor.eat(".branchtargets")? {
            let mut names = vec![(self.cursor.take(Token::Word, "a label")?, line)];
            while self.cursor.eat(",")? {
                names.push((self.cursor.take(Token::Word, "a label")?, line));
            }
            self.cursor.expect(";")?;
            self.tables.push((index, self.scopes.current(), names));
            LabelTarget::Table(Vec::new())
        } else {
            LabelTarget::Instruction(self.body.instructions.len())
        };
        self.body.labels.push(target);
        Ok(())
    }

    /// Turns the names that proved to be labels into labels, and returns the rest.
    fn resolve_labels(&mut self) -> Result<Uses<'a>, Error> {
        let no_label = |name, line| Error::new(line, format!("there is no label `{name}`"));
        for (index, scope, names) in &self.tables {
            let find = |&(name, line)| self.scopes.find_label(*scope, name).ok_or_else(|| no_label(name, line));
            self.body.labels[*index] = LabelTarget::Table(names.iter().map(find).collect::<Result<_, _>>()?);
        }
        let mut uses = Vec::new();
        for (instruction, &scope) in self.body.instructions.iter_mut().zip(&self.instruction_scopes) {
            let (line, is_branch) = (instruction.line, instruction.opcode() == "bra");
            for operand in &mut instruction.operands {
                if let Operand::Symbol(name) = *operand {
                    match self.scopes.find_label(scope, name) {
                        Some(label) => *operand = Operand::Label(label),
                        None if is_branch => return Err(no_label(name, line)),
                        None => {}
                    }
                }
                collect_symbols(operand, line, &mut uses);
            }
        }
        Ok(uses)
    }
}

fn collect_symbols<'a>(operand: &Operand<'a>, line: u32, uses: &mut Uses<'a>) {
    match operand {
        Operand::Symbol(name) => uses.push((name, line)),
        Operand::Offset(base, _) | Operand::Address(base, _) => collect_symbols(base, line, uses),
        Operand::Pair(pair) => pair.iter().for_each(|item| collect_symbols(item, line, uses)),
        Operand::Coordinates(items) | Operand::Vector(items) | Operand::List(items) => {
            items.iter().for_each(|item| collect_symbols(item, line, uses));
        }
        _ => {}
    }
}
