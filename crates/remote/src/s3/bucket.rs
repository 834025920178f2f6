//! Where the requests for a bucket go, and how they are signed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::SystemTime;

use bytes::Bytes;
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::{Error, Result};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, Url};

use super::credentials::Credentials;
use super::profile::Profile;
use super::sign;
use crate::exchange::{Exchange, Session, Try};
use crate::object::is_content;
use crate::options::{is_on, variable};
use crate::refusal::{Refusal, is_word};
use crate::{StorageOptions, Trust};

/// S3 is fast only through many connections.
const CONNECTIONS: usize = 128;

/// An endpoint, and a bucket's name there.
type BucketId = (Option<Url>, String);

/// The regions that servers have named, so that a wrong one costs a request only once.
static REGIONS: PerProcess<Mutex<HashMap<BucketId, String>>> = PerProcess::new();

pub(super) struct Bucket {
    pub name: String,
    pub session: Session,
    /// `None` is AWS.
    endpoint: Option<Url>,
    virtual_hosted: bool,
    region: String,
    requester_pays: bool,
    /// `None` leaves requests unsigned.
    credentials: Option<Credentials>,
}

/// A request before it is addressed and signed.
pub(super) struct Call<'a> {
    pub method: Method,
    pub key: &'a str,
    pub query: Vec<(&'static str, &'a str)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub body_hash: String,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, key: &'a str) -> Self {
        let (query, headers, body) = Default::default();
        Self { method, key, query, headers, body, body_hash: sign::hash(&[]) }
    }

    /// The server checks the body against its hash.
    pub fn with_body(self, body: Bytes) -> Self {
        Self { body_hash: sign::hash(&body), body, ..self }
    }
}

impl Bucket {
    pub fn new(name: &str, options: &StorageOptions) -> Result<Self> {
        if !name.split('.').all(is_word) {
            return Err(Error::invalid("this is no bucket's name; write s3://bucket/key, and give keys separately"));
        }
        let profile = Profile::load(options.profile.as_deref())?;
        let setting = |variables: &[&str], key| variables.iter().find_map(|name| variable(name)).or(profile.get(key));

        let configured = setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url")
            .filter(|_| !is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"));
        let endpoint = options.endpoint_url.as_ref().map(|url| url.expose()).or(configured.as_deref());
        let endpoint = endpoint.map(parse_endpoint).transpose()?;
        let region = options.region.clone().or(setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region"));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        if !is_word(&region) {
            return Err(Error::invalid(format_args!("{region:?} is no region's name")));
        }
        let trust = match (&options.trust, setting(&["AWS_CA_BUNDLE"], "ca_bundle")) {
            (Trust::System, Some(path)) => Trust::Bundle(path.into()),
            (trust, _) => trust.clone(),
        };
        // AWS's certificate covers one label before `s3`, and host names have no capitals.
        let fits_host = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        Ok(Self {
            name: name.to_owned(),
            session: Session::new(options, trust, CONNECTIONS),
            virtual_hosted: options.virtual_hosted.unwrap_or(endpoint.is_none() && fits_host),
            endpoint,
            region,
            requester_pays: options.requester_pays
                || variable("AWS_REQUEST_PAYER").is_some_and(|who| who == "requester"),
            credentials: Credentials::find(options, &profile)?,
        })
    }

    /// One try, within which a wrong region and expired keys are each put right once.
    pub async fn send(&self, exchange: &mut Exchange<'_>, call: &Call<'_>) -> Try<Response> {
        let (mut has_moved, mut has_renewed) = (false, false);
        let id = (self.endpoint.clone(), self.name.clone());
        loop {
            let region = lock(REGIONS.get()).get(&id).unwrap_or(&self.region).clone();
            let mut request = Request::new(call.method.clone(), self.url(&region, call)?);
            *request.headers_mut() = call.headers.clone();
            if call.method == Method::PUT {
                request.headers_mut().insert("content-length", call.body.len().into());
                *request.body_mut() = Some(call.body.clone().into());
            }
            if self.requester_pays {
                request.headers_mut().insert("x-amz-request-payer", HeaderValue::from_static("requester"));
            }
            let mut lease = None;
            if let Some(credentials) = &self.credentials {
                let keys = &lease.insert(credentials.current().await?).keys;
                sign::sign(&mut request, &call.body_hash, keys, &region, SystemTime::now())?;
            }
            let response = exchange.send(request).await?;
            if response.status().is_success() || (call.method == Method::GET && is_content(&response)) {
                return Ok(response);
            }
            let mut refusal = Refusal::read(exchange, response).await;
            if let Some(right) = refusal.region.take().filter(|right| *right != region && !has_moved) {
                lock(REGIONS.get()).insert(id.clone(), right);
                has_moved = true;
            } else if let Some((credentials, lease)) = self.credentials.as_ref().zip(lease)
                && refusal.is_denial()
                && !has_renewed
                && credentials.replace(&lease, &refusal).await?
            {
                has_renewed = true;
            } else {
                let advice = self.advice(&refusal);
                return Err(refusal.into_failure(advice));
            }
        }
    }

    fn advice(&self, refusal: &Refusal) -> &'static str {
        match refusal.code.as_str() {
            _ if self.credentials.is_none() => "the request was anonymous, so the bucket may need credentials",
            "ExpiredToken" | "TokenRefreshRequired" => "give fresh credentials, or a function that renews them",
            "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" => "check the key, secret and token",
            "RequestTimeTooSkewed" => "this machine's clock is wrong",
            _ => "the object may also be absent, or in a requester-pays bucket",
        }
    }

