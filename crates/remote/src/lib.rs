//! HTTP(S) and S3 storage for hyperslab.
//!
//! Both kinds of address share one request path: `network` owns threads and connections, `exchange` bounds, times and
//! repeats requests, and `object` reads ranges of one version. `http` and `s3` say where a request goes and how it is
//! authorised.

mod exchange;
#[cfg(fuzzing)]
pub mod fuzzing;
mod heads;
mod http;
mod network;
mod object;
mod options;
mod refusal;
mod s3;
mod spool;

use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Error, Result, ResultExt};

pub use options::{Keys, Renew, Secret, StorageOptions, Trust};

/// Turns URLs into addresses. Those in one bucket or on one site share their credentials and their connections.
pub struct Locator<'a> {
    options: &'a StorageOptions,
    context: &'a Context,
    buckets: s3::Buckets,
    sites: http::Sites,
}

impl<'a> Locator<'a> {
    /// One that has seen no URL yet.
    pub fn new(options: &'a StorageOptions, context: &'a Context) -> Self {
        Self { options, context, buckets: s3::Buckets::default(), sites: http::Sites::default() }
    }

    /// The address that an `s3://`, `http://` or `https://` URL names. No request is made yet.
    pub fn locate(&mut self, url: &str) -> Result<Location> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let place = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" => self.buckets.place(rest, self.options),
            "http" | "https" => self.sites.place(url, self.options),
            _ => Err(Error::unsupported("this kind of URL; use s3://, http://, https:// or a file-like object")),
        };
        Ok(Location::new(place.at(without_secrets(url))?, self.context))
    }
}

/// A URL as it may be shown: without user name, password and query. It need not be well formed.
pub fn without_secrets(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    // A password may hold an unescaped `?` too, so a user's part before any `/` goes first.
    let host_end = rest.find('/').unwrap_or(rest.len());
    let has_user = |at: &usize| rest[..*at].split_once('?').is_some_and(|(head, _)| head.contains(':'));
    if let Some(at) = rest[..host_end].rfind('@').filter(has_user) {
        let is_port = rest.split(['?', ':']).nth(1).is_some_and(|port| port.parse::<u16>().is_ok());
        return if is_port {
            format!("{scheme}://")
        } else {
            without_secrets(&format!("{scheme}://{}", &rest[at + 1..]))
        };
    }
    // A `?` that no `=` follows is part of an S3 key or of a pattern.
    let is_query = |tail: &str| tail.contains('=') || scheme.to_ascii_lowercase().starts_with("http");
    let rest = rest.split_once('?').filter(|(_, tail)| is_query(tail)).map_or(rest, |(head, _)| head);
    // A password may hold an unescaped `/`, as AWS secrets do. Then what follows the first `:` is no port.
    let authority = rest.split('/').next().unwrap_or(rest);
    let has_password = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user_end = authority.rfind('@').or_else(|| rest.find('@').filter(|_| has_password));
    format!("{scheme}://{}", &rest[user_end.map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

    #[test]
    fn shown_urls_keep_the_place_and_lose_the_secrets() {
        for (url, shown) in [
            ("https://me:p@ss@host:8443/a@b.h5?sig=x/y@z", "https://host:8443/a@b.h5"),
            ("http://host/a.h5?token", "http://host/a.h5"),
            ("s3://KEY:se/cret@bucket/a.h5", "s3://bucket/a.h5"),
            ("s3://bucket/a.h5?X-Amz-Signature=1", "s3://bucket/a.h5"),
            ("s3://bucket/me@home/frame_??.raw", "s3://bucket/me@home/frame_??.raw"),
            ("data/what?.h5", "data/what?.h5"),
        ] {
            assert_eq!(without_secrets(url), shown);
        }
    }
}
