//! Turns the `AWS_*` environment variables into a connection to a bucket.

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{Certificate, ClientOptions, RetryConfig};

use crate::error::{Error, Result};

/// An empty variable counts as unset. A file with Windows line ends leaves a carriage return behind each value.
pub(super) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// It sends no request.
pub(super) fn connect(bucket: &str) -> Result<AmazonS3> {
    // The HTTP client takes its cryptography from the process. A program that embeds lkp may have chosen already.
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = AmazonS3Builder::new().with_client_options(client_options()?).with_retry(retries()?);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|it| it.starts_with("AWS_"))
    {
        if let Some((key, value)) = name.to_ascii_lowercase().parse().ok().zip(variable(&name)) {
            builder = builder.with_config(key, value);
        }
    }
    let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    match endpoint.iter().find_map(|key| builder.get_config_value(key)) {
        // Like the AWS command line, lkp takes the scheme as the user's consent to go without TLS.
        Some(endpoint) if endpoint.starts_with("http://") => builder = builder.with_allow_http(true),
        Some(endpoint) if !endpoint.starts_with("https://") => {
            // It is not shown, because it may hold a password.
            return Err(
                Error::job("the S3 endpoint is not a URL").with_hint("start AWS_ENDPOINT_URL with https:// or http://")
            );
        }
        _ => {}
    }
    let built = builder.with_bucket_name(bucket).build();
    built.map_err(|cause| Error::job(format!("the AWS_* variables are wrong: {}", super::failure::root_cause(&cause))))
}

fn client_options() -> Result<ClientOptions> {
    let Some(path) = variable("AWS_CA_BUNDLE") else { return Ok(ClientOptions::new()) };
    let unreadable = |cause: &dyn std::fmt::Display| Error::job(format!("cannot read AWS_CA_BUNDLE, {path}: {cause}"));
    let text = std::fs::read(&path).map_err(|cause| unreadable(&cause))?;
    let certificates = Certificate::from_pem_bundle(&text).map_err(|cause| unreadable(&cause))?;
    Ok(certificates.into_iter().fold(ClientOptions::new(), ClientOptions::with_root_certificate))
}

fn retries() -> Result<RetryConfig> {
    let Some(text) = variable("AWS_MAX_ATTEMPTS") else { return Ok(RetryConfig::default()) };
    match text.parse::<usize>() {
        Ok(attempts @ 1..) => Ok(RetryConfig { max_retries: attempts - 1, ..RetryConfig::default() }),
        _ => Err(Error::job(format!("AWS_MAX_ATTEMPTS must be a whole number above 0, not `{text}`"))),
    }
}
