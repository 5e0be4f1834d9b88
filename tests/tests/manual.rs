//! The manual is true to the code. `SNAPSHOTS=overwrite` rewrites the page that is made from the tables.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_in(folder: &str, extension: &str) -> BTreeSet<PathBuf> {
    let paths = fs::read_dir(top().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = [".", "docs", "examples/cuda"].into_iter().flat_map(|folder| files_in(folder, "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, text) in pages() {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_heading = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}

/// In an empty folder each fails for want of its files, and never for its usage. `setup` is run by `.ci/run`.
#[test]
fn every_command_is_accepted() {
    let mut count = 0;
    for (page, text) in pages() {
        let lines = blocks(&text, "sh").flat_map(str::lines).filter_map(|line| line.strip_prefix("cargo gpucheck"));
        for line in lines.map(|line| line.split(" #").next().unwrap()) {
            let help = line.starts_with(" setup").then_some("--help");
            let (mut command, folder) =
                (Command::new(env!("CARGO_BIN_EXE_gpucheck-under-test")), tempfile::tempdir().unwrap());
            let stderr = command.args(line.split_whitespace()).args(help).current_dir(&folder).output().unwrap().stderr;
            assert!(!String::from_utf8_lossy(&stderr).contains("try '--help'"), "{}:{line}", page.display());
            count += 1;
        }
    }
    assert!(count > 10);
}

#[test]
fn every_configuration_is_accepted() {
    for (page, text) in pages() {
        for block in
            blocks(&text, "toml").filter(|block| !block.contains("dependencies]") && !block.contains("[[test]]"))
        {
            let folder = tempfile::tempdir().unwrap();
            fs::write(
                folder.path().join(if block.contains("[[finding]]") {
                    "gpucheck-baseline.toml"
                } else {
                    "gpucheck.toml"
                }),
                block,
            )
            .unwrap();
            let output = Command::new(env!("CARGO_BIN_EXE_gpucheck-under-test"))
                .args(["run", "true"])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert_eq!(
                output.status.code(),
                Some(3),
                "{}: {}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
        }
    }
}

/// Parts of the names of the calls that only steer a GPU's speed, or a profiler.
const HINTS: [&str; 11] = [
    "CacheConfig",
    "SharedMemConfig",
    "MemAdvise",
    "MemPrefetchAsync",
    "PersistingL2",
    "Profiler",
    "StreamSetAttribute",
    "StreamGetAttribute",
    "StreamCopyAttributes",
    "StreamAttachMem",
    "GraphUpload",
];

/// Without their suffixes.
fn calls_in<'a>(source: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let code = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//") && !line.contains('"') || line.contains("extern \"C\""));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let is_call = |word: &&str| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    words.map(|name| name.split('_').next().unwrap_or(name)).filter(is_call).collect()
}

#[test]
fn the_list_of_what_is_supported_is_the_tables() {
    let read = |path: &str| fs::read_to_string(top().join(path)).unwrap();
    let list = |names: BTreeSet<&str>| {
        names
            .iter()
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .chunks(6)
            .map(|row| row.join(" ") + "\n")
            .collect::<String>()
    };
    let mut page = "# What is supported\n\nA test makes this page from the tables in the code. [PTX](ptx.md), [the driver](driver.md) and\n\
                    [the libraries](libraries.md) tell which forms of the simulated ones are not supported. A hint is accepted, and changes nothing.\n".to_owned();

    // What is not a row of the tables is an arm of this file's dispatch.
    let builder = read("crates/sim/src/lower/builder.rs");
    let arms = builder
        .lines()
        .filter(|line| line.trim_start().starts_with('"'))
        .filter_map(|line| line.split_once(" =>")?.0.split(" if ").next());
    let mut opcodes: BTreeSet<&str> = arms.flat_map(|text| text.split('"').skip(1).step_by(2)).collect();
    gpucheck_sim::arithmetic_opcodes().for_each(|opcode| _ = opcodes.insert(opcode));
    opcodes.extend(gpucheck_sim::VIDEO_OPCODES);
    let (all, hints) = (BTreeSet::from_iter(gpucheck_ptx::opcodes()), BTreeSet::from(gpucheck_sim::WITHOUT_EFFECT));
    let simulated = &all & &opcodes;
    assert!(100 * simulated.len() >= 95 * all.len(), "only {} of {}", simulated.len(), all.len());
    page += &format!(
        "\n## PTX instructions\n\nOf the {} that PTX ISA 9.0 names, {} are simulated.\n\n",
        all.len(),
        simulated.len()
    );
    page += &format!("{}\n### Hints\n\n{}", list(simulated), list(hints.clone()));
    page += &format!("\n### Unsupported\n\n{}", list(&(&all - &opcodes) - &hints));

    let libraries = [
        ("The driver", "cu", "abi/src/calls.rs abi/src/generated/lacking.rs"),
        (
            "The runtime",
            "cuda",
            "libraries/src/runtime/table.rs libraries/src/runtime/error.rs libraries/src/generated/cudart.rs",
        ),
        ("cuBLAS", "cublas", "libraries/src/blas/table.rs libraries/src/blas/mod.rs libraries/src/blas/light/mod.rs"),
        ("NCCL", "nccl", "libraries/src/nccl/mod.rs"),
        ("cuRAND", "curand", "libraries/src/random.rs"),
    ];
    for (title, prefix, files) in libraries {
        let text: String = files.split(' ').map(|file| read(&format!("crates/{file}"))).collect();
        let (had, lacking) =
            text.split_once("macro_rules! lacking").or(text.split_once("unsupported:")).unwrap_or((&text, ""));
        let (mut had, lacking) = (calls_in(had, prefix), calls_in(lacking, prefix));
        let is_hint = |name: &&str| HINTS.iter().any(|part| name.contains(part));
        let (mut lacking, hints) = (&lacking - &had, BTreeSet::from_iter(had.extract_if(.., is_hint)));
        lacking.extend(had.take("cuGetExportTable"));
        page += &format!("\n## {title}\n\n{}", list(had));
        for (heading, names) in [("Hints", hints), ("Unsupported", lacking)].into_iter().filter(|it| !it.1.is_empty()) {
            page += &format!("\n### {heading}\n\n{}", list(names));
        }
    }
    page += "\nAny other call of cuBLAS, cuBLASLt or NCCL is `unsupported`.\n";
    let stored = snapbox::Data::read_from(&top().join("docs/supported.md"), None).raw();
    snapbox::Assert::new().action_env("SNAPSHOTS").eq(page, stored);
}
