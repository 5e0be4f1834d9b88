//! Cubins: ELF files of machine code. One that was built with line information also has the PTX that it was made from.

mod lines;

use object::elf::{FileHeader64, SHT_NOBITS};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection};

pub const MAGIC: [u8; 4] = object::elf::ELFMAG;

/// A linker gives each of its inputs a section whose name starts so.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

type Header = FileHeader64<LittleEndian>;
type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// A whole cubin, without what follows it. `first` gives so many bytes from its start, if they exist.
pub fn whole<T: AsRef<[u8]>>(first: impl Fn(u64) -> Option<T>) -> Option<T> {
    let (start, order) = (first(size_of::<Header>() as u64)?, LittleEndian);
    let header = Header::parse(start.as_ref()).ok()?;
    let end = |start: u64, count: u16, size: u16| start.saturating_add(u64::from(count) * u64::from(size));
    let sections_end = end(header.e_shoff(order), header.e_shnum(order), header.e_shentsize(order));
    let tables_end = sections_end.max(end(header.e_phoff(order), header.e_phnum(order), header.e_phentsize(order)));
    let tables = first(tables_end)?;
    // NVIDIA's own types include ones for shared and local memory, which take no room in the file either.
    let sections = header.section_headers(order, tables.as_ref()).ok()?.iter();
    let stored = sections.filter(|it| it.sh_type(order) < SHT_NOBITS);
    match stored.map(|it| it.sh_offset(order).saturating_add(it.sh_size(order))).max() {
        Some(last) if last > tables_end => first(last),
        _ => Some(tables),
    }
}

/// The same for bytes that are at hand.
pub fn trimmed(bytes: &[u8]) -> Option<&[u8]> {
    whole(|length| bytes.get(..usize::try_from(length).ok()?))
}

/// The NN of the `sm_NN` that it was built for.
pub fn architecture(cubin: &[u8]) -> Option<u32> {
    const FIRST_ABI_WITH_SHIFTED_FLAGS: u8 = 8;
    let header = Header::parse(cubin).ok()?;
    let shift = if header.e_ident.abi_version >= FIRST_ABI_WITH_SHIFTED_FLAGS { 8 } else { 0 };
    Some(header.e_flags(LittleEndian).0 >> shift & 0xff)
}

/// Its files of PTX, with the source lines that the machine code has. None unless they have all of its functions.
pub fn ptx(cubin: &[u8]) -> Option<Vec<String>> {
    let elf = Elf::parse(cubin).ok()?;
    let mut units = Vec::new();
    for section in elf.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(PTX_SECTION))) {
        units.push((section.name().ok()?, String::from_utf8_lossy(section.data().ok()?)));
    }
    let words = units.iter().flat_map(|(_, text)| text.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)));
    let words: rustc_hash::FxHashSet<&str> = words.collect();
    // The assembler adds functions of its own, as for division.
    let is_told = |function: &str| function.starts_with("__cuda") || function.contains('$') || words.contains(function);
    let mut functions = elf.sections().filter_map(|section| section.name().ok()?.strip_prefix(".text."));
    if units.is_empty() || !functions.all(is_told) {
        return None;
    }
    let lines = lines::Lines::read(&elf).unwrap_or_default();
    Some(units.iter().map(|(name, text)| lines.restore(name, text)).collect())
}
