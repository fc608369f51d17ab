//! The kubeconfig that leads to the proxy. It holds none of the user's own credentials.

use std::io::{self, Write as _};
use std::net::SocketAddr;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::json;
use tempfile::NamedTempFile;

const NAME: &str = "churnguard-trace";

/// Writes a file of mode 0600, which is removed when it is dropped.
pub fn write(proxy: SocketAddr, ca_pem: &[u8], token: &str, namespace: &str) -> io::Result<NamedTempFile> {
    let cluster =
        json!({"server": format!("https://{proxy}"), "certificate-authority-data": STANDARD.encode(ca_pem)});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": NAME,
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": {"token": token}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME, "namespace": namespace}}],
    });
    let mut file = tempfile::Builder::new().prefix("churnguard-trace-").suffix(".kubeconfig").tempfile()?;
    file.write_all(format!("{kubeconfig:#}\n").as_bytes())?;
    Ok(file)
}
