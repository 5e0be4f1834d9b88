//! `init`: the dev-dependency, `gpucheck.toml`, a first test and a pipeline. What exists already is left as it is.

mod source;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use clap::ValueEnum;
use gpucheck_runtime::__runner::{Config, repository_top};

use self::source::Source;
use super::status;
use crate::cargo;
use crate::cli::InitArguments;
use crate::error::Error;
use crate::exit::Exit;

/// These need no toolkit to build and no driver to link.
const CUDARC: [&str; 4] =
    ["cudarc@0.19.10", "--no-default-features", "--features", "std,driver,nvrtc,dynamic-loading,cuda-12000"];

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Service {
    Github,
    Gitlab,
}

pub(crate) fn run(InitArguments { ci, package, manifest_path }: &InitArguments) -> Result<Exit, Error> {
    let metadata = cargo::workspace(manifest_path.as_deref())?;
    let package = choose(&metadata, package.as_deref())?;
    let (root, folder) =
        (metadata.workspace_root.as_std_path(), package.manifest_path.as_std_path().with_file_name(""));
    let source = Source::of_this_program();
    let dependency =
        |name: &str| package.dependencies.iter().find(|it| it.name == name && it.kind != DependencyKind::Build);
    if dependency("gpucheck-runtime").is_none() {
        add_dev_dependency(package, &source.runtime())?;
    }
    let cudarc = dependency("cudarc");
    if cudarc.is_none() {
        add_dev_dependency(package, &CUDARC.map(str::to_owned))?;
    }
    // Loading PTX is behind this feature.
    if let Some(cudarc) =
        cudarc.filter(|it| !it.uses_default_features && !it.features.iter().any(|name| name == "nvrtc"))
    {
        status("Note", &format!("the first test needs the feature `nvrtc` of `{}`, to load PTX", cudarc.name));
    }
    let feature = cudarc.filter(|cudarc| cudarc.optional).and_then(|cudarc| feature_for(package, cudarc));

    create(&root.join(Config::FILE_NAME), include_str!("../../../templates/gpucheck.toml"))?;
    if create(&folder.join("tests/gpucheck.rs"), &first_test(cudarc, feature))? {
        create(&folder.join("tests/gpucheck/double.cu"), include_str!("../../../templates/double.cu"))?;
        create(&folder.join("tests/gpucheck/double.ptx"), include_str!("../../../templates/double.ptx"))?;
    }
    let mut flags = String::new();
    flags.extend((metadata.workspace_members.len() > 1).then_some(" --workspace"));
    flags.extend(feature.map(|feature| format!(" --features {}/{feature}", package.name)));
    if let Some(service) = *ci {
        pipeline(service, root, &source, &flags)?;
    }
    status("Next", &format!("run `cargo gpucheck{flags}`"));
    Ok(Exit::Passed)
}

fn choose<'a>(metadata: &'a Metadata, wanted: Option<&str>) -> Result<&'a Package, Error> {
    let members = metadata.workspace_packages();
    let candidates = match wanted {
        Some(name) => members.iter().copied().filter(|package| package.name.as_str() == name).collect(),
        None => metadata.workspace_default_packages(),
    };
    let names: Vec<&str> = members.iter().map(|package| package.name.as_str()).collect();
    match candidates[..] {
        [package] => Ok(package),
        _ => Err(Error::Metadata(format!("name the package to set up with `-p`: one of {}", names.join(", ")))),
    }
}

fn add_dev_dependency(package: &Package, words: &[String]) -> Result<(), Error> {
    let mut command = cargo::cargo();
    command.args(["add", "--dev", "--quiet", "--manifest-path", package.manifest_path.as_str(), "-p", &package.name]);
    let added = command.args(words).stdin(Stdio::null()).status().map_err(Error::io("run cargo"))?.success();
    added
        .then(|| status("Added", &format!("the dev-dependency {}", words[0])))
        .ok_or_else(|| Error::Metadata(format!("`cargo add --dev {}` failed", words.join(" "))))
}

