//! Reads Prometheus metrics as a scraper would.

use std::net::SocketAddr;

use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;

/// A plain HTTP GET. Gives the status and the body, or `None` if nothing answers.
pub async fn http_get(addr: SocketAddr, path: &str) -> Option<(u16, String)> {
    let stream = tokio::net::TcpStream::connect(addr).await.ok()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.ok()?;
    tokio::spawn(connection);
    let request =
        hyper::Request::get(path).header("host", addr.to_string()).body(Empty::<bytes::Bytes>::new());
    let (head, body) = sender.send_request(request.unwrap()).await.ok()?.into_parts();
    let body = body.collect().await.ok()?.to_bytes();
    Some((head.status.as_u16(), String::from_utf8_lossy(&body).into_owned()))
}

/// One scrape.
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of this name that have all these labels.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let wanted: Vec<_> = labels.iter().map(|(label, value)| format!("{label}=\"{value}\"")).collect();
        let series = self.0.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        series
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .filter(|(labels, _)| {
                wanted.iter().all(|pair| labels.split(['{', ',', '}']).any(|label| label == pair))
            })
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// `churnguard_requests_total` for one controller, summed over the labels that are not given.
    #[allow(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "counters are small whole numbers"
    )]
    pub fn requests(&self, controller: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum("churnguard_requests_total", &[&[("controller", controller)], labels].concat()) as u64
    }

    pub fn verdicts(&self, controller: &str, verdict: &str) -> u64 {
        self.requests(controller, &[("verdict", verdict)])
    }

    pub fn actions(&self, controller: &str, action: &str) -> u64 {
        self.requests(controller, &[("action", action)])
    }
}
