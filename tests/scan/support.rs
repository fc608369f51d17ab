//! The recorded logs, ways to alter them, and running the command.

use std::fs;
use std::io::{self, Write as _};
use std::process::{Command, Stdio};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;
use tempfile::TempDir;

/// What the two logs show together, as [`Ran::findings`] puts it.
pub const FINDINGS: [&str; 7] = [
    "cosmetic x6 operator cart",
    "failing x21 operator ignition-server",
    "failing x22 rival missing",
    "fight x6 operator token",
    "no_op x7 operator unchanged",
    "recreate x3 operator looping",
    "recreate x4 operator ignition-server",
];

/// In every value of the Secret `token`: as it is, and as base64 begins it.
pub const SECRETS: [&str; 2] = ["PLANTEDSECRET", "UExBTlRFRFNFQ1JFV"];

pub fn main_log() -> String {
    unzip(include_bytes!("logs/kube-apiserver.log.gz"))
}

pub fn aggregated_log() -> String {
    unzip(include_bytes!("logs/aggregated-apiserver.log.gz"))
}

/// One server's log after the other's.
pub fn both_logs() -> String {
    main_log() + &aggregated_log()
}

fn unzip(bytes: &[u8]) -> String {
    io::read_to_string(GzDecoder::new(bytes)).unwrap()
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn joined(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let ended = lines.into_iter().map(|line| [line.as_ref(), "\n"].concat());
    ended.collect()
}

pub fn events(log: &str) -> impl Iterator<Item = Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// The log with `edit` applied to each event.
pub fn edited(log: &str, mut edit: impl FnMut(&mut Value)) -> String {
    joined(events(log).map(|mut event| {
        edit(&mut event);
        event.to_string()
    }))
}

/// The last stage of each write to the object of this name.
pub fn writes_to(name: &str) -> Vec<Value> {
    let wanted = |event: &Value| event["objectRef"]["name"] == name && event["responseObject"].is_object();
    events(&main_log()).filter(wanted).collect()
}

pub fn log_of<'a>(events: impl IntoIterator<Item = &'a Value>) -> String {
    joined(events.into_iter().map(Value::to_string))
}

pub fn shift(event: &mut Value, by: &str) {
    for key in ["requestReceivedTimestamp", "stageTimestamp"] {
        let time: jiff::Timestamp = event[key].as_str().unwrap().parse().unwrap();
        event[key] = (time + by.parse::<jiff::SignedDuration>().unwrap()).to_string().into();
    }
}

/// A scratch folder in which the command runs.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Runs a shell command in which `scan` stands for `churnguard scan`.
    pub fn sh(&self, command: &str) -> Ran {
        let output = Command::new("sh")
            .args(["-c", &format!(r#"scan() {{ "$0" scan "$@"; }}; {command}"#)])
            .arg(env!("CARGO_BIN_EXE_churnguard"))
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Scans `log` as the file `audit.log`.
pub fn scan_with(log: impl AsRef<[u8]>, flags: &str) -> Ran {
    let folder = Folder::new().with("audit.log", log);
    folder.sh(&format!("scan audit.log {flags}"))
}

pub fn scan(log: impl AsRef<[u8]>) -> Ran {
    scan_with(log, "-o json")
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!((self.code, &*self.stderr), (0, ""));
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Kind, count, controller and objects of each finding, sorted.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let line = |finding: &Value| {
            let text = |key: &str| finding[key].as_str().unwrap();
            let objects: Vec<String> = serde_json::from_value(finding["objects"].clone()).unwrap();
            format!(
                "{} x{} {} {}{}",
                text("kind"),
                finding["count"],
                text("controller").rsplit(':').next().unwrap(),
                objects.join(","),
                if finding["unproven"] == true { " unproven" } else { "" },
            )
        };
        let report = self.json();
        let mut lines: Vec<_> = report["findings"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn notes(&self) -> String {
        joined(serde_json::from_value::<Vec<String>>(self.json()["notes"].take()).unwrap())
    }

    #[track_caller]
    pub fn has_note(&self, part: &str) {
        let notes = self.notes();
        assert!(notes.contains(part), "no {part:?} in:\n{notes}");
    }

    /// Checks that it could not tell, printed no report, and said `why`.
    #[track_caller]
    pub fn failed(&self, why: &str) {
        assert_eq!((self.code, &*self.stdout), (2, ""), "{}", self.stderr);
        assert!(self.stderr.contains(why), "no {why:?} in: {}", self.stderr);
    }
}
