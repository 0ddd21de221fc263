//! The server's side of TLS.

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::SetupError;
use crate::trust::PROVIDER;

/// The settings of a server that shows the PEM certificate `chain`, whose private key is in `key`.
pub fn server_config(chain: &[u8], key: &[u8]) -> Result<ServerConfig, SetupError> {
    let bad = |why: &str| SetupError(format!("the server certificate cannot be used: {why}"));
    let (chain, key) = read_identity(chain, key).map_err(bad)?;
    ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| bad(&error.to_string()))
}

/// Reads a certificate chain and its private key.
pub(crate) fn read_identity(
    chain: &[u8],
    key: &[u8],
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), &'static str> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.ok_or("there is no PEM certificate in the text given")?;
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "there is no unencrypted PEM private key in the text given")?;
    Ok((chain, key))
}
