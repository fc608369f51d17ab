//! Views of a report: text, JSON, Markdown, HTML, JUnit and the table of `top`.
//!
//! `problem` groups the findings, `card` words each group once, and every format lays out those
//! words. Text from a cluster reaches a format only once it is printable; the
//! format then escapes its own syntax. Nothing here opens a file or reads a clock.

mod card;
mod diagnosis;
mod format;
mod html;
mod json;
mod junit;
mod markdown;
mod problem;
mod prose;
mod ranking;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod top;
mod view;

pub use diagnosis::{Diagnosis, Health};
pub use format::Format;
pub use problem::service_account;
pub use prose::counted;
pub use terminal::Terminal;
pub use view::{Origin, View};
