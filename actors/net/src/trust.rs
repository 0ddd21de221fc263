//! Which certificate authorities to trust, and which certificate to show.

use std::sync::{Arc, LazyLock, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use crate::SetupError;
use crate::server::read_identity;

/// Named, since rustls panics if it has to choose and the application has enabled two.
pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// The system's certificate authorities, any that are added, and a client certificate.
///
/// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's, as they do for OpenSSL.
#[derive(Clone)]
pub struct Trust {
    added: RootCertStore,
    trusts_system: bool,
    identity: Option<Arc<CertifiedKey>>,
}

impl Default for Trust {
    fn default() -> Self {
        Self { added: RootCertStore::empty(), trusts_system: true, identity: None }
    }
}

impl Trust {
    /// Also trusts every certificate in `pem`.
    pub fn add_pem(&mut self, pem: &[u8]) -> Result<(), SetupError> {
        let bad = |error: &dyn std::error::Error| {
            SetupError(format!("the certificate cannot be used: {error}"))
        };
        let before = self.added.len();
        for certificate in CertificateDer::pem_slice_iter(pem) {
            self.added
                .add(certificate.map_err(|error| bad(&error))?)
                .map_err(|error| bad(&error))?;
        }
        if self.added.len() == before {
            return Err(SetupError("there is no PEM certificate in the text given".into()));
        }
        Ok(())
    }

    /// Trusts the certificates in `pem`, and no longer the system's.
    pub fn pin_pem(&mut self, pem: &[u8]) -> Result<(), SetupError> {
        self.trusts_system = false;
        self.add_pem(pem)
    }

    /// Shows servers that ask the certificate chain in `chain`, whose private key is in `key`.
    pub fn set_identity(&mut self, chain: &[u8], key: &[u8]) -> Result<(), SetupError> {
        let bad = |why: &str| SetupError(format!("the client certificate cannot be used: {why}"));
        let (chain, key) = read_identity(chain, key).map_err(bad)?;
        let identity = CertifiedKey::from_der(chain, key, &PROVIDER);
        self.identity = Some(Arc::new(identity.map_err(|error| bad(&error.to_string()))?));
        Ok(())
    }

    /// The settings for a client that speaks `protocol`, as ALPN names it.
    pub fn client_config(&self, protocol: &[u8]) -> Result<ClientConfig, SetupError> {
        let mut roots =
            if self.trusts_system { system_roots() } else { RootCertStore::empty().into() };
        if !self.added.is_empty() {
            Arc::make_mut(&mut roots).extend(self.added.roots.iter().cloned());
        }
        if roots.is_empty() {
            return Err(SetupError(
                "TLS needs certificate authorities and this system has none; \
                 install its ca-certificates package or set SSL_CERT_FILE"
                    .into(),
            ));
        }
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| SetupError(error.to_string()))?
            .with_root_certificates(roots);
        let mut config = match self.identity.clone() {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.to_vec()];
        Ok(config)
    }
}

/// Read once they are there, as thousands of lanes may each have a client.
fn system_roots() -> Arc<RootCertStore> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    ROOTS.get().cloned().unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let roots = Arc::new(roots);
        if roots.is_empty() { roots } else { ROOTS.get_or_init(|| roots).clone() }
    })
}
