//! Churn from public bug reports, and healthy traffic that looks like it, each played against the guard.

mod unguarded;
