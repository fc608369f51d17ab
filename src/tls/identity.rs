//! A certificate chain and its key, checked against each other.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use rustls::{
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::error::TlsError;

/// What the server presents in a handshake.
pub struct Identity {
    pub(super) certified: Arc<CertifiedKey>,
    chain_pem: Vec<u8>,
    not_after: Timestamp,
}

impl Identity {
    /// Reads a chain, leaf first, and the leaf's key.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, TlsError> {
        let certificates = certificates(chain)?;
        let leaf = certificates.first().ok_or(TlsError::Certificate)?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).map_err(|_| TlsError::Certificate)?;
        // A certificate that never expires names the last second of 9999, just out of range.
        let not_after =
            Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);

        let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(|_| TlsError::Key)?;
        let key = ring::sign::any_supported_type(&key).map_err(|_| TlsError::Key)?;
        let chain_pem = encode_pem(&certificates);
        let certified = CertifiedKey::new(certificates, key);
        certified.keys_match().map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => TlsError::Mismatch,
            _ => TlsError::Certificate,
        })?;
        Ok(Self { certified: Arc::new(certified), chain_pem, not_after })
    }

    /// The certificates alone, so that a key kept in the same file never reaches a `caBundle`.
    pub fn chain_pem(&self) -> &[u8] {
        &self.chain_pem
    }

    /// When the leaf expires.
    pub fn not_after(&self) -> Timestamp {
        self.not_after
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("not_after", &self.not_after).finish_non_exhaustive()
    }
}

/// The certificates in `pem` and nothing else, as a clean file fit for a `caBundle`.
pub fn certificates_only(pem: &[u8]) -> Result<Vec<u8>, TlsError> {
    Ok(encode_pem(&certificates(pem)?))
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    match CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(TlsError::Certificate),
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn encode_pem(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    let blocks: Vec<_> = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.as_ref())).collect();
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_many_config(&blocks, config).into_bytes()
}
