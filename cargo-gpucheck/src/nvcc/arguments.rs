//! Rewrites a command line of nvcc, so that what it builds can be checked.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use gpucheck_report::Backend;
use gpucheck_runner::Device;

/// Steps whose very product is machine code, or that link it.
const MACHINE_CODE_STEPS: [&str; 10] = [
    "cubin",
    "dc",
    "device-c",
    "dlink",
    "device-link",
    "rdc",
    "relocatable-device-code",
    "dlto",
    "dlink-time-opt",
    "lto",
];
/// A function that ends in a launch would otherwise be missing from the stack.
const ALWAYS: [&str; 3] = ["-g", "-cudart=shared", "-Xcompiler=-fno-optimize-sibling-calls"];

/// What the code will run on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    /// The NN of `sm_NN`, for a build that leaves the choice to the machine.
    pub(super) capability: u32,
    /// Without one there is no use for machine code, which is most of nvcc's work.
    pub(super) has_gpu: bool,
}

impl Target {
    pub(crate) fn new(backends: &[Backend], device: Option<Device>) -> Self {
        Self { capability: device.map_or(80, |device| device.0), has_gpu: backends != [Backend::Sim] }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.capability, if self.has_gpu { "+" } else { "" })
    }
}

impl FromStr for Target {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { capability: text.trim_end_matches('+').parse()?, has_gpu: text.ends_with('+') })
    }
}

pub(super) fn rewrite(words: Vec<OsString>, target: Target) -> Vec<OsString> {
    let wants_code = target.has_gpu || words.iter().filter_map(option).any(|it| MACHINE_CODE_STEPS.contains(&&*it.0));
    // A cubin is for one target alone, and has its PTX inside.
    let adds_ptx = !words.iter().filter_map(option).any(|it| it.0 == "cubin");
    let mut rewritten = Vec::from(ALWAYS.map(OsString::from));
    let (mut words, mut architecture, mut names_code) = (words.into_iter(), None, false);
    while let Some(word) = words.next() {
        let (name, attached) = option(&word).unwrap_or_default();
        // What is optimised as it is linked has no PTX.
        let unoptimised = |value: String| if target.has_gpu { value } else { value.replace("lto_", "sm_") };
        let mut value =
            || unoptimised(attached.clone().or_else(|| words.next()?.into_string().ok()).unwrap_or_default());
        match name.as_str() {
            "cudart" => drop(value()),
            "g" | "debug" => {}
            "dlto" | "dlink-time-opt" | "lto" if !target.has_gpu => rewritten.push("-rdc=true".into()),
            // The next word is another program's.
            _ if attached.is_none() && (name.starts_with('X') || name.ends_with("-options")) => {
                rewritten.extend([word].into_iter().chain(words.next()));
            }
            "gencode" | "generate-code" => {
                let value = value();
                let ptx = value.split(',').find_map(|part| part.strip_prefix("arch="));
                rewritten.extend(ptx.filter(|_| adds_ptx).map(|ptx| format!("-gencode=arch={ptx},code={ptx}").into()));
                rewritten.extend((wants_code || ptx.is_none()).then(|| format!("-gencode={value}").into()));
            }
            "code" | "gpu-code" => {
                let value = value();
                names_code |= wants_code && adds_ptx;
                rewritten.extend(wants_code.then(|| format!("-code={value}").into()));
            }
            "arch" | "gpu-architecture" => architecture = Some(value()),
            _ => rewritten.push(word),
        }
    }
    if let Some(mut architecture) = architecture {
        if !target.has_gpu && matches!(&*architecture, "native" | "all" | "all-major") {
            // From Hopper on, a GPU runs the form that has its own instructions.
            architecture = format!("sm_{}{}", target.capability, if target.capability >= 90 { "a" } else { "" });
        }
        // With no `-code`, nvcc would build the plain form too, which lacks those instructions.
        names_code |= !wants_code && architecture.ends_with('a');
        let ptx = architecture.replace("sm_", "compute_");
        rewritten.extend(names_code.then(|| format!("-code={ptx}").into()));
        rewritten.push(match &*architecture {
            // That alone would give no PTX.
            "native" => "-arch=all-major".into(),
            _ => format!("-arch={}", if wants_code { architecture } else { ptx }).into(),
        });
    }
    rewritten
}

/// Whether they ask for `-G`, beside which `-lineinfo` is a warning.
pub(super) fn debugs_device(words: &[OsString]) -> bool {
    words.iter().filter_map(option).any(|(name, _)| matches!(&*name, "G" | "device-debug"))
}

/// The name of an option, and the value that is attached to it.
fn option(word: &OsString) -> Option<(String, Option<String>)> {
    let text = word.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    Some(text.split_once('=').map_or((text.into(), None), |(name, value)| (name.into(), Some(value.into()))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_gives_ptx_and_the_shared_runtime() {
        for (target, given, expected) in [
            ("80", "-gencode arch=compute_86,code=sm_86 a.cu", "-gencode=arch=compute_86,code=compute_86 a.cu"),
            ("80", "--generate-code=arch=compute_90a,code=[sm_90a]", "-gencode=arch=compute_90a,code=compute_90a"),
            ("89", "-arch native --cudart static -g", "-arch=compute_89"),
            ("90", "-arch=native", "-code=compute_90a -arch=compute_90a"),
            ("80", "-arch=compute_75 -code=sm_75", "-arch=compute_75"),
            ("80", "--cubin -arch=sm_86", "--cubin -arch=sm_86"),
            ("80", "--cubin -code=sm_86 -arch=compute_86", "--cubin -code=sm_86 -arch=compute_86"),
            ("80", "--cubin -gencode=arch=compute_86,code=sm_86", "--cubin -gencode=arch=compute_86,code=sm_86"),
            ("86", "--cubin -arch=native", "--cubin -arch=sm_86"),
            ("80", "-dlto -arch=lto_86", "-rdc=true -arch=sm_86"),
            ("80", "-Xcompiler -g -Xptxas -arch", "-Xcompiler -g -Xptxas -arch"),
            ("80+", "-arch=compute_75 -code sm_75", "-code=sm_75 -code=compute_75 -arch=compute_75"),
            (
                "80+",
                "-gencode=arch=compute_80,code=sm_80",
                "-gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_80,code=sm_80",
            ),
        ] {
            let words = super::rewrite(given.split(' ').map(Into::into).collect(), target.parse().unwrap());
            assert_eq!(
                words.join(" ".as_ref()),
                *format!("-g -cudart=shared -Xcompiler=-fno-optimize-sibling-calls {expected}")
            );
        }
    }
}
