//! The reasons for which a review goes unexamined. None of them quotes the review.

use hyper::StatusCode;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the body is not valid JSON")]
    Syntax,
    #[error("the body ends early")]
    Truncated,
    #[error("the body is not an AdmissionReview: {0} is missing or has the wrong type")]
    Shape(&'static str),
    #[error("the review is larger than 16 MiB")]
    TooLarge,
    #[error("an object is nested too deeply, has no metadata, or has too long a name")]
    Unfit,
    #[error("too many reviews are in flight")]
    Overloaded,
    #[error("the body did not arrive in time")]
    Timeout,
    #[error("churnguard failed; this is a bug")]
    Internal,
}

impl Fault {
    /// Every value of [`Self::cause`].
    pub const CAUSES: [&str; 6] =
        ["malformed", "too_large", "unfit_object", "overloaded", "timeout", "internal_error"];

    /// The `cause` label of `churnguard_unexamined_total`.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Syntax | Self::Truncated | Self::Shape(_) => "malformed",
            Self::TooLarge => "too_large",
            Self::Unfit => "unfit_object",
            Self::Overloaded => "overloaded",
            Self::Timeout => "timeout",
            Self::Internal => "internal_error",
        }
    }

    /// The answer when there is no uid to allow.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Syntax | Self::Truncated | Self::Shape(_) | Self::Unfit => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Self::Timeout => StatusCode::REQUEST_TIMEOUT,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
