//! The lines that `watch` prints as things happen.

use std::io::{self, Write as _};

use jiff::Timestamp;

use crate::cli::filter::Filter;
use crate::cli::stdio::say;
use crate::cluster::explain;
use crate::engine::Notice;
use crate::render::Format;
use crate::report::printable;
use crate::sources::watch::{ChangedField, FollowedWrite, News, WriteKind};

pub struct LiveOutput<'a> {
    filter: &'a Filter,
    format: Format,
    /// Whether a write's line says which object it is about.
    names_objects: bool,
    has_printed: bool,
    is_read: bool,
}

impl<'a> LiveOutput<'a> {
    pub fn new(filter: &'a Filter, format: Format, names_objects: bool) -> Self {
        Self { filter, format, names_objects, has_printed: false, is_read: true }
    }

    /// False once the reader has gone, as `head` does.
    pub fn is_read(&self) -> bool {
        self.is_read
    }

    pub fn tell(&mut self, news: &News) {
        match news {
            News::Write(write) => self.print(&write_line(write, self.names_objects)),
            News::Finding(notice) if self.filter.matches(&notice.finding) => {
                self.print(&finding_line(notice));
            }
            News::Finding(_) | News::Begun(_) => {}
            News::TakenUp(resource) => say(&format!("now also watching {resource}")),
            News::Gap(watch) => say(&format!("missed some writes to {watch}; watching on from now")),
            News::LostContact(error) => {
                say(&format!("lost the API server, and trying again: {}", explain(error)));
            }
            News::RegainedContact => say("the API server answers again"),
        }
    }

    /// Sets the report apart from the lines above it.
    pub fn end(&mut self) {
        if self.has_printed {
            self.print("");
        }
    }

    fn print(&mut self, line: &str) {
        let line = printable(line);
        // In any other format, standard output is to hold the report alone.
        let printed = match self.format {
            Format::Text => writeln!(io::stdout(), "{line}"),
            _ => writeln!(io::stderr(), "{line}"),
        };
        self.has_printed = true;
        self.is_read &= printed.is_ok();
    }
}

fn time(at: Timestamp) -> String {
    at.strftime("%T%.3fZ").to_string()
}

fn finding_line(notice: &Notice) -> String {
    let finding = &notice.finding;
    let place =
        if finding.namespace.is_empty() { String::new() } else { format!(" in {}", finding.namespace) };
    let (severity, kind) = (finding.severity.as_str(), finding.kind.as_str());
    format!("{}  FINDING {kind} ({severity}){place}: {}", time(Timestamp::now()), notice.message)
}

fn write_line(write: &FollowedWrite, names_object: bool) -> String {
    let object = match &*write.namespace {
        _ if !names_object => String::new(),
        "" => format!("{}  ", write.object),
        namespace => format!("{} in {namespace}  ", write.object),
    };
    let verb = match write.kind {
        WriteKind::Create => "create",
        WriteKind::Update if write.subresource.is_empty() => "update",
        WriteKind::Update => &write.subresource,
        WriteKind::MarkForDeletion => "deleting",
        WriteKind::Delete => "delete",
    };
    let writer = if write.writer.is_empty() { "unknown" } else { &write.writer };
    let verdict = write.verdict.map_or("off", |verdict| verdict.as_str());
    let mut fields: Vec<_> = write.fields.iter().map(field_text).collect();
    if write.has_more_fields {
        fields.push("and perhaps more".to_owned());
    } else if fields.is_empty()
        && write.kind == WriteKind::Update
        && matches!(verdict, "changed" | "cosmetic")
    {
        fields.push("only metadata.managedFields".to_owned());
    }
    let line =
        format!("{}  {object}{writer:<23}  {verb:<8}  {verdict:<8}  {}", time(write.time), fields.join("; "));
    line.trim_end().to_owned()
}

fn field_text(field: &ChangedField) -> String {
    let ChangedField { path, old, new, is_reordered } = field;
    format!("{path}{}: {old} -> {new}", if *is_reordered { " (reordered)" } else { "" })
}
