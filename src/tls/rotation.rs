//! Self-managed certificates, and when to replace them. It does no I/O and reads no clock.
//!
//! There are always two generations, each a CA and the one certificate that it signed. The API
//! server is told to trust both, and only `current` is served. A rotation promotes `next`, which has
//! by then been trusted for a whole period, so no call meets a certificate that it cannot verify.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::ring,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::{error::TlsError, identity::Identity};

const DAY: Duration = Duration::from_hours(24);
const LIFETIME: Duration = DAY.saturating_mul(365);
/// A generation waits one period and serves another, which leaves half its life to spare.
pub const LONGEST_PERIOD: Duration = DAY.saturating_mul(90);
/// The API server needs a moment to load a new bundle before its `next` may be served.
pub const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// A generation with less life left than this is not kept: it might not last its period.
const NEEDED: Duration = DAY.saturating_mul(120);

const ROTATED_AT: &str = "rotated-at";
const CURRENT: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
const NEXT: [&str; 3] = ["next-ca.crt", "next-tls.crt", "next-tls.key"];

/// Named pieces of text, as a Secret holds them.
pub type Entries = BTreeMap<String, Vec<u8>>;

/// The name that the API server calls the guard by, and how often its certificate is replaced.
#[derive(Debug, Clone)]
pub struct Schedule {
    pub host: String,
    pub period: Duration,
}

/// The two generations.
pub struct Keyring {
    current: Generation,
    next: Generation,
    rotated_at: Timestamp,
}

impl Schedule {
    /// The keyring to use at `now`: the stored one, rotated if it is due, with whatever is missing,
    /// damaged, near its end or for another name replaced.
    pub fn renew(&self, stored: &Entries, now: Timestamp) -> Result<Keyring, TlsError> {
        let read = |keys| Generation::read(stored, keys).filter(|it| it.lasts(&self.host, now));
        let issue = || Generation::issue(&self.host, now);
        let rotated_at = (stored.get(ROTATED_AT))
            .and_then(|text| str::from_utf8(text).ok()?.parse::<Timestamp>().ok())
            .filter(|&at| !self.wait(at, now).is_zero());
        let (current, next, rotated_at) = match (read(CURRENT), read(NEXT), rotated_at) {
            (Some(current), Some(next), Some(at)) => (current, next, at),
            (_, Some(kept), _) | (Some(kept), None, _) => (kept, issue()?, now),
            (None, None, _) => (issue()?, issue()?, now),
        };
        Ok(Keyring { current, next, rotated_at })
    }

    /// How long until `keyring` is due.
    pub fn due_in(&self, keyring: &Keyring, now: Timestamp) -> Duration {
        self.wait(keyring.rotated_at, now)
    }

    fn wait(&self, rotated_at: Timestamp, now: Timestamp) -> Duration {
        let age = Duration::try_from(now.duration_since(rotated_at)).unwrap_or_default();
        self.period.saturating_sub(age)
    }
}

impl Keyring {
    /// What to serve.
    pub fn identity(&self) -> Result<Identity, TlsError> {
        self.current.identity()
    }

    /// What the API server is to trust.
    pub fn bundle(&self) -> Vec<u8> {
        [&self.current.ca[..], &self.next.ca].concat()
    }

    /// What to store.
    pub fn entries(&self) -> Entries {
        [(CURRENT, &self.current), (NEXT, &self.next)]
            .into_iter()
            .flat_map(|(keys, it)| keys.into_iter().zip([&it.ca, &it.certificate, &it.key]))
            .map(|(key, text)| (key.to_owned(), text.clone()))
            .chain([(ROTATED_AT.to_owned(), self.rotated_at.to_string().into())])
            .collect()
    }
}

