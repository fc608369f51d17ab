//! `decide(write, now) -> decision`: the memory of past writes, the findings, and what is done about them.
//!
//! Nothing here does I/O or reads a clock. Admission and every replay use the same [`Engine`].
//!
//! A `write` becomes a `context`, which adds its mode and keys. The `pipeline` compares its objects, shows it to the
//! detectors in `detect`, and asks `enforce` whether to act. Repeats add up in `findings`. Everything that these
//! remember is in `state`, within one `memory` budget.

mod context;
mod decision;
mod detect;
mod enforce;
mod findings;
mod interface;
mod memory;
mod namespaces;
mod observed;
mod options;
mod pipeline;
mod seen;
mod state;
mod write;
mod writers;

pub use crate::compare::RECREATED_KEY;
pub use decision::{DanglingUpdate, Decision, Gauges, Notice, Outcome, Patch};
pub use interface::Engine;
pub use observed::{Request, RequestResult};
pub use options::EngineOptions;
pub use write::{
    FindSuspects, Namespace, Now, ObjectRef, Operation, Reference, RequestDetails, Target, ValidatorRule,
    Write, Writer, digest, incarnation_key,
};
