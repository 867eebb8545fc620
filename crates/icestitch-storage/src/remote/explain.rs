//! Turns a store's failure into a kind and a short cause.
//!
//! The text of `object_store`'s errors holds signed URLs and whole response bodies, in which S3 echoes session
//! tokens. So the cause is rebuilt from the status, the error code and the message alone.

use std::error::Error;

use object_store::client::HttpError;

use crate::ErrorKind;

const STATUS_MARK: &str = "non-2xx status code: ";
pub(super) const CAUSE_CHARS: usize = 300;

/// The text of the first `<tag>` in an XML document.
pub(super) fn element<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once('<')?.0)
}

pub(super) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(super) fn explain(error: &object_store::Error) -> (ErrorKind, String) {
    if let Some(ours) = chain(error).find_map(|error| error.downcast_ref::<crate::Error>()) {
        return (ours.kind(), ours.cause().to_owned());
    }
    let text = error.to_string();
    let innermost = chain(error).last().map(ToString::to_string).unwrap_or_default();
    if let Some((_, reply)) = text.split_once(STATUS_MARK)
        && let Some(status) = reply.get(..3).and_then(|digits| digits.parse().ok())
    {
        return explain_reply(status, reply);
    }
    if chain(error).any(|error| error.is::<HttpError>()) {
        let server = text.split_whitespace().find_map(|word| url::Url::parse(word).ok().filter(url::Url::has_host));
        let server = server.map_or("the store".into(), |url| url.origin().ascii_serialization());
        // Only the credential providers talk to these link-local addresses.
        if server.contains("//169.254.") || server.contains("//metadata.google.") {
            return (ErrorKind::Denied, format!("no credentials are set, and {server} gave none: {innermost}"));
        }
        return (ErrorKind::Unreachable, format!("no reply from {server}: {innermost}"));
    }
    if innermost.contains("redirect without LOCATION") {
        return (ErrorKind::Invalid, "the bucket is in another region; set s3.region or s3.resolve-region".into());
    }
    let kind = match error {
        object_store::Error::NotFound { .. } => ErrorKind::NotFound,
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => ErrorKind::Denied,
        _ if innermost.contains("AccessDenied") => ErrorKind::Denied,
        _ => ErrorKind::Other,
    };
    let words = innermost.split_whitespace().map(|word| word.split_once('?').map_or(word, |(path, _query)| path));
    (kind, words.collect::<Vec<_>>().join(" ").chars().take(CAUSE_CHARS).collect())
}

fn explain_reply(status: u16, body: &str) -> (ErrorKind, String) {
    let code = element(body, "Code");
    let kind = match (status, code.unwrap_or_default()) {
        (_, "InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated") => ErrorKind::Archived,
        (401 | 403, _) | (_, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired") => ErrorKind::Denied,
        (_, "NoSuchBucket" | "ContainerNotFound") => ErrorKind::Invalid,
        (404, _) => ErrorKind::NotFound,
        (416, _) => ErrorKind::Truncated,
        (507, _) | (_, "QuotaExceeded") => ErrorKind::Full,
        (501, _) => ErrorKind::Other,
        (408 | 429 | 500.., _) => ErrorKind::Unreachable,
        _ => ErrorKind::Other,
    };
    let status = http::StatusCode::from_u16(status).map_or(status.to_string(), |status| status.to_string());
    let mut cause = format!("the store answered {status}");
    for detail in [code, element(body, "Message").and_then(|message| message.lines().next())].into_iter().flatten() {
        cause.push_str(": ");
        cause.extend(detail.chars().take(CAUSE_CHARS));
    }
    (kind, cause)
}
