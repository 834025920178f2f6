//! ListObjectsV2: the members of one prefix, or all the objects below it.

use hyperslab_core::{Context, Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use reqwest::Method;

use super::bucket::{Bucket, Call};
use crate::exchange::{Exchange, Failure, Try};
use crate::object::Version;
use crate::refusal::child_text;

/// A page has 1,000 keys of at most 1,024 bytes, each escaped to at most three times that.
const LONGEST_PAGE: usize = 16 << 20;

/// A whole key with its version, or a longer prefix with none.
type Member = (String, Option<Version>);

pub(crate) struct Page {
    members: Vec<Member>,
    next: Option<String>,
}

pub(super) async fn list(bucket: &Bucket, prefix: &str, is_deep: bool, context: &Context) -> Result<Vec<Member>> {
    let (mut members, mut token) = (Vec::new(), None::<String>);
    loop {
        let mut call = Call::new(Method::GET, "");
        call.query = vec![("list-type", "2"), ("prefix", prefix), ("encoding-type", "url")];
        call.query.extend((!is_deep).then_some(("delimiter", "/")));
        call.query.extend(token.as_deref().map(|token| ("continuation-token", token)));
        let mut exchange = bucket.session.begin(context).await?;
        let page = loop {
            match fetch_page(bucket, &mut exchange, &call).await {
                Ok(page) => break page,
                Err(failure) => exchange.recover(failure).await?,
            }
        };
        members.extend(page.members);
        match page.next {
            None => return Ok(members),
            next if next == token => return Err(Error::new(ErrorKind::Io, "the server repeats a page of its listing")),
            next => token = next,
        }
    }
}

async fn fetch_page(bucket: &Bucket, exchange: &mut Exchange<'_>, call: &Call<'_>) -> Try<Page> {
    let mut response = bucket.send(exchange, call).await?;
    let text = exchange.text(&mut response, LONGEST_PAGE).await?;
    parse(&text).ok_or_else(|| Failure::passing("the answer is no S3 listing; check the endpoint"))
}

pub(crate) fn parse(text: &str) -> Option<Page> {
    let document = roxmltree::Document::parse(text).ok()?;
    let root = Some(document.root_element()).filter(|root| root.tag_name().name() == "ListBucketResult")?;
    let is_escaped = child_text(root, "EncodingType") == Some("url");
    let unescape = |key: &str| match is_escaped {
        // S3 writes a space as `+`, and `+` as `%2B`.
        true => percent_decode_str(&key.replace('+', " ")).decode_utf8().ok().map(String::from),
        false => Some(key.to_owned()),
    };
    let mut members = Vec::new();
    for node in root.children() {
        match node.tag_name().name() {
            "CommonPrefixes" => members.push((unescape(child_text(node, "Prefix")?)?, None)),
            "Contents" => {
                let len = child_text(node, "Size")?.parse().ok().filter(|len| i64::try_from(*len).is_ok())?;
                let etag = child_text(node, "ETag").map(str::to_owned);
                members.push((unescape(child_text(node, "Key")?)?, Some(Version { len, etag, modified: None })));
            }
            _ => {}
        }
    }
    let next = match child_text(root, "IsTruncated") {
        Some("true") => Some(child_text(root, "NextContinuationToken")?.to_owned()),
        _ => None,
    };
    Some(Page { members, next })
}
