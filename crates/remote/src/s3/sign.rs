//! AWS Signature Version 4, for S3.

use std::time::SystemTime;

use hyperslab_core::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HOST};
use ring::{digest, hmac};

use crate::Keys;
use crate::refusal::header_value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One part of a path or query, spelled as the signature needs it.
fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn escape_path(path: &str) -> String {
    path.split('/').map(escape).collect::<Vec<_>>().join("/")
}

/// A query in the form that is signed.
pub(super) fn query(pairs: &[(&str, &str)]) -> String {
    let mut pairs = pairs.to_vec();
    pairs.sort_unstable();
    pairs.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect::<Vec<_>>().join("&")
}

pub(super) fn hash(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Signs a request whose URL was made with [`escape_path`] and [`query`].
///
/// Only the host and the `x-amz-` headers are covered, as S3 demands, because proxies may rewrite the others.
pub(super) fn sign(request: &mut Request, body_hash: &str, keys: &Keys, region: &str, now: SystemTime) -> Result<()> {
    let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
    let (method, url) = (request.method().clone(), request.url().clone());
    let headers = request.headers_mut();
    headers.insert(HOST, header_value(url.authority(), "the host")?);
    headers.insert("x-amz-date", header_value(&time, "the time")?);
    headers.insert("x-amz-content-sha256", header_value(body_hash, "the hash")?);
    if let Some(token) = &keys.token {
        headers.insert("x-amz-security-token", header_value(token.expose(), "the session token")?);
    }
    let all = headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let mut signed: Vec<_> = all.filter(|(name, _)| *name == "host" || name.starts_with("x-amz-")).collect();
    signed.sort_unstable();
    let names = signed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let canonical = format!("{method}\n{}\n{}\n{lines}\n{names}\n{body_hash}", url.path(), url.query().unwrap_or(""));

    let day = &time[..8];
    let scope = format!("{day}/{region}/s3/aws4_request");
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(canonical.as_bytes()));
    let mut signature = format!("AWS4{}", keys.secret.expose()).into_bytes();
    for step in [day, region, "s3", "aws4_request", &statement] {
        signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signature), step.as_bytes()).as_ref().to_vec();
    }
    let (key, signature) = (keys.key.expose(), hex(&signature));
    let value = format!("AWS4-HMAC-SHA256 Credential={key}/{scope}, SignedHeaders={names}, Signature={signature}");
    headers.insert(AUTHORIZATION, header_value(&value, "the access key")?);
    Ok(())
}
