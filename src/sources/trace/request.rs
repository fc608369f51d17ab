//! What a request asks of the API server, as far as its method, path and headers tell.

use hyper::Method;
use hyper::header::{ACCEPT, HeaderName, USER_AGENT};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

/// A request for a resource. A part that does not apply is empty.
#[derive(Debug, Default)]
pub struct ApiRequest {
    /// As RBAC spells it.
    pub verb: &'static str,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub field_manager: Option<String>,
    pub user_agent: String,
    pub dry_run: bool,
    /// It asks for a table, or for metadata alone.
    pub wants_summary: bool,
}

impl ApiRequest {
    /// `None` for discovery, health checks and all else that is no resource.
    pub fn parse(head: &Parts) -> Option<Self> {
        let segments: Vec<_> = head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match &segments[..] {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (has_watch_prefix, rest) =
            rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let segment = |index: usize| {
            percent_decode_str(rest.get(index).unwrap_or(&"")).decode_utf8_lossy().into_owned()
        };
        let parameter = |name| {
            let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
            pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
        };
        let header =
            |name: HeaderName| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let watches = has_watch_prefix
            || parameter("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        let verb = match (&head.method, rest.len()) {
            (_, 0) => return None,
            (&Method::GET, _) if watches => "watch",
            (&Method::GET, 1) => "list",
            (&Method::GET, _) => "get",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, 1) => "deletecollection",
            (&Method::DELETE, _) => "delete",
            _ => return None,
        };
        Some(Self {
            verb,
            group: group.into(),
            resource: segment(0),
            subresource: segment(2),
            namespace: namespace.into(),
            name: segment(1),
            field_manager: parameter("fieldManager"),
            user_agent: header(USER_AGENT).into(),
            dry_run: parameter("dryRun").is_some(),
            wants_summary: header(ACCEPT).contains("as="),
        })
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
    }

    /// The program that sends it: `manager` for `manager/v0.0.0 (linux/amd64) kubernetes/$Format`.
    pub fn client(&self) -> &str {
        let product = self.user_agent.split(['/', ' ']).next().filter(|product| !product.is_empty());
        product.map_or("unknown", |product| &product[..product.floor_char_boundary(128)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_paths_as_the_api_server_does() {
        for (method, path, expected) in [
            (
                "PUT",
                "/apis/apps/v1/namespaces/a/deployments/b/scale?x=1",
                "update apps deployments scale a b",
            ),
            ("PUT", "/api/v1/namespaces/a/status", "update  namespaces status  a"),
            ("DELETE", "/api/v1/namespaces/a", "delete  namespaces   a"),
            ("DELETE", "/api/v1/namespaces/a/pods/", "deletecollection  pods  a "),
            ("PATCH", "/apis/rbac/v1/clusterroles/system%3Aa+b", "patch rbac clusterroles   system:a+b"),
            ("GET", "/api/v1/pods?watch=True", "watch  pods   "),
            ("GET", "/api/v1/watch/namespaces/a/pods", "watch  pods  a "),
            ("GET", "/api/v1/namespaces?watch=false", "list  namespaces   "),
            ("GET", "/apis/apps/v1", ""),
            ("GET", "/openapi/v3/apis/apps/v1", ""),
        ] {
            let head = hyper::Request::builder().method(method).uri(path).body(()).unwrap().into_parts().0;
            let parts = |it: ApiRequest| {
                [it.verb, &it.group, &it.resource, &it.subresource, &it.namespace, &it.name].join(" ")
            };
            assert_eq!(ApiRequest::parse(&head).map(parts).unwrap_or_default(), expected, "{path}");
        }
    }
}
