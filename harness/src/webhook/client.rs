//! A blocking HTTP/1.1 client over TLS, plain enough to stall or lie half way through a request.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;

use crate::PATIENCE;

/// Where a webhook listens, and the certificate to expect there.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub tls: Arc<ClientConfig>,
}

impl Endpoint {
    pub fn new(address: SocketAddr, trusted_pem: &[u8]) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trusted_pem).flatten());
        #[expect(deprecated, reason = "ring is the only provider in this build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self { address, tls: Arc::new(tls) }
    }

    pub fn try_connect(&self) -> io::Result<Client> {
        let mut socket = TcpStream::connect(self.address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut tls = ClientConnection::new(self.tls.clone(), self.address.ip().into()).unwrap();
        tls.complete_io(&mut socket)?;
        Ok(Client(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn connect(&self) -> Client {
        self.try_connect().unwrap()
    }
}

/// One keep-alive connection.
pub struct Client(BufReader<StreamOwned<ClientConnection, TcpStream>>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Answer {
    /// The `response` of an AdmissionReview.
    #[track_caller]
    pub fn response(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str::<Value>(&self.body).unwrap()["response"].take()
    }
}

impl Client {
    pub fn head(path: &str, length: usize) -> String {
        format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: kube-apiserver-admission\r\n\
             Content-Length: {length}\r\nAccept: application/json, */*\r\n\
             Content-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n"
        )
    }

    pub fn try_post(&mut self, path: &str, body: impl AsRef<[u8]>) -> io::Result<Answer> {
        let body = body.as_ref();
        // As Go's transport does, the first 4 KiB leave in one piece and the rest follows.
        let head = Self::head(path, body.len());
        let (first, rest) = body.split_at(body.len().min(4096 - head.len()));
        self.send([head.as_bytes(), first].concat())?;
        self.send(rest)?;
        self.answer()
    }

    pub fn post(&mut self, path: &str, body: impl AsRef<[u8]>) -> Answer {
        self.try_post(path, body).unwrap()
    }

    pub fn validate(&mut self, body: impl AsRef<[u8]>) -> Answer {
        self.post("/validate?timeout=1s", body)
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    pub fn answer(&mut self) -> io::Result<Answer> {
        let (mut status, mut length) = (None, 0);
        let mut line = String::new();
        while line != "\r\n" {
            line.clear();
            if self.0.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            status = status.or_else(|| line.split(' ').nth(1)?.parse().ok());
            if let Some(value) = line.strip_prefix("content-length: ") {
                length = value.trim().parse().unwrap();
            }
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        Ok(Answer { status: status.unwrap(), body: String::from_utf8(body).unwrap() })
    }

    /// Waits for the server to hang up. False if it answers, or outwaits the client.
    pub fn is_hung_up_on(&mut self) -> bool {
        self.answer().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
    }
}