/// The feature that turns an optional cudarc on. A `cuda` beats the one that cargo makes of the dependency's name.
fn feature_for<'a>(package: &'a Package, cudarc: &Dependency) -> Option<&'a str> {
    let name = cudarc.rename.as_ref().unwrap_or(&cudarc.name);
    let enables = |value: &String| value.trim_start_matches("dep:").split('/').next() == Some(name);
    let features = package.features.iter().filter(|(_, values)| values.iter().any(enables));
    features.map(|(feature, _)| feature.as_str()).min_by_key(|&feature| (feature == name, feature.len()))
}

fn first_test(cudarc: Option<&Dependency>, feature: Option<&str>) -> String {
    let minor = cudarc.and_then(|cudarc| cudarc.req.comparators.first().filter(|it| it.major == 0)?.minor);
    let text = match minor {
        Some(..14) => include_str!("../../../templates/first-test-cudarc-0.13.rs"),
        _ => include_str!("../../../templates/first-test.rs"),
    };
    let gate = feature.map(|feature| format!("\n#![cfg(feature = {feature:?})]\n")).unwrap_or_default();
    let name = cudarc.and_then(|cudarc| cudarc.rename.as_deref()).unwrap_or("cudarc").replace('-', "_");
    text.replace("use cudarc::", &format!("use {name}::")).replacen("\nuse ", &format!("{gate}\nuse "), 1)
}

fn pipeline(service: Service, root: &Path, source: &Source, flags: &str) -> Result<(), Error> {
    let top = repository_top(root);
    let inside = root.strip_prefix(top).ok().filter(|path| !path.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (path, template) = match service {
        Service::Github => (".github/workflows/gpucheck.yml", include_str!("../../../templates/github.yml")),
        Service::Gitlab => (".gitlab/gpucheck.yml", include_str!("../../../templates/gitlab.yml")),
    };
    // A JSON string is a YAML one too.
    let quoted = |text: &str| serde_json::json!(text).to_string();
    let values = [
        ("@INSTALL@", quoted(&source.install_command(top))),
        ("@FOLDER@", quoted(&inside.to_string_lossy())),
        ("@KEY@", format!("{:016x}", crate::digest([source.install_command(top)]))),
        ("@FLAGS@", flags.to_owned()),
    ];
    let mut text = values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value));
    if Config::find(root, Some("ci")).is_err() {
        text = text.replace(" --check-profile ci", "");
    }
    if !create(&top.join(path), &text)? {
        let kept = fs::read_to_string(top.join(path)).unwrap_or_default();
        if !flags.split_whitespace().all(|flag| kept.contains(flag)) {
            status("Warning", &format!("{path} does not check this package until its command has{flags}"));
        }
    }
    if matches!(service, Service::Gitlab)
        && !create(&top.join(".gitlab-ci.yml"), &format!("include:\n  - local: {path}\n"))?
    {
        status("Note", &format!(".gitlab-ci.yml needs `- local: {path}` under `include:`"));
    }
    if matches!(source, Source::Checkout(checkout) if !checkout.starts_with(top)) {
        status("Note", "gpucheck is named by a path on this machine, which CI will not have: see docs/ci.md");
    }
    Ok(())
}

/// False if there is such a file already.
fn create(path: &Path, text: &str) -> Result<bool, Error> {
    let file = fs::create_dir_all(path.with_file_name("")).and_then(|()| File::create_new(path));
    let here = super::working_directory()?;
    let shown = path.strip_prefix(here).unwrap_or(path).display();
    match file.and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => status("Created", &shown.to_string()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {
            status("Kept", &shown.to_string());
            return Ok(false);
        }
        Err(error) => return Err(Error::io(format!("write `{shown}`"))(error)),
    }
    Ok(true)
}
