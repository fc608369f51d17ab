//! Views of a report: text, JSON, YAML, Markdown, HTML, JUnit and the table of `top`.
//!
//! `problem` groups the findings, `card` words each group once, and every format lays out those
//! words. Text from a cluster reaches a format only once it is printable; the
//! format then escapes its own syntax. Nothing here opens a file or reads a clock.

mod card;
mod diagnosis;
mod document;
mod evidence;
mod format;
mod html;
mod junit;
mod markdown;
mod origin;
mod problem;
mod prose;
mod ranking;
mod reproduce;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod top;
mod view;

pub use diagnosis::{Diagnosis, Health};
pub use format::Format;
pub use origin::{BaselineComparison, Origin, Source};
pub use problem::service_account;
pub use prose::{counted, time};
pub use terminal::Terminal;
pub use top::TopLayout;
pub use view::View;
