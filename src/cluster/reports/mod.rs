//! Kubernetes is the database: one ChurnReport for each controller that has findings.

mod definition;
mod listing;
mod publisher;
mod resource;

pub use definition::{CRD_NAME, define, define_and_list};
pub use listing::ReportListing;
pub use publisher::Publisher;
pub use resource::ChurnReport;
