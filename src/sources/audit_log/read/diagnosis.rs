//! Says from its first bytes why an input would give no events, and what to do about that.

use memchr::{memchr, memmem};

use crate::sources::audit_log::find::has_trace_of_event;

const UNPACK: &str = "it is an archive; unpack it and scan the folder";
const DECOMPRESS: &str = "it is compressed, and not with gzip; decompress it first";
const CSV: &str = "it is CSV; export the log as JSON";
const YAML: &str = "it is YAML; export the log as JSON, as with gcloud logging read --format=json";
const COLUMNAR: &str = "it is in Parquet or Avro; export the log as JSON";
pub const DAMAGED: &str = "its events are cut off or damaged, or lack members such as verb, user or a time";
/// Text has no zero byte this early.
const BINARY_WITHIN: usize = 512;

/// Formats that hold no text to search: the offset of the magic bytes, those bytes, and what to do.
const CONTAINERS: &[(usize, &[u8], &str)] = &[
    (257, b"ustar\0", UNPACK),
    (257, b"ustar  \0", UNPACK),
    (0, b"PK\x03\x04", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", DECOMPRESS),
    (0, b"\xfd7zXZ", DECOMPRESS),
    (4, b"1AY&SY", DECOMPRESS),
    (0, b"\x04\x22\x4d\x18", DECOMPRESS),
    (0, b"7z\xbc\xaf\x27\x1c", UNPACK),
    (0, b"Rar!\x1a\x07", UNPACK),
    (0, b"PAR1", COLUMNAR),
    (0, b"Obj\x01", COLUMNAR),
    (0, b"\x1f\x8b", "it is compressed three times; decompress it first"),
];

/// Text that gives away another way of writing events, and what to do.
const OTHER_FORMATS: &[(&str, &str)] = &[
    (" AUDIT: id=", "it is in the legacy format; run the API server with --audit-log-format=json"),
    (r#"""auditID"""#, CSV),
    (",AuditId,", CSV),
    (r#","AuditId","#, CSV),
    ("protoPayload.methodName,", CSV),
    ("\nprotoPayload:", YAML),
    (" protoPayload:\n", YAML),
    ("stageTimestamp: ", YAML),
    (
        r#""StageReceivedTime","#,
        "its rows are lists without column names; export them with az monitor log-analytics query -o json",
    ),
    (r#""awslogs""#, "its events are in base64; deliver them through Firehose, or export them with aws logs"),
];

#[derive(Clone, Copy, Debug)]
pub struct InputDiagnosis {
    /// Why there are no events, should that turn out to be so.
    pub why_none: &'static str,
    /// It may hold events in a form that cannot be read.
    pub may_hide_events: bool,
    /// There is no use in reading on.
    pub is_container: bool,
}

impl InputDiagnosis {
    /// `None` while the input is blank.
    pub fn of(start: &[u8]) -> Option<Self> {
        let start_has = |clue: &str| memmem::find(start, clue.as_bytes()).is_some();
        let container = CONTAINERS
            .iter()
            .find(|(at, magic, _)| start.get(*at..).is_some_and(|rest| rest.starts_with(magic)))
            .map(|(.., why)| *why);
        let other_format = || OTHER_FORMATS.iter().find(|(clue, _)| start_has(clue)).map(|(_, why)| *why);
        let damaged = || has_trace_of_event(start).then_some(DAMAGED);
        let binary = || {
            let zero = memchr(0, &start[..start.len().min(BINARY_WITHIN)]);
            zero.map(|_| "it is binary, in a format that is not known")
        };
        let hidden = container.or_else(other_format).or_else(damaged).or_else(binary);
        let why_none = match (hidden, start.trim_ascii()) {
            (Some(why), _) => why,
            (None, b"") => return None,
            (None, b"[]") => "it is an empty list; check the export's filter and period",
            _ if start_has("\"searchedLogStreams\"") || start_has("\"recordsMatched\"") => {
                "the export matched none; check its period, and that it takes the kube-apiserver-audit streams"
            }
            _ => "expected audit.k8s.io/v1 events, GKE log entries or AKSAudit rows, in JSON",
        };
        Some(Self { why_none, may_hide_events: hidden.is_some(), is_container: container.is_some() })
    }
}
