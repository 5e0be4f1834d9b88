//! Has cargo build the tests and say how it would start each binary.

mod flags;
pub(crate) mod launch;
pub(crate) mod nvcc;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand};
use gpucheck_runtime::__runner::{Start, link_environment};

pub(crate) use self::flags::CargoFlags;
use crate::error::Error;

pub(crate) struct Build {
    pub(crate) workspace_root: PathBuf,
    /// Sorted by package and target.
    pub(crate) binaries: Vec<TestBinary>,
}

pub(crate) struct TestBinary {
    pub(crate) package: String,
    pub(crate) target: String,
    pub(crate) package_folder: PathBuf,
    /// The package's features that this build did not have.
    pub(crate) features_off: Vec<String>,
    pub(crate) launch: Start,
}

pub(crate) fn build(flags: &CargoFlags, color: bool) -> Result<Build, Error> {
    let metadata = metadata(flags)?;
    let triple = flags.target.clone().map_or_else(host_triple, Ok)?;
    let mut cargo = cargo();
    cargo.args(["test", "--message-format=json-render-diagnostics", "--color", if color { "always" } else { "never" }]);
    nvcc::configure(&mut cargo, flags, &metadata, &triple);
    cargo.args((!flags.selects_targets()).then_some("--tests"));
    // Should cargo start a binary itself after all, this keeps its tests from running unchecked.
    cargo.args(["--", "--list"]);
    cargo.envs(link_environment(&|name| std::env::var_os(name))?);
    let runner = launch::intercept(&mut cargo, &triple);
    let mut child = cargo.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map_err(Error::io("run cargo"))?;

    let (mut artifacts, mut launches) = (Vec::new(), HashMap::new());
    for line in BufReader::new(child.stdout.take().expect("stdout is piped")).split(b'\n').map_while(Result::ok) {
        if let Some(launch) = launch::parse(&line, &runner) {
            launches.insert(launch.program.clone(), launch);
        } else if let Ok(message) = serde_json::from_slice(&line) {
            if let Message::CompilerArtifact(artifact) = message {
                artifacts.push(artifact);
            }
        } else {
            // A procedural macro printed it.
            let _ = writeln!(io::stderr(), "{}", String::from_utf8_lossy(&line));
        }
    }
    if !child.wait().map_err(Error::io("wait for cargo"))?.success() {
        return Err(Error::Build);
    }

    let mut binaries = Vec::new();
    artifacts.sort_by(|a, b| a.target.kind.cmp(&b.target.kind));
    for artifact in artifacts.iter().filter(|artifact| artifact.profile.test) {
        if let Some(executable) = &artifact.executable {
            let launch = launches.remove(executable.as_std_path()).ok_or_else(|| Error::OtherTarget(triple.clone()))?;
            binaries.push(describe(artifact, launch, &metadata));
        }
    }
    binaries.sort_by(|a, b| (&a.package, &a.target).cmp(&(&b.package, &b.target)));
    Ok(Build { workspace_root: metadata.workspace_root.into(), binaries })
}

fn describe(artifact: &Artifact, launch: Start, metadata: &Metadata) -> TestBinary {
    let package = metadata.packages.iter().find(|package| package.id == artifact.package_id);
    let features = package.into_iter().flat_map(|package| package.features.keys());
    TestBinary {
        package: launch.variable("CARGO_PKG_NAME").unwrap_or_default().to_string_lossy().into_owned(),
        target: artifact.target.name.clone(),
        package_folder: artifact.manifest_path.parent().map(PathBuf::from).unwrap_or_default(),
        features_off: features.filter(|feature| !artifact.features.contains(feature)).cloned().collect(),
        launch,
    }
}

fn metadata(flags: &CargoFlags) -> Result<Metadata, Error> {
    let mut command = MetadataCommand::new();
    if let Some(path) = &flags.manifest_path {
        command.manifest_path(path);
    }
    command.no_deps().exec().map_err(|error| {
        Error::Metadata(match error {
            cargo_metadata::Error::CargoMetadata { stderr } => stderr.trim().trim_start_matches("error: ").to_owned(),
            other => other.to_string(),
        })
    })
}

fn host_triple() -> Result<String, Error> {
    let version = cargo().arg("-vV").output().map_err(Error::io("run cargo"))?;
    let version = String::from_utf8_lossy(&version.stdout);
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    host.map(str::to_owned).ok_or_else(|| Error::Metadata("`cargo -vV` names no host".to_owned()))
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| OsString::from("cargo")))
}
