//! Words for people: printable text, numbers and times, with names told apart from the rest.

use std::fmt;

use jiff::Timestamp;

use crate::report::printable;

/// How many names of a long list are shown.
pub const NAMES_SHOWN: usize = 3;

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

    pub fn then(self, more: &Self) -> Self {
        more.spans().fold(self, |prose, (style, text)| prose.with(style, text))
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
    span(first, last, "%T")
}

/// As [`period`], to the minute.
pub fn minutes(first: Timestamp, last: Timestamp) -> String {
    span(first, last, "%R")
}

fn span(first: Timestamp, last: Timestamp, clock: &str) -> String {
    let parts = |at: Timestamp| (at.strftime("%F").to_string(), at.strftime(clock).to_string());
    match (parts(first), parts(last)) {
        (first, last) if first == last => format!("{} {} UTC", first.0, first.1),
        ((day, from), (same_day, until)) if day == same_day => format!("{day} {from} to {until} UTC"),
        ((day, from), (last_day, until)) => format!("{day} {from} UTC to {last_day} {until} UTC"),
    }
}

/// How long ago, in one of kubectl's units: `45s`, `4m`, `3h`, `2d`.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `42 ms`, `9.4 s`, `12 min`
pub fn duration(seconds: f64) -> String {
    match seconds {
        120.0.. => format!("{} min", measure(seconds / 60.0)),
        1.0.. => format!("{} s", measure(seconds)),
        _ => format!("{:.0} ms", (seconds * 1000.0).ceil()),
    }
}

/// `850 B`, `3.4 MB`
pub fn bytes(count: f64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let unit = units.iter().find(|(size, _)| count >= *size);
    unit.map_or_else(|| format!("{count:.0} B"), |(size, unit)| format!("{} {unit}", measure(count / size)))
}

/// A share from 0 to 1. Rounding never makes it read as none or all.
pub fn percent(share: f64) -> String {
    match share {
        ..=0.0 | 1.0.. => format!("{:.0}%", share * 100.0),
        ..0.01 => "<1%".to_owned(),
        _ => format!("{:.0}%", (share * 100.0).min(99.0)),
    }
}
