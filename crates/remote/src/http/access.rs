//! Which secrets go to which web server.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::{Error, Result};
use netrc::Netrc;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use reqwest::{Response, Url};

use crate::options::variable;
use crate::refusal::header_value;
use crate::{Secret, StorageOptions};

pub(super) struct Access {
    /// The origin that the user named, and the headers that only it gets.
    origin: String,
    headers: HeaderMap,
    /// `None` if the file cannot be read. Its errors quote it, so they are dropped.
    netrc: Option<Netrc>,
    /// By origin and name. A login that passes through another host ends in a cookie.
    cookies: PerProcess<Mutex<HashMap<String, BTreeMap<String, String>>>>,
}

impl Access {
    pub fn new(url: &Url, options: &StorageOptions) -> Result<Self> {
        let mut headers = HeaderMap::new();
        let is_presigned = is_presigned(url);
        let from_environment = variable("HYPERSLAB_BEARER_TOKEN")
            .or_else(|| variable("EARTHDATA_TOKEN").filter(|_| is_earthdata(url)))
            .filter(|_| !is_presigned);
        if let Some(token) = options.bearer_token.clone().or(from_environment.map(Secret::from)) {
            headers.insert(AUTHORIZATION, header_value(&format!("Bearer {}", token.expose()), "the bearer token")?);
        }
        if !url.username().is_empty() || url.password().is_some() {
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
            headers.insert(AUTHORIZATION, basic(&decoded(url.username()), &decoded(url.password().unwrap_or("")))?);
        }
        for (name, value) in &options.headers {
            let name = HeaderName::try_from(name).map_err(|_| Error::invalid("a header's name is not valid"))?;
            headers.insert(&name, header_value(value.expose(), name.as_str())?);
        }
        let netrc = Netrc::get_file().map_or(Some(Netrc::default()), |path| Netrc::from_file(&path).ok());
        Ok(Self { origin: origin(url), headers, netrc, cookies: PerProcess::new() })
    }

    pub fn headers_for(&self, url: &Url) -> Result<HeaderMap> {
        let origin = origin(url);
        let mut headers = if origin == self.origin { self.headers.clone() } else { HeaderMap::new() };
        // Only an entry that names the host counts: `default` would hand a password to wherever a redirect leads.
        let login = self.netrc.as_ref().and_then(|netrc| netrc.hosts.get(url.host_str().filter(|h| *h != "default")?));
        if let Some(login) = login.filter(|_| !headers.contains_key(AUTHORIZATION) && !is_presigned(url)) {
            headers.insert(AUTHORIZATION, basic(&login.login, &login.password)?);
        }
        if let Some(cookies) = lock(self.cookies.get()).get(&origin) {
            let given = headers.get(COOKIE).and_then(|given| given.to_str().ok()).map(str::to_owned);
            let all = given.into_iter().chain(cookies.iter().map(|(name, value)| format!("{name}={value}")));
            headers.insert(COOKIE, header_value(&all.collect::<Vec<_>>().join("; "), "a cookie")?);
        }
        Ok(headers)
    }

    pub fn keep_cookies(&self, response: &Response) {
        let lines = response.headers().get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
        for (name, value) in lines.filter_map(|line| line.split(';').next()?.split_once('=')) {
            let mut cookies = lock(self.cookies.get());
            cookies.entry(origin(response.url())).or_default().insert(name.trim().to_owned(), value.trim().to_owned());
        }
    }

    /// What to try when access is denied.
    pub fn advice(&self) -> &'static str {
        match (&self.netrc, self.headers.contains_key(AUTHORIZATION)) {
            (_, true) => "the token or password may be wrong or expired",
            (None, _) => "the .netrc file is unreadable or malformed, so it was not used",
            _ => "give a bearer token, a login in .netrc, or a signed URL that has not expired",
        }
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn basic(user: &str, password: &str) -> Result<HeaderValue> {
    header_value(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))), "the login")
}

/// S3 refuses a presigned request that has an `Authorization` header too.
pub(super) fn is_presigned(url: &Url) -> bool {
    url.query_pairs().any(|(name, _)| name == "X-Amz-Signature" || name == "Signature")
}

/// Whether NASA's customary variable is meant for this host.
fn is_earthdata(url: &Url) -> bool {
    url.scheme() == "https" && url.domain().is_some_and(|host| host.ends_with(".nasa.gov"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earthdata_token_is_for_nasa_over_tls_only() {
        let applies = |url| is_earthdata(&Url::parse(url).unwrap());
        assert!(applies("https://data.nsidc.earthdatacloud.nasa.gov/a.h5"));
        assert!(!applies("http://data.nsidc.earthdatacloud.nasa.gov/a.h5"));
        assert!(!applies("https://a.nasa.gov.example/a.nasa.gov"));
    }
}
