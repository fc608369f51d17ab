//! Words for people: printable text, numbers and times, with names told apart from the rest.

use std::fmt;

use jiff::Timestamp;

use crate::report::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextStyle {
    Plain,
    /// A name, a path or a value.
    Name,
    /// Something to type, which plain text shows in backticks.
    Quoted,
}

/// One line of printable text.
#[derive(Clone, Debug, Default)]
pub struct Prose(Vec<(TextStyle, String)>);

impl Prose {
    /// Reads a sentence that has `backticks` around what is to be typed.
    pub fn sentence(mut text: &str) -> Self {
        let mut prose = Self::default();
        while let Some((before, rest)) = text.split_once('`')
            && let Some((quoted, after)) = rest.split_once('`')
        {
            prose = prose.plain(before).with(TextStyle::Quoted, quoted);
            text = after;
        }
        prose.plain(text)
    }

    pub fn plain(self, text: &str) -> Self {
        self.with(TextStyle::Plain, text)
    }

    pub fn name(self, text: &str) -> Self {
        self.with(TextStyle::Name, text)
    }

    /// Adds some names, and says how many of `total` they leave out.
    pub fn names(mut self, names: impl IntoIterator<Item = impl AsRef<str>>, total: u64) -> Self {
        let mut shown = 0;
        for name in names {
            self = self.plain(if shown == 0 { "" } else { ", " }).name(name.as_ref());
            shown += 1;
        }
        match total.saturating_sub(shown) {
            0 => self,
            more if shown == 0 => self.plain(&number(more)),
            more => self.plain(&format!(" and {} more", number(more))),
        }
    }

    fn with(mut self, style: TextStyle, text: &str) -> Self {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            // In Markdown, two code spans side by side would run their backticks together.
            Some((last, joined)) if *last == style => joined.push_str(&printable(text)),
            _ => self.0.push((style, printable(text).into_owned())),
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = (TextStyle, &str)> {
        self.0.iter().map(|(style, text)| (*style, text.as_str()))
    }
}

impl fmt::Display for Prose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spans().try_for_each(|(style, text)| match style {
            TextStyle::Quoted => write!(f, "`{text}`"),
            TextStyle::Plain | TextStyle::Name => f.write_str(text),
        })
    }
}

/// `12,345`
pub fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// `1 object`, `2 objects`
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// A rate or a span of time, with no more digits than tell something.
pub fn measure(value: f64) -> String {
    match value {
        10.0.. => format!("{value:.0}").parse().map_or_else(|_| format!("{value:.1e}"), number),
        0.1.. => format!("{value:.1}"),
        _ => format!("{value:.3}"),
    }
}

pub fn time(at: Timestamp) -> String {
    at.strftime("%F %T UTC").to_string()
}

pub fn period(first: Timestamp, last: Timestamp) -> String {
    let (first, last) = (time(first), time(last));
    match (first.split_once(' '), last.split_once(' ')) {
        _ if first == last => first,
        (Some((day, _)), Some((same_day, until))) if day == same_day => {
            format!("{} to {until}", first.trim_end_matches(" UTC"))
        }
        _ => format!("{first} to {last}"),
    }
}
