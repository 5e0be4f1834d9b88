//! The wheels that `setup` installs: NVRTC or nvcc with the three that hold the CUDA headers, and compute-sanitizer.
//!
//! `gpucheck-toolkit` names the folder for each set, so a change of version here needs a new name there.

pub(crate) struct Wheel {
    pub(crate) project: &'static str,
    pub(crate) version: &'static str,
    pub(crate) file: String,
    pub(crate) bytes: u64,
    pub(crate) sha256: String,
}

const PROJECTS: [(&str, &str); 4] = [
    ("nvidia-cuda-nvrtc", "13.0.88"),
    ("nvidia-cuda-runtime", "13.0.96"),
    ("nvidia-cuda-crt", "13.0.88"),
    ("nvidia-cuda-cccl", "13.0.85"),
];

const OLDEST_TAG: &str = "manylinux1_x86_64.manylinux_2_5_x86_64";
const OLDER_TAG: &str = "manylinux2010_x86_64.manylinux_2_12_x86_64";
const X86_64_TAG: &str = "manylinux2014_x86_64.manylinux_2_17_x86_64";
const AARCH64_TAG: &str = "manylinux2014_aarch64.manylinux_2_17_aarch64";

/// The platform tag, size and hash of each project's wheel.
type Builds = [(&'static str, u64, &'static str); PROJECTS.len()];

const X86_64: Builds = {
    const TAG: &str = X86_64_TAG;
    [
        (OLDER_TAG, 90_215_200, "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575"),
        (TAG, 2_243_632, "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548"),
        (TAG, 134_086, "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4"),
        (TAG, 3_120_526, "e0da7ad981f3a8aff08241b5bfc1af868742a63e2762f53a5171c492ef242649"),
    ]
};

const AARCH64: Builds = {
    const TAG: &str = AARCH64_TAG;
    [
        (TAG, 43_015_449, "d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b"),
        (TAG, 2_261_060, "ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55"),
        (TAG, 134_086, "ee2ea2a97073e02ee62bb27841f437332be2c248e3eac013df07997ada39c003"),
        (TAG, 3_120_528, "6f0203e29fed809ee2b7fe9b1344df66ecab990c37d6a2e0e189b26d6c97ed7c"),
    ]
};

/// None where NVIDIA publishes no NVRTC.
pub(crate) fn pinned(architecture: &str) -> Option<Vec<Wheel>> {
    let builds = match architecture {
        "x86_64" => X86_64,
        "aarch64" => AARCH64,
        _ => return None,
    };
    Some(PROJECTS.into_iter().zip(builds).map(|(project, build)| wheel(project, build)).collect())
}

pub(crate) fn nvcc(architecture: &str) -> Option<Vec<Wheel>> {
    let [driver, compiler, nvtx] = match architecture {
        "x86_64" => [
            (X86_64_TAG, 37_384_532, "56fe502eb77625a12f25172caa3cdddb4e4c8ba2c8c17dba44b164761b380f03"),
            (OLDER_TAG, 61_601_415, "c5f41ffeb6466944a026dfa5317d7d85355c119bbec279205d22f1869d1054e0"),
            (OLDEST_TAG, 148_047, "4936d1d6780fbe68db454f5e72a42ff64d1fd6397df9f363ae786930fd5c1cd4"),
        ],
        "aarch64" => [
            (AARCH64_TAG, 32_455_430, "c7ff28f86a24effdc6c034fa15230c549a273e4771b10a7fec14996f8cf3307f"),
            (AARCH64_TAG, 59_234_185, "c4376a291d72d22a315d9d2f69bdae8f8cd83a627f75bad395cee49a0fe65dc1"),
            (AARCH64_TAG, 148_878, "cb7780edb6b14107373c835bf8b72e7a178bac7367e23da7acb108f973f157a6"),
        ],
        _ => return None,
    };
    let own = [wheel(("nvidia-cuda-nvcc", "13.0.88"), driver), wheel(("nvidia-nvvm", "13.0.88"), compiler)];
    Some(
        own.into_iter()
            .chain(pinned(architecture)?.into_iter().skip(1))
            .chain([wheel(("nvidia-nvtx", "13.0.85"), nvtx)])
            .collect(),
    )
}

/// The wheels before 13.4 lack `TreeLauncherSubreaper`, without which the tool starts no program.
pub(crate) fn sanitizer(architecture: &str) -> Option<Vec<Wheel>> {
    let build = match architecture {
        "x86_64" => {
            ("manylinux_2_25_x86_64", 17_765_533, "d36bc50b67a34db08df41aef36e0748e5c71fee978cd2675fda5981415a15103")
        }
        "aarch64" => {
            ("manylinux_2_25_aarch64", 15_314_217, "e3f561a2042435004a66ec84d3d342c5acde2a1c36cf07723a86c3e84e1a48d0")
        }
        _ => return None,
    };
    Some(vec![wheel(("nvidia-cuda-sanitizer-api", "13.4.92"), build)])
}

fn wheel((project, version): (&'static str, &'static str), (tag, bytes, sha256): (&str, u64, &str)) -> Wheel {
    let file = format!("{}-{version}-py3-none-{tag}.whl", project.replace('-', "_"));
    Wheel { project, version, file, bytes, sha256: sha256.to_owned() }
}
