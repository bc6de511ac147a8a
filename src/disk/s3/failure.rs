//! Says in one line why a request has failed.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::path::Path;

use object_store::RetryError;

use super::settings::variable;
use crate::error::Error;

type Cause = dyn std::error::Error + 'static;

fn causes(error: &object_store::Error) -> impl Iterator<Item = &Cause> {
    std::iter::successors(error.source(), |cause: &&Cause| (*cause).source())
}

pub(super) fn root_cause(error: &object_store::Error) -> String {
    causes(error).last().map_or_else(|| error.to_string(), ToString::to_string)
}

fn last_attempt(error: &object_store::Error) -> Option<&RetryError> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The HTTP status, if the server has answered.
pub(super) fn status(error: &object_store::Error) -> Option<u16> {
    Some(last_attempt(error)?.status()?.as_u16())
}

/// An element of the server's answer. The whole answer is never shown, because it may repeat a session token.
fn element<'a>(error: &'a object_store::Error, name: &str) -> Option<&'a str> {
    let (_, rest) = last_attempt(error)?.body()?.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0)
}

/// `action` completes "cannot …". The error has the I/O kind `NotFound` for a missing object or upload, and
/// `PermissionDenied` for any refusal that another attempt would meet too.
pub(super) fn explain(action: &str, url: &Path, error: &object_store::Error) -> Error {
    let (status, code) = (status(error), element(error, "Code"));
    let reason = match (code.zip(element(error, "Message")), status) {
        (Some((code, message)), _) => format!("{} ({code})", message.trim_end_matches('.')),
        (None, Some(status)) => format!("the server answered with status {status}"),
        (None, None) => root_cause(error),
    };
    if code == Some("NoSuchBucket") || matches!(error, object_store::Error::InvalidPath { .. }) {
        return Error::job(format!("cannot {action} {}: {reason}", url.display()));
    }
    let kind = match status {
        _ if matches!(error, object_store::Error::NotFound { .. }) => ErrorKind::NotFound,
        Some(400..=407) if code != Some("RequestTimeout") => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    let hint = match code {
        _ if variable("AWS_ACCESS_KEY_ID").is_none() => {
            "unless this machine has a role with access, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; lkp does \
             not read ~/.aws"
        }
        Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken" | "InvalidTokenId") => {
            "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
        }
        Some("AccessDenied") => "check what the bucket's policy allows the user of AWS_ACCESS_KEY_ID",
        None if reason.contains("UnknownIssuer") => {
            "set AWS_CA_BUNDLE to the certificate of the authority that signed the server's certificate"
        }
        _ => "check AWS_ENDPOINT_URL, AWS_REGION and the server, and run the same command again",
    };
    Error::io(action, url, &io::Error::new(kind, reason)).with_hint(hint)
}
