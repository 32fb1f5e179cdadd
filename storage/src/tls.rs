//! A TLS Secret to the settings of a client.

use std::sync::Arc;

use openssl::pkey::PKey;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use weir_crds::{Failure, Tls};

use crate::Secrets;

impl Secrets {
    /// Trusts the Secret's authority, or else the system's; or with `trusts_any`, every server.
    pub fn tls_client(&self, tls: Option<&Tls>, trusts_any: bool) -> Result<ClientConfig, Failure> {
        let (keys, mut roots) = (self.tls(tls)?, RootCertStore::empty());
        let certificates = |name: &str, pem: &String| {
            let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
            let fault = || Failure::Fault(format!("the TLS Secret's `{name}` is not a PEM certificate"));
            found.filter(|found| !found.is_empty()).ok_or_else(fault)
        };
        roots.add_parsable_certificates(match keys.get("ca.crt") {
            Some(pem) => certificates("ca.crt", pem)?,
            None if trusts_any => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let any = Arc::new(AnyServer(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Failure::fault)?;
        let builder = match trusts_any {
            true => builder.dangerous().with_custom_certificate_verifier(any),
            false => builder.with_root_certificates(roots),
        };
        let Some((chain, key)) = keys.get("tls.crt").zip(keys.get("tls.key")) else {
            return Ok(builder.with_no_client_auth());
        };
        let password = keys.get("password").filter(|it| !it.contains('\0')).map_or(&[][..], String::as_bytes);
        let key =
            PKey::private_key_from_pem_passphrase(key.as_bytes(), password).and_then(|it| it.private_key_to_pkcs8());
        let key = key.map_err(|_| Failure::fault("`tls.key` cannot be read, or its `password` is wrong or missing"))?;
        builder
            .with_client_auth_cert(certificates("tls.crt", chain)?, PrivateKeyDer::Pkcs8(key.into()))
            .map_err(|error| Failure::Fault(format!("`tls.crt` and `tls.key` cannot be used: {error}")))
    }
}

#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
