//! `gpucheck.toml`. Every runner reads it, so that a test gets one verdict under all of them.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use gpucheck_report::Checker;
use gpucheck_report::protocol::OnFault;
use gpucheck_report::render::printable;
use gpucheck_report::spec::{MAX_DEVICES, parse_timeout};
use serde::Deserialize;

use super::{Checkers, Device, Error, Options};

const FILE_NAME: &str = "gpucheck.toml";
const VERSION: u32 = 1;

/// What a project's `gpucheck.toml` says. The default is what an absent file says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    pub(crate) options: Options,
    pub sanitizer: Option<PathBuf>,
    pub(crate) jobs_per_gpu: Option<u32>,
}

impl Config {
    /// Reads the nearest file from `folder` up to its [`project_root`].
    pub fn find(folder: &Path) -> Result<Self, Error> {
        let root = project_root(folder);
        for path in folder.ancestors().take_while(|above| above.starts_with(root)).map(|above| above.join(FILE_NAME)) {
            let parsed = match fs::read_to_string(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Err("the file is not UTF-8".to_owned()),
                Err(error) => Err(error.to_string()),
                Ok(text) => Self::parse(&text, path.parent().unwrap_or(folder)),
            };
            return parsed.map_err(|message| Error::Config { path, message: printable(message.trim_end()) });
        }
        Ok(Self::default())
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        /// Read first, since a later version's keys are not mistakes.
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }
        let text = text.trim_start_matches('\u{feff}');
        let header: Header = toml::from_str(text).map_err(|error| error.to_string())?;
        if let Some(version) = header.version.filter(|&version| version != VERSION) {
            return Err(format!("the file has `version = {version}`, and this gpucheck reads version {VERSION}"));
        }
        let file: File = toml::from_str(text).map_err(|error| error.to_string())?;
        let options = Options {
            checkers: file.checkers.map(|names| Checkers(names.into_iter().map(|name| name.0).collect())),
            timeout: file.timeout.map(|timeout| timeout.0),
            seed: file.seed,
            schedules: file.schedules.map(NonZeroU32::get),
            on_fault: file.on_fault,
            device: file.device.map(|device| device.0),
            devices: file.devices.map(|devices| devices.0),
        };
        let HardwareTable { sanitizer, jobs_per_gpu } = file.hardware;
        let (sanitizer, jobs_per_gpu) = (sanitizer.map(|path| folder.join(path)), jobs_per_gpu.map(NonZeroU32::get));
        Ok(Self { options, sanitizer, jobs_per_gpu })
    }
}

/// The nearest folder at or above this one that holds a workspace's lock file or a repository, else the folder itself.
pub fn project_root(folder: &Path) -> &Path {
    let is_root = |above: &&Path| ["Cargo.lock", ".git"].iter().any(|name| above.join(name).exists());
    folder.ancestors().find(is_root).unwrap_or(folder)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    checkers: Option<Vec<CheckerName>>,
    timeout: Option<Timeout>,
    seed: Option<u64>,
    schedules: Option<NonZeroU32>,
    on_fault: Option<OnFault>,
    device: Option<DeviceName>,
    devices: Option<DeviceCount>,
    #[serde(default)]
    hardware: HardwareTable,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct HardwareTable {
    sanitizer: Option<PathBuf>,
    jobs_per_gpu: Option<NonZeroU32>,
}

/// Declares a value that is checked while the file is read, so that an error shows its line.
macro_rules! checked {
    ($name:ident($inner:ty) from $raw:ty = $check:expr) => {
        struct $name($inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let check: fn($raw) -> Result<$inner, String> = $check;
                check(<$raw>::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
            }
        }
    };
}

checked!(CheckerName(Checker) from String = |name| Checkers::one(&name));
checked!(Timeout(Duration) from String = |text| parse_timeout(&text));
checked!(DeviceName(Device) from String = |text| text.parse());
checked!(DeviceCount(u32) from u32 = |count| match count {
    1..=MAX_DEVICES => Ok(count),
    _ => Err(format!("there can be from 1 to {MAX_DEVICES} devices")),
});

#[cfg(test)]
mod tests {
    use super::*;

    /// Frozen: every later release must read it the same way.
    const VERSION_1: &str = include_str!("../../tests/fixtures/gpucheck-v1.toml");

    #[test]
    fn version_1_opens_whole_however_it_was_saved() {
        let options = Options {
            checkers: Some(Checkers(vec![Checker::Memcheck, Checker::Racecheck])),
            timeout: Some(Duration::from_secs(120)),
            seed: Some(7),
            schedules: Some(3),
            on_fault: Some(OnFault::Error),
            device: Some(Device(86)),
            devices: Some(2),
        };
        for text in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
            assert_eq!(
                Config::parse(&text, Path::new("")),
                Ok(Config { options: options.clone(), ..Config::default() })
            );
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_cause() {
        for (line, cause) in [
            ("chekers = []", "unknown field `chekers`"),
            ("checkers = [\"racechek\"]", "`racechek` is no checker"),
            ("timeout = \"30\"", "a number and a unit"),
            ("schedules = 0", "nonzero"),
            ("device = \"sm_12\"", "sm_75"),
            ("devices = 0", "from 1 to"),
        ] {
            let error = Config::parse(&format!("version = 1\n{line}\n"), Path::new("")).unwrap_err();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_later_version_is_refused_by_number() {
        assert!(Config::parse("version = 2\nnew-key = 1", Path::new("")).unwrap_err().contains("`version = 2`"));
    }
}
