//! Which certificate authorities to trust.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::SetupError;

/// The system's certificate authorities, and any that are added.
///
/// `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's, as they do for OpenSSL.
#[derive(Clone, Debug)]
pub struct Trust(RootCertStore);

impl Default for Trust {
    fn default() -> Self {
        Self(RootCertStore::empty())
    }
}

impl Trust {
    /// Also trusts every certificate in `pem`.
    pub fn add_pem(&mut self, pem: &[u8]) -> Result<(), SetupError> {
        let bad = |error: &dyn std::error::Error| {
            SetupError(format!("the certificate cannot be used: {error}"))
        };
        let before = self.0.len();
        for certificate in CertificateDer::pem_slice_iter(pem) {
            self.0.add(certificate.map_err(|error| bad(&error))?).map_err(|error| bad(&error))?;
        }
        if self.0.len() == before {
            return Err(SetupError("there is no PEM certificate in the text given".into()));
        }
        Ok(())
    }

    pub(crate) fn client_config(&self) -> Result<Arc<ClientConfig>, SetupError> {
        let mut roots = self.0.clone();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(SetupError(
                "HTTPS needs certificate authorities and this system has none; \
                 install its ca-certificates package or set SSL_CERT_FILE"
                    .into(),
            ));
        }
        // Named here, since rustls panics if it has to choose and the application has enabled two.
        let builder = ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ));
        let builder = builder
            .with_safe_default_protocol_versions()
            .map_err(|error| SetupError(error.to_string()))?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        // awc reuses an HTTP/2 connection without checking that it is alive.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}
