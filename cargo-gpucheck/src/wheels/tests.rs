//! Installs a made-up wheel from an index that each test serves on this machine.

use std::io::{BufRead, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use zip::write::SimpleFileOptions;

use super::*;

const FILE: &str = "demo-1.0-py3-none-any.whl";
const LIBRARY: &str = "nvidia/lib/libdemo.so";

struct Fixture {
    home: tempfile::TempDir,
    wheel: Wheel,
    host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    fn is_installed(&self) -> bool {
        is_installed(std::slice::from_ref(&self.wheel), &self.folder())
    }

    /// None on a machine without curl, where `setup` can only say so.
    fn new() -> Option<Self> {
        if std::process::Command::new("curl").arg("--version").output().is_err() {
            eprintln!("not run: curl is not installed");
            return None;
        }
        let home = tempfile::Builder::new().prefix("café#").tempdir().unwrap();
        let path = home.path().join(FILE);
        let mut archive = zip::ZipWriter::new(File::create(&path).unwrap());
        for name in [LIBRARY, "nvidia/lib/libdemo.alt.so", "demo-1.0.dist-info/RECORD"] {
            archive.start_file(name, SimpleFileOptions::default()).unwrap();
            archive.write_all(b"code").unwrap();
        }
        archive.finish().unwrap();
        let bytes = fs::read(&path).unwrap();
        let (size, sha256) = (bytes.len() as u64, sha256(&path).unwrap());
        let wheel = Wheel { project: "demo", version: "1.0", file: FILE.to_owned(), bytes: size, sha256 };

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (host, requests) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<String>>>::default());
        let log = Arc::clone(&requests);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n");
                let (head, body) = respond(request.split(' ').nth(1).unwrap_or_default(), &bytes);
                log.lock().unwrap().push(request);
                let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Some(Self { home, wheel, host, requests })
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("my cache/cuda-1.0")
    }

    /// Nothing of this machine's own settings applies, and the index is always named, so no request leaves it.
    fn install(&self, index: &str, variables: &[(&str, &str)]) -> Result<(), String> {
        let index = format!("http://me:secret@{}/{index}", self.host);
        let fixed = [("PIP_INDEX_URL", &*index), ("PIP_CONFIG_FILE", "/dev/null"), ("UV_CONFIG_FILE", "/dev/null")];
        let current = |name: &str| Some(variables.iter().chain(&fixed).find(|(key, _)| *key == name)?.1.into());
        let installed =
            install(std::slice::from_ref(&self.wheel), &self.folder(), &Settings::read(&current), &mut |_| {});
        installed.map_err(|error| error.to_string())
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn respond(target: &str, wheel: &[u8]) -> (&'static str, Vec<u8>) {
    let page = |folder: &str| format!(r#"<a href="../../{folder}/{FILE}#sha256=0">{FILE}</a>"#).into_bytes();
    // A proxy is asked for the whole address.
    let path = target.strip_prefix("http://").map_or(target, |rest| rest.trim_start_matches(|letter| letter != '/'));
    match path.trim_end_matches(FILE) {
        "/simple/demo/" => ("200 OK", page("files")),
        "/moved/twice/demo/" => ("302 Found\r\nLocation: /simple/demo/", Vec::new()),
        "/altered/demo/" => ("200 OK", page("other")),
        "/files/" => ("200 OK", wheel.to_vec()),
        "/other/" => ("200 OK", wheel.iter().rev().copied().collect()),
        _ => ("404 Not Found", Vec::new()),
    }
}

#[test]
fn several_runs_at_once_download_once() {
    let Some(fixture) = Fixture::new() else { return };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| fixture.install("simple", &[]).unwrap()))));
    assert_eq!(fs::read(fixture.folder().join(LIBRARY)).unwrap(), b"code");
    assert_eq!(fs::read_dir(fixture.folder().join("nvidia/lib")).unwrap().count(), 1);
    let requests = fixture.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests.iter().all(|request| request.contains("Basic bWU6c2VjcmV0")), "{requests:?}");
}

#[test]
fn a_damaged_or_interrupted_install_is_repaired() {
    let Some(fixture) = Fixture::new() else { return };
    fixture.install("moved/twice", &[]).unwrap();
    fs::write(fixture.folder().join(LIBRARY), "co").unwrap();
    fs::create_dir_all(fixture.folder().with_added_extension("partial").join("unpacked/left")).unwrap();
    assert!(!fixture.is_installed());
    fixture.install("simple/", &[]).unwrap();
    assert!(fixture.is_installed() && !fixture.folder().join("left").exists());
    assert!(!is_installed(
        &[Wheel { project: "added", file: String::new(), sha256: String::new(), ..fixture.wheel }],
        &fixture.folder()
    ));
}

#[test]
fn other_bytes_install_nothing_and_each_failure_is_named() {
    let Some(fixture) = Fixture::new() else { return };
    let extra = format!("http://{}/absent", fixture.host);
    let error = fixture.install("altered", &[("PIP_EXTRA_INDEX_URL", &extra)]).unwrap_err();
    assert!(
        error.contains("/altered: its SHA-256 is") && error.contains("404") && !error.contains("secret"),
        "{error}"
    );
    assert!(!fixture.folder().exists() && !fixture.folder().with_added_extension("partial").exists());
}

#[test]
fn a_folder_of_wheels_needs_no_index() {
    let Some(fixture) = Fixture::new() else { return };
    fixture.install("absent", &[("PIP_FIND_LINKS", fixture.home.path().to_str().unwrap())]).unwrap();
    assert!(fixture.is_installed() && fixture.requests().is_empty());
}

#[test]
fn requests_go_through_the_proxy() {
    for variable in ["HTTP_PROXY", "PIP_PROXY"] {
        let Some(fixture) = Fixture::new() else { return };
        fixture.install("simple", &[(variable, &format!("http://{}", fixture.host))]).unwrap();
        assert!(fixture.requests()[1].starts_with("GET http://127.0.0.1"), "{:?}", fixture.requests());
    }
}
