//! The second cargo: wraps each of our crates in a `staticlib` package, and builds them with settings of its own.
//!
//! Their workspace and its target folder sit at the top of the user's target folder, so that every profile and feature set
//! shares one build. It takes the user's lock file and cargo configuration, so that it works offline and vendored.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::{LIBRARIES, Result, SUPPORTING_PACKAGES};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A profile of our own, out of reach of the user's `[profile.release]` configuration.
const PROFILE: &str = r#"
[profile.gpucheck]
inherits = "release"
opt-level = 3
debug = false
debug-assertions = false
overflow-checks = false
incremental = false
lto = false
codegen-units = 16
panic = "unwind"

# No kernel's speed depends on these.
[profile.gpucheck.package]
cpp_demangle.opt-level = 1
gpucheck-cudart.opt-level = 1
gpucheck-toolkit.opt-level = 1
object.opt-level = 0
"#;

/// No other build changes them while this lives.
pub(crate) struct Archives {
    folder: PathBuf,
    _turn: fs::File,
}

impl Archives {
    pub(crate) fn of(&self, package: &str) -> PathBuf {
        self.folder.join(format!("lib{}_library.a", package.replace('-', "_")))
    }
}

pub(crate) fn build(packages: &BTreeSet<&str>, out: &Path) -> Result<Archives> {
    let runtime = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").ok_or("CARGO_MANIFEST_DIR is not set")?);
    let names = LIBRARIES.iter().map(|library| library.package).chain(SUPPORTING_PACKAGES.iter().copied());
    let siblings: BTreeSet<(&str, PathBuf)> = names.filter_map(|name| Some((name, sibling(&runtime, name)?))).collect();
    for path in siblings.iter().flat_map(|(_, folder)| ["Cargo.toml", "build.rs", "src"].map(|name| folder.join(name)))
    {
        if path.exists() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }

    let mut key = DefaultHasher::new();
    runtime.hash(&mut key);
    let shared = top_of_target_folder(out).join("gpucheck-libraries").join(format!("{:016x}", key.finish()));
    fs::create_dir_all(&shared)?;
    // Builds of other profiles may be here at the same time.
    let turn = fs::File::create(shared.join("lock"))?;
    let _ = turn.lock();

    for name in packages {
        fs::create_dir_all(shared.join(name))?;
        write_if_changed(&shared.join(name).join("Cargo.toml"), &package_manifest(name))?;
        write_if_changed(&shared.join(name).join("lib.rs"), &format!("use {} as _;\n", name.replace('-', "_")))?;
    }
    write_if_changed(&shared.join("Cargo.toml"), &workspace_manifest(packages, &siblings)?)?;
    let workspace = workspace(out, &runtime);
    if let Some(workspace) = &workspace {
        fs::write(shared.join("Cargo.lock"), fs::read(workspace.join("Cargo.lock"))?)?;
    }

    let target = env::var("TARGET")?;
    let cargo = |subcommand: &str| {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args([subcommand, "--target", &target, "--manifest-path"]).arg(shared.join("Cargo.toml"));
        cargo.current_dir(workspace.as_ref().unwrap_or(&shared)).stdout(Stdio::null());
        cargo.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, shared.join("target"))));
        // Coverage, sanitizer and lint settings are meant for the user's code. Empty values also beat config files.
        cargo.envs(["CARGO_ENCODED_RUSTFLAGS", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER"].map(|name| (name, "")));
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo
    };
    let offline = cargo("fetch").arg("--offline").stderr(Stdio::null()).status()?.success();
    if !cargo("build").args(["--profile", "gpucheck"]).args(offline.then_some("--offline")).status()?.success() {
        return Err(format!("cargo failed on `{}`", shared.display()).into());
    }
    Ok(Archives { folder: shared.join("target").join(target).join("gpucheck"), _turn: turn })
}

fn package_manifest(name: &str) -> String {
    format!(
        r#"[package]
name = "{name}-library"
version = "0.0.0"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["staticlib"]

[dependencies]
{name} = {{ version = "={VERSION}", features = ["library"] }}
"#
    )
}

fn workspace_manifest(packages: &BTreeSet<&str>, siblings: &BTreeSet<(&str, PathBuf)>) -> Result<String> {
    let members = Vec::from_iter(packages);
    let mut text = format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n{PROFILE}\n[patch.crates-io]\n");
    for (name, folder) in siblings {
        let path = folder.to_str().ok_or("the path of gpucheck's sources is not UTF-8")?;
        writeln!(text, r#"{name} = {{ path = "{}" }}"#, path.replace('\\', r"\\").replace('"', "\\\""))?;
    }
    Ok(text)
}

/// A registry unpacks a crate as `NAME-VERSION`; a checkout and `cargo vendor` call it `NAME`.
fn sibling(runtime: &Path, name: &str) -> Option<PathBuf> {
    let folders = [format!("{name}-{VERSION}"), name.to_owned()].map(|folder| runtime.with_file_name(folder));
    folders.into_iter().find(|folder| folder.join("Cargo.toml").is_file())
}

/// `out` itself under a build system that lays things out in another way.
fn top_of_target_folder(out: &Path) -> &Path {
    let is_top = |folder: &&Path| [".rustc_info.json", "CACHEDIR.TAG"].iter().any(|name| folder.join(name).exists());
    let top = out.ancestors().take(7).find(is_top).unwrap_or(out);
    // `cargo gpucheck` makes such a folder inside the usual one, for a build with compiler flags of its own.
    let is_ours = top.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"gpucheck-lines-"));
    top.parent().filter(|_| is_ours).unwrap_or(top)
}

/// The workspace being built. Cargo does not say, so look for a lock file that lists the driver around where cargo was
/// started, then around the target folder, and last around our own sources.
fn workspace(out: &Path, runtime: &Path) -> Option<PathBuf> {
    #[cfg(unix)]
    let started_in = fs::read_link(format!("/proc/{}/cwd", std::os::unix::process::parent_id())).ok();
    #[cfg(not(unix))]
    let started_in = None::<PathBuf>;
    let entry = "name = \"gpucheck-driver\"";
    let lists_us =
        |folder: &&Path| fs::read_to_string(folder.join("Cargo.lock")).is_ok_and(|lock| lock.contains(entry));
    started_in.as_deref().into_iter().chain([out, runtime]).flat_map(Path::ancestors).find(lists_us).map(Path::to_owned)
}

/// A fresh modification time would make cargo link again.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::write(path, text)?;
    }
    Ok(())
}
