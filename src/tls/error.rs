//! What can be wrong with a certificate.

use std::{io, path::PathBuf};

/// Why a certificate cannot be served. No variant quotes the key.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("the certificate is not an X.509 certificate in PEM form")]
    Certificate,
    #[error("the key is not an unencrypted RSA, ECDSA or Ed25519 private key in PEM form")]
    Key,
    #[error("the key does not belong to the certificate")]
    Mismatch,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot make a certificate: {0}")]
    Generate(#[from] rcgen::Error),
}