/// PEM texts. The CA's key signs once and is never stored, so nobody can steal it.
struct Generation {
    ca: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Generation {
    fn read(stored: &Entries, keys: [&str; 3]) -> Option<Self> {
        let [ca, certificate, key] = keys.map(|key| stored.get(key).cloned());
        Some(Self { ca: ca?, certificate: certificate?, key: key? })
    }

    fn issue(host: &str, now: Timestamp) -> Result<Self, TlsError> {
        // `not_before` keeps rcgen's default, decades ago, so that no clock is too far behind.
        let not_after = rcgen::date_time_ymd(1970, 1, 1) + since_epoch(now) + LIFETIME;
        let params = |subject: &str, hosts: Vec<String>| {
            CertificateParams::new(hosts).map(|mut params| {
                params.distinguished_name.push(DnType::CommonName, subject);
                params.not_after = not_after;
                params
            })
        };
        let mut ca = params("churnguard CA", Vec::new())?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params("churnguard", vec![host.to_owned()])?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Both CAs of a bundle have one name. This says which of them signed.
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: leaf.signed_by(&key, &ca)?.pem().into(),
            ca: ca.pem().into(),
            key: key.serialize_pem().into(),
        })
    }

    fn identity(&self) -> Result<Identity, TlsError> {
        Identity::from_pem(&self.certificate, &self.key)
    }

    fn lasts(&self, host: &str, now: Timestamp) -> bool {
        let until = since_epoch(now) + NEEDED;
        self.identity().is_ok() && verify(&self.certificate, &self.ca, host, until).is_some()
    }
}

/// Checks a certificate as the API server would at the time `at`.
fn verify(certificate: &[u8], bundle: &[u8], host: &str, at: Duration) -> Option<()> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    #[expect(deprecated, reason = "it is ring's key exchange that is outdated, and none is made here")]
    let provider = Arc::new(ring::default_provider());
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
    let certificate = CertificateDer::from_pem_slice(certificate).ok()?;
    let (host, at) = (ServerName::try_from(host).ok()?, UnixTime::since_unix_epoch(at));
    let outcome = (verifier.build().ok()?).verify_server_cert(&certificate, &[], &host, &[], at);
    outcome.ok().map(drop)
}

fn since_epoch(time: Timestamp) -> Duration {
    time.as_duration().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "churnguard.churnguard-system.svc";

    fn day(n: u32) -> Timestamp {
        "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + DAY * n
    }

    fn renewed(stored: &Entries, on: u32) -> Keyring {
        let (host, period) = (HOST.into(), LONGEST_PERIOD);
        Schedule { host, period }.renew(stored, day(on)).unwrap()
    }

    fn trusts(registered: &Keyring, served: &Keyring, on: u32) -> bool {
        let certificate = &served.current.certificate;
        verify(certificate, &registered.bundle(), HOST, since_epoch(day(on))).is_some()
    }

    #[test]
    fn over_ten_years_each_certificate_is_trusted_before_it_is_served() {
        let mut keyring = renewed(&Entries::new(), 0);
        let mut rotations = 0;
        for today in (30..=3600).step_by(30) {
            let fresh = renewed(&keyring.entries(), today);
            assert!(trusts(&keyring, &fresh, today) && trusts(&fresh, &fresh, today));
            assert!(fresh.identity().unwrap().not_after() > day(today + 180));
            if fresh.entries() != keyring.entries() {
                rotations += 1;
                assert!(!trusts(&fresh, &keyring, today), "the old CA is retired");
            }
            keyring = fresh;
        }
        assert_eq!(rotations, 40);
    }

    #[test]
    fn a_replica_whose_clock_is_behind_changes_nothing() {
        let stored = renewed(&Entries::new(), 1000).entries();
        assert!(renewed(&stored, 0).entries() == stored);
    }

    #[test]
    fn any_one_damaged_entry_is_mended_with_no_gap() {
        let intact = renewed(&Entries::new(), 0);
        for key in intact.entries().keys() {
            let mut stored = intact.entries();
            stored.insert(key.clone(), b"damaged".into());
            let mended = renewed(&stored, 1);
            assert!(trusts(&intact, &mended, 1), "{key}");
            assert!(renewed(&mended.entries(), 2).entries() == mended.entries());
        }
    }

    #[test]
    fn a_keyring_that_is_too_old_or_for_another_namespace_is_replaced() {
        let (host, period) = ("churnguard.elsewhere.svc".into(), LONGEST_PERIOD);
        let foreign = Schedule { host, period }.renew(&Entries::new(), day(400));
        for stored in [renewed(&Entries::new(), 0), foreign.unwrap()] {
            let fresh = renewed(&stored.entries(), 400);
            assert!(trusts(&fresh, &fresh, 700));
        }
    }
}
