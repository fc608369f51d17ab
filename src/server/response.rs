//! The HTTP responses that both routers give.

use axum::{body::Body, extract::Request, response::Response};
use hyper::{
    StatusCode, Version,
    header::{CONTENT_TYPE, HeaderValue},
};

use super::body;

pub fn of_type(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// One line of plain text.
pub fn text(status: StatusCode, line: impl std::fmt::Display) -> Response {
    of_type(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub fn not_found(request: Request) -> Response {
    // HTTP/2 can end a stream without reading it, and a caller without the token may open hundreds.
    if request.version() < Version::HTTP_2 {
        body::discard(request.into_body());
    }
    text(StatusCode::NOT_FOUND, "not found")
}
