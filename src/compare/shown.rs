//! The only way that a value leaves the process.

use super::json::digest::Digester;
use super::json::path::Path;
use super::json::value::Json;
use super::kubernetes::fields::is_time;
use super::kubernetes::kinds::Kind;

const IMAGES: &[&[&str]] =
    &[&["containers", "image"], &["initContainers", "image"], &["ephemeralContainers", "image"]];
/// A number is shown under these names, and under those that end in one in camel case, such as `targetPort`.
const NUMBERS: &[&str] =
    &["Replicas", "Port", "Generation", "Seconds", "Threshold", "DefaultMode", "HistoryLimit"];
/// Defaults of the API server that are words of its own, shown under the name of their field.
const DEFAULTS: &[(&str, &[&str])] = &[
    ("protocol", &["TCP", "UDP", "SCTP"]),
    ("scheme", &["HTTP", "HTTPS"]),
    ("imagePullPolicy", &["Always", "IfNotPresent", "Never"]),
    ("restartPolicy", &["Always", "OnFailure", "Never"]),
    ("dnsPolicy", &["ClusterFirst"]),
    ("schedulerName", &["default-scheduler"]),
    ("terminationMessagePath", &["/dev/termination-log"]),
    ("terminationMessagePolicy", &["File"]),
    ("sessionAffinity", &["None"]),
    ("apiVersion", &["v1"]),
];
const LONGEST_SHOWN: usize = 300;

/// Shows the values of one object.
#[derive(Clone, Copy)]
pub struct ValueDisplay<'a> {
    pub kind: Kind,
    pub digester: &'a Digester,
    /// Stands for the object. Digests are mixed with it, so that nobody can test a guess on an object of their own.
    pub identity: u64,
    /// Shows every value, but still none of a Secret.
    pub show_values: bool,
}

impl ValueDisplay<'_> {
    /// The value itself where it may be shown, and otherwise a short digest.
    pub fn show(&self, path: &Path<'_>, value: Option<&Json<'_>>) -> String {
        let Some(value) = value else {
            return "absent".to_owned();
        };
        self.plain(path, value).unwrap_or_else(|| {
            format!(
                "digest:{:08x}",
                self.digester.keyed((self.identity, self.digester.fast(value.text()))) >> 32
            )
        })
    }

    /// The value itself, if it may be shown.
    pub fn plain(&self, path: &Path<'_>, value: &Json<'_>) -> Option<String> {
        let text = value.raw_str().unwrap_or(value.text());
        let end = text.floor_char_boundary(LONGEST_SHOWN);
        let is_shown = self.show_values || end == text.len() && cannot_be_secret(path, value);
        (is_shown && self.kind != Kind::Secret)
            .then(|| [&text[..end], if end < text.len() { "…" } else { "" }].concat())
    }
}

/// Strings and numbers are judged by their path and never by their look alone, since a PIN looks like a quantity.
fn cannot_be_secret(path: &Path<'_>, value: &Json<'_>) -> bool {
    let key = path.last_key();
    if value.is_blank() || matches!(value.text(), "true" | "false" | "{}") || path.quantity(value).is_some() {
        true
    } else if value.is_string() {
        IMAGES.iter().any(|keys| path.ends_with(keys))
            || DEFAULTS
                .iter()
                .any(|(name, words)| *name == key && value.raw_str().is_some_and(|it| words.contains(&it)))
            || path.is_in_condition() && key.ends_with("Time") && is_time(value)
            || path.is_in_condition()
                && key == "status"
                && matches!(value.raw_str(), Some("True" | "False" | "Unknown"))
    } else {
        value.text().parse::<u32>().is_ok()
            && NUMBERS.iter().any(|name| key.ends_with(name) || key.eq_ignore_ascii_case(name))
    }
}
