//! Puts `.loc` back into a cubin's PTX, in which the assembler has left those lines blank.
//!
//! One DWARF line table leads from the machine code to the PTX, and another to the source. An instruction that left no machine
//! code of its own gets the line of the one before.

use std::collections::BTreeMap;
use std::fmt::Write;

use gimli::{DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader, LineRow, LittleEndian};
use object::{Object, ObjectSection, RelocationTarget};

use super::{Elf, PTX_SECTION};

/// NVIDIA's extended opcode. Its first operand is the row of the call that the next rows are inlined at, from 1 in their sequence.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);
const MOST_INLINED: usize = 64;

#[derive(Default)]
pub(super) struct Lines {
    source: Table,
    /// By a section of PTX and a line in it.
    rows: BTreeMap<(String, u64), usize>,
}

#[derive(Default)]
struct Table {
    files: Vec<String>,
    rows: Vec<Row>,
}

struct Row {
    /// Each function starts at 0, so this has its symbol's number in the upper half.
    address: u64,
    file: Option<usize>,
    line: u64,
    caller: Option<usize>,
}

impl Lines {
    pub(super) fn read(elf: &Elf<'_>) -> Option<Self> {
        let (source, ptx) = (Table::read(elf, ".debug_line")?, Table::read(elf, ".nv_debug_line_sass")?);
        let by_address: BTreeMap<_, _> = source.rows.iter().enumerate().map(|(at, row)| (row.address, at)).collect();
        let mut rows = BTreeMap::new();
        for row in &ptx.rows {
            let section = row.file.map_or(PTX_SECTION, |file| &ptx.files[file]);
            if let Some((_, &found)) = by_address.range(row.address >> 32 << 32..=row.address).next_back() {
                rows.entry((section.to_owned(), row.line)).or_insert(found);
            }
        }
        Some(Self { source, rows })
    }

    /// `text` is the section's, whose lines end in NUL.
    pub(super) fn restore(&self, section: &str, text: &str) -> String {
        let (mut restored, mut key) = (String::new(), (section.to_owned(), 0));
        let mut is_in_body = false;
        for line in text.split('\0') {
            key.1 += 1;
            // A function's first instructions belong to the line of its heading, where `.loc` may not stand.
            let row = self.rows.get(&key).copied().filter(|_| is_in_body);
            is_in_body = line.contains('{') || is_in_body && !line.contains(".entry ") && !line.contains(".func ");
            let rows = std::iter::successors(row, |&row| self.source.rows[row].caller);
            let rows = rows.take(MOST_INLINED).map(|row| &self.source.rows[row]);
            let places: Vec<_> = rows.filter_map(|row| Some(format!("{} {} 0", row.file? + 1, row.line))).collect();
            for (index, place) in places.iter().enumerate().rev() {
                let call = places.get(index + 1).map(|call| format!(", inlined_at {call}")).unwrap_or_default();
                let _ = write!(restored, ".loc {place}{call} ");
            }
            let _ = writeln!(restored, "{line}");
        }
        for (index, path) in self.source.files.iter().enumerate() {
            let _ = writeln!(restored, ".file {} \"{}\"", index + 1, path.replace('\\', "\\\\").replace('"', "\\\""));
        }
        restored
    }
}

impl Table {
    fn read(elf: &Elf<'_>, name: &str) -> Option<Self> {
        let section = elf.section_by_name(name)?;
        let mut bytes = section.data().ok()?.to_vec();
        for (at, relocation) in section.relocations() {
            if let RelocationTarget::Symbol(symbol) = relocation.target() {
                let address = bytes.get_mut(usize::try_from(at).ok()?..)?.first_chunk_mut()?;
                let offset = u64::from_le_bytes(*address).wrapping_add_signed(relocation.addend());
                *address = offset.wrapping_add((symbol.0 as u64) << 32).to_le_bytes();
            }
        }
        let (mut table, mut offset) = (Self::default(), 0);
        while offset < bytes.len() {
            let mut program =
                DebugLine::new(&bytes, LittleEndian).program(DebugLineOffset(offset), 8, None, None).ok()?;
            let header = program.header().clone();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            let first_file = table.files.len();
            table.files.extend(header.file_names().iter().map(|file| path_of(&header, file)));
            let (mut steps, mut row) = (header.instructions(), LineRow::new(&header));
            let (mut first_row, mut caller) = (table.rows.len(), None);
            while let Some(step) = steps.next_instruction(&header).ok()? {
                if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = step {
                    let number = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
                    caller = number.checked_sub(1).map(|it| it.saturating_add(first_row));
                }
                if !row.execute(step, &mut program).ok()? {
                    continue;
                }
                if row.end_sequence() {
                    (first_row, caller) = (table.rows.len(), None);
                } else {
                    let file = (row.file_index() as usize).checked_sub(1).map(|it| it.saturating_add(first_file));
                    table.rows.push(Row {
                        address: row.address(),
                        file: file.filter(|&file| file < table.files.len()),
                        line: row.line().map_or(0, u64::from),
                        caller: caller.filter(|&caller| caller < table.rows.len()),
                    });
                }
                row.reset(&header);
            }
        }
        Some(table)
    }
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

fn path_of(header: &LineProgramHeader<Bytes<'_>>, file: &gimli::FileEntry<Bytes<'_>>) -> String {
    let parts = file.directory(header).into_iter().chain([file.path_name()]).filter_map(|part| match part {
        gimli::AttributeValue::String(text) => Some(text.to_string_lossy().into_owned()),
        _ => None,
    });
    parts.collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}
