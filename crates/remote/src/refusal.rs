//! Turns what servers and libraries say into errors that hold no secret.
//!
//! A server's own message is never shown: it may quote keys, tokens and signed queries.

use std::fmt;
use std::time::Duration;

use hyperslab_core::{Error, ErrorKind, Result};
use reqwest::header::{AsHeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use crate::exchange::{Exchange, Failure};

const LONGEST_BODY: usize = 64 << 10;

/// An answer that does not hold what was asked for.
pub(crate) struct Refusal {
    pub status: StatusCode,
    /// S3's name for the cause, or nothing.
    pub code: String,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    retry_after: Duration,
}

impl Refusal {
    /// Reads the body too, which leaves the connection fit for the next request.
    pub async fn read(exchange: &Exchange<'_>, mut response: Response) -> Self {
        let body = exchange.text(&mut response, LONGEST_BODY).await.unwrap_or_default();
        Self::parse(&response, &body)
    }

    pub fn parse(response: &Response, body: &str) -> Self {
        let document = roxmltree::Document::parse(body).ok();
        let field = |name| child_text(document.as_ref()?.root_element(), name);
        let region = header(response, "x-amz-bucket-region").or_else(|| field("Region"));
        let seconds = header(response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        Self {
            status: response.status(),
            code: field("Code").filter(|code| is_word(code)).unwrap_or_default().to_owned(),
            region: region.filter(|region| is_word(region)).map(str::to_owned),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403)
            || matches!(self.code.as_str(), "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired")
    }

    /// `advice` ends the message if access was denied.
    pub fn into_failure(self, advice: &str) -> Failure {
        let fail = |kind, cause: fmt::Arguments<'_>| Failure::Final(Error::new(kind, cause));
        match (self.status.as_u16(), self.code.as_str()) {
            _ if self.is_denial() => {
                fail(ErrorKind::PermissionDenied, format_args!("access denied ({self}); {advice}"))
            }
            (404 | 410, _) => fail(ErrorKind::NotFound, format_args!("not found ({self})")),
            (412, _) => Failure::Final(replaced()),
            (408 | 429 | 500 | 502..=504 | 506.., _) | (_, "RequestTimeout" | "ConditionalRequestConflict") => {
                Failure::Passing(format!("the server answered {self}"), self.retry_after)
            }
            _ => fail(ErrorKind::Io, format_args!("the server answered {self}")),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = if self.code.is_empty() { self.status.canonical_reason().unwrap_or("") } else { &self.code };
        write!(f, "HTTP {} {reason}", self.status.as_u16())
    }
}

pub(crate) fn replaced() -> Error {
    Error::new(ErrorKind::Io, "the object changed after it was opened; open it again")
}

/// The innermost cause, which names no URL.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Whether text is fit to be part of a host name or of a message.
pub(crate) fn is_word(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub(crate) fn header(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// A header's value that may be secret. `what` names it in the error.
pub(crate) fn header_value(text: &str, what: &str) -> Result<HeaderValue> {
    let refused = |_| Error::invalid(format_args!("{what} holds a character that cannot be sent in a header"));
    let mut value = HeaderValue::from_str(text).map_err(refused)?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn child_text<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.tag_name().name() == name)?.text()
}