    fn url(&self, region: &str, call: &Call<'_>) -> Result<Url> {
        // A URL would resolve these parts, and so name another object.
        if call.key.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(Error::unsupported("an S3 key with a part that is \".\" or \"..\""));
        }
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let aws = || format!("https://s3.{region}.amazonaws.com{suffix}");
        let base = self.endpoint.as_ref().map_or_else(aws, |url| url.as_str().trim_end_matches('/').to_owned());
        let key = sign::escape_path(call.key);
        let text = match (self.virtual_hosted, key.is_empty()) {
            (true, _) => format!("{}/{key}", base.replacen("://", &format!("://{}.", self.name), 1)),
            (false, true) => format!("{base}/{}", self.name),
            (false, false) => format!("{base}/{}/{key}", self.name),
        };
        let mut url = Url::parse(&text).map_err(|error| Error::invalid(format_args!("no valid address: {error}")))?;
        url.set_query(Some(sign::query(&call.query)).filter(|query| !query.is_empty()).as_deref());
        Ok(url)
    }
}

fn parse_endpoint(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none();
    let url = Url::parse(text).ok().filter(|url| is_web(url) && is_plain(url));
    url.ok_or_else(|| Error::invalid("the S3 endpoint must be an http:// or https:// URL, without login or query"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(name: &str, virtual_hosted: bool, endpoint: Option<&str>, key: &str) -> Result<String> {
        let bucket = Bucket {
            name: name.to_owned(),
            session: Session::new(&StorageOptions::default(), Trust::System, 1),
            endpoint: endpoint.map(parse_endpoint).transpose()?,
            virtual_hosted,
            region: String::new(),
            requester_pays: false,
            credentials: None,
        };
        bucket.url("us-west-2", &Call::new(Method::GET, key)).map(String::from)
    }

    #[test]
    fn keys_are_escaped_into_the_address() {
        let found = address("b", true, None, "a b/c+d%?#é").unwrap();
        assert_eq!(found, "https://b.s3.us-west-2.amazonaws.com/a%20b/c%2Bd%25%3F%23%C3%A9");
        assert_eq!(address("b.c", false, None, "k").unwrap(), "https://s3.us-west-2.amazonaws.com/b.c/k");
        assert_eq!(address("b", false, Some("http://h:9/s3/"), "k//l").unwrap(), "http://h:9/s3/b/k//l");
        assert!(address("b", true, None, "a/../k").is_err());
    }
}
