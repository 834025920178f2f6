//! `http://` and `https://` addresses. Redirects are followed once, and their end is used until it expires.

mod access;

use std::collections::{HashMap, hash_map};
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::context::PerProcess;
use hyperslab_core::storage::{Entry, Object, Place};
use hyperslab_core::{Context, Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, Request, Response, Url};
use tokio::sync::Mutex;

use self::access::{Access, is_presigned};
use crate::StorageOptions;
use crate::exchange::{Exchange, Session, Try};
use crate::object::{self, Resource, is_content};
use crate::refusal::{Refusal, header};

/// A web server may be a small one.
const CONNECTIONS: usize = 32;
const MOST_REDIRECTS: usize = 10;

struct Site {
    session: Session,
    access: Access,
}

struct WebPlace {
    site: Arc<Site>,
    url: Url,
}

/// A file from the time it is opened.
struct WebFile {
    place: WebPlace,
    /// Where its redirects end. The lock is held while they are followed, so that one request does it for all.
    target: PerProcess<Mutex<Option<Url>>>,
}

/// By all that their [`Access`] depends on: the origin, the login in the URL, and whether the URL is presigned.
#[derive(Default)]
pub(crate) struct Sites(HashMap<(String, bool), Arc<Site>>);

impl Sites {
    pub fn place(&mut self, url: &str, options: &StorageOptions) -> Result<Arc<dyn Place>> {
        let mut url = Url::parse(url).map_err(|error| Error::invalid(format_args!("not a valid URL: {error}")))?;
        let site = match self.0.entry((format!("{}://{}", url.scheme(), url.authority()), is_presigned(&url))) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => {
                let session = Session::new(options, options.trust.clone(), CONNECTIONS);
                new.insert(Arc::new(Site { session, access: Access::new(&url, options)? }))
            }
        };
        // The login is the site's now. Neither call can fail for a URL that has a host.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        Ok(Arc::new(WebPlace { site: site.clone(), url }))
    }
}

impl WebPlace {
    fn with_url(&self, url: Url) -> Self {
        Self { site: self.site.clone(), url }
    }

    fn file(&self) -> Arc<WebFile> {
        Arc::new(WebFile { place: self.with_url(self.url.clone()), target: PerProcess::new() })
    }
}

/// A query stays with every address that is derived from a URL: it may be the signature for a whole folder.
impl Place for WebPlace {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(name);
        }
        Arc::new(self.with_url(url))
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        let mut url = Some(self.url.clone()).filter(|url| url.path() != "/")?;
        url.path_segments_mut().ok()?.pop_if_empty().pop();
        Some(Arc::new(self.with_url(url)))
    }

    fn file_name(&self) -> String {
        let name = self.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        percent_decode_str(name).decode_utf8_lossy().into_owned()
    }

    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        self.open_with_head(Object::HEAD_LEN, context)
    }

    fn open_with_head<'a>(&'a self, len: u64, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        object::open(self.file(), len, context)
    }

    fn open_at_end(&self, len: u64, context: &Context) -> BoxFuture<'static, Result<Option<(Object, Bytes)>>> {
        object::open_at_end(self.file(), len, context)
    }

    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        ready(Err(Error::unsupported("listing a folder over HTTP; name the files, or use s3://"))).boxed()
    }
}

impl fmt::Display for WebPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

impl WebFile {
    async fn get(&self, exchange: &mut Exchange<'_>, headers: &HeaderMap) -> Try<Response> {
        let mut target = self.target.get().lock().await;
        // The second pass takes the target that another request has found meanwhile.
        for _ in 0..2 {
            let Some(known) = target.clone() else { break };
            drop(target);
            match self.follow(exchange, known.clone(), headers).await? {
                Ok(response) => return Ok(response),
                Err(refusal) if known != self.place.url && matches!(refusal.status.as_u16(), 400..=404 | 410) => {}
                Err(refusal) => return Err(refusal.into_failure(self.place.site.access.advice())),
            }
            target = self.target.get().lock().await;
            target.take_if(|target| *target == known);
        }
        let answer = self.follow(exchange, self.place.url.clone(), headers).await?;
        let response = answer.map_err(|refusal| refusal.into_failure(self.place.site.access.advice()))?;
        *target = Some(response.url().clone());
        Ok(response)
    }

    async fn follow(
        &self,
        exchange: &mut Exchange<'_>,
        mut url: Url,
        headers: &HeaderMap,
    ) -> Try<Result<Response, Refusal>> {
        let access = &self.place.site.access;
        let broken = |cause| Error::new(ErrorKind::Io, cause);
        for _ in 0..=MOST_REDIRECTS {
            let mut request = Request::new(Method::GET, url.clone());
            *request.headers_mut() = access.headers_for(&url)?;
            request.headers_mut().extend(headers.clone());
            let response = exchange.send(request).await?;
            access.keep_cookies(&response);
            if is_content(&response) {
                return Ok(Ok(response));
            }
            let next = header(&response, LOCATION).map(|location| url.join(location));
            let refusal = Refusal::read(exchange, response).await;
            let Some(next) = next.filter(|_| refusal.status.is_redirection()) else { return Ok(Err(refusal)) };
            url = next
                .ok()
                .filter(|next| next.scheme() == "https" || next.scheme() == url.scheme())
                .ok_or_else(|| broken("the server redirects to an address that is invalid or not encrypted"))?;
        }
        Err(broken("the server redirects without end, as it may when a login has failed").into())
    }
}

impl Resource for WebFile {
    fn session(&self) -> &Session {
        &self.place.site.session
    }

    fn get<'a>(&'a self, exchange: &'a mut Exchange<'_>, headers: HeaderMap) -> BoxFuture<'a, Try<Response>> {
        async move { self.get(exchange, &headers).await }.boxed()
    }

    /// Web servers answer for a folder with a page, at an address that ends in a slash.
    fn is_folder(&self, response: &Response) -> bool {
        let is_page = header(response, "content-type").is_some_and(|kind| kind.starts_with("text/html"));
        is_page && response.url().path().strip_suffix('/') == Some(self.place.url.path().trim_end_matches('/'))
    }
}

impl fmt::Display for WebFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}
