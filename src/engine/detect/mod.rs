//! One detector for each kind of finding. `field_churn` finds both `fight` and `hot`.

pub mod cosmetic;
pub mod dangling;
pub mod failing;
pub mod field_churn;
pub mod no_op;
pub mod recreate;
pub mod runaway;
mod versions;
