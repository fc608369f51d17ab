//! `tls.crt` and `tls.key` in a folder, and making a self-signed pair where there is none.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    net::IpAddr,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair};
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

use super::{error::TlsError, identity::Identity};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// Marks the certificates made here, the only ones that are ever replaced.
const SUBJECT: &str = "churnguard self-signed";
const DAY: Duration = Duration::from_hours(24);
/// macOS refuses server certificates that last longer than 825 days.
const LIFETIME: Duration = DAY.saturating_mul(800);
const RENEW_WITHIN: Duration = DAY.saturating_mul(365);

/// The contents of the two files.
#[derive(Clone, PartialEq, Eq)]
pub struct PemFiles {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl PemFiles {
    pub fn read(dir: &Path) -> Result<Self, TlsError> {
        let read = |name| {
            let path = dir.join(name);
            fs::read(&path).map_err(at(&path))
        };
        Ok(Self { certificate: read(CERTIFICATE)?, key: read(KEY)? })
    }

    pub fn identity(&self) -> Result<Identity, TlsError> {
        Identity::from_pem(&self.certificate, &self.key)
    }
}

/// The file that clients have to trust.
pub fn certificate_path(dir: &Path) -> PathBuf {
    dir.join(CERTIFICATE)
}

/// Makes a certificate for localhost and `address` if `dir` has none, or has one of ours that is
/// old or lacks that address. Anyone else's certificate, and any key, is left as it is.
pub fn ensure(dir: &Path, address: IpAddr, now: Timestamp) -> Result<(), TlsError> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(at(dir))?;
    // Test suites start several guards at once, on the same default folder.
    let lock = File::open(dir).map_err(at(dir))?;
    lock.lock().map_err(at(dir))?;

    let mut names = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    if !address.is_unspecified() {
        names.insert(address.to_string());
    }
    let key = read_if_present(&dir.join(KEY))?;
    if let Some(existing) = read_if_present(&certificate_path(dir))? {
        let Some((covered, not_after)) = own_certificate(&existing) else {
            return Ok(());
        };
        if key.is_some() && covered.is_superset(&names) && now + RENEW_WITHIN < not_after {
            return Ok(());
        }
        names.extend(covered);
    }

    let key = if let Some(pem) = key {
        KeyPair::from_pem(&String::from_utf8_lossy(&pem)).map_err(|_| TlsError::Key)?
    } else {
        let key = KeyPair::generate()?;
        write(dir, KEY, &key.serialize_pem(), 0o600)?;
        key
    };
    write(dir, CERTIFICATE, &self_signed(names, &key, now)?, 0o644)
}

fn self_signed(names: BTreeSet<String>, key: &KeyPair, now: Timestamp) -> Result<String, TlsError> {
    let mut params = CertificateParams::new(Vec::from_iter(names))?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, SUBJECT);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    // A day early, for a client whose clock is behind.
    params.not_before = now - DAY;
    params.not_after = now + LIFETIME;
    Ok(params.self_signed(key)?.pem())
}

/// The names and the expiry of a certificate that [`ensure`] made.
fn own_certificate(pem: &[u8]) -> Option<(BTreeSet<String>, Timestamp)> {
    let (_, pem) = parse_x509_pem(pem).ok()?;
    let certificate = pem.parse_x509().ok()?;
    if certificate.issuer().iter_common_name().next()?.as_str() != Ok(SUBJECT) {
        return None;
    }
    let names = &certificate.subject_alternative_name().ok()??.value;
    let names = names.general_names.iter().filter_map(|name| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .ok()
            .map(|address| address.to_string()),
        _ => None,
    });
    let not_after = Timestamp::from_second(certificate.validity().not_after.timestamp()).ok()?;
    Some((names.collect(), not_after))
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, TlsError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(at(path)),
    }
}

/// Writes by renaming, so that no reader sees half a file.
fn write(dir: &Path, name: &str, text: &str, mode: u32) -> Result<(), TlsError> {
    let path = dir.join(name);
    let attempt = || {
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(dir)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path)?;
        Ok(())
    };
    attempt().map_err(at(&path))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> TlsError {
    move |cause| TlsError::File { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    fn ensured(dir: &Path, address: IpAddr, now: Timestamp) -> PemFiles {
        ensure(dir, address, now).unwrap();
        PemFiles::read(dir).unwrap()
    }

    #[test]
    fn a_pair_is_made_once_and_its_key_is_private() {
        let dir = tempfile::tempdir().unwrap();
        let first = ensured(dir.path(), LOOPBACK, Timestamp::now());
        assert!(first == ensured(dir.path(), LOOPBACK, Timestamp::now()));
        assert_eq!(first.identity().unwrap().chain_pem(), first.certificate);
        let key = fs::metadata(dir.path().join(KEY)).unwrap();
        assert_eq!(key.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn our_certificate_gains_a_new_address_and_is_renewed() {
        let dir = tempfile::tempdir().unwrap();
        let now = Timestamp::now();
        ensured(dir.path(), LOOPBACK, now);
        ensured(dir.path(), "192.0.2.7".parse().unwrap(), now);
        let renewed = ensured(dir.path(), LOOPBACK, now + LIFETIME);
        let (names, not_after) = own_certificate(&renewed.certificate).unwrap();
        assert!(names.contains("192.0.2.7") && names.contains("localhost"));
        assert!(not_after > now + LIFETIME + RENEW_WITHIN);
    }

    #[test]
    fn a_certificate_of_the_users_is_never_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let theirs = rcgen::generate_simple_self_signed(["example.org".to_owned()]).unwrap();
        fs::write(certificate_path(dir.path()), theirs.cert.pem()).unwrap();
        ensure(dir.path(), LOOPBACK, Timestamp::now()).unwrap();
        let error = PemFiles::read(dir.path()).err().unwrap();
        assert!(error.to_string().contains("tls.key"), "{error}");
        let kept = fs::read_to_string(certificate_path(dir.path())).unwrap();
        assert_eq!(kept, theirs.cert.pem());
    }

    #[test]
    fn files_as_people_save_them_give_a_clean_bundle_with_no_key_in_it() {
        let dir = tempfile::tempdir().unwrap();
        let pair = ensured(dir.path(), LOOPBACK, Timestamp::now());
        let both = String::from_utf8([&pair.certificate[..], b"\n", &pair.key].concat()).unwrap();
        let saved = format!("\u{feff}{}", both.replace('\n', "\r\n"));
        let identity = Identity::from_pem(saved.as_bytes(), saved.as_bytes()).unwrap();
        assert_eq!(identity.chain_pem(), pair.certificate);
    }

    #[test]
    fn each_fault_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let PemFiles { certificate, key } = ensured(dir.path(), LOOPBACK, Timestamp::now());
        let other = KeyPair::generate().unwrap().serialize_pem();
        let fault = |chain, key| Identity::from_pem(chain, key).unwrap_err();
        assert!(matches!(fault(b"", &key), TlsError::Certificate));
        assert!(matches!(fault(&certificate, b"hello"), TlsError::Key));
        assert!(matches!(fault(&certificate, other.as_bytes()), TlsError::Mismatch));
    }
}
