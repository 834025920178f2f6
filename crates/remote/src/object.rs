//! Ranges of one version of a remote object.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use futures::future::BoxFuture;
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::storage::{Backend, Fetch, Link, Object, Server};
use hyperslab_core::{Context, Error, ErrorKind, Result};
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderMap, IF_MATCH, LAST_MODIFIED, RANGE};
use reqwest::{Response, StatusCode};

use crate::exchange::{Exchange, Failure, Session, Try};
use crate::heads::Opening;
use crate::network::spawn;
use crate::refusal::{header, header_value, replaced};
use crate::spool;

/// An address that answers GET.
pub(crate) trait Resource: std::fmt::Display + Send + Sync + 'static {
    fn session(&self) -> &Session;

    /// One try, with `headers` beside those that authorise it. An answer that is returned [`is_content`].
    fn get<'a>(&'a self, exchange: &'a mut Exchange<'_>, headers: HeaderMap) -> BoxFuture<'a, Try<Response>>;

    /// Whether this answer shows that the address is a folder's.
    fn is_folder(&self, _response: &Response) -> bool {
        false
    }
}

/// An empty object has no first byte, so its answer to any range is 416.
pub(crate) fn is_content(response: &Response) -> bool {
    response.status().is_success() || response.status() == StatusCode::RANGE_NOT_SATISFIABLE
}

/// What tells one content of an address from another.
#[derive(Clone)]
pub(crate) struct Version {
    pub len: u64,
    pub etag: Option<String>,
    pub modified: Option<String>,
}

impl Version {
    fn of(response: &Response, len: u64) -> Self {
        let text = |name| header(response, name).map(str::to_owned);
        Self { len, etag: text(ETAG), modified: text(LAST_MODIFIED) }
    }

    /// Some servers ignore `If-Match`, so every answer is compared as well.
    fn check(&self, found: &Self) -> Result<()> {
        let same = match (&self.etag, &found.etag, &self.modified, &found.modified) {
            (Some(a), Some(b), ..) => bare_tag(a) == bare_tag(b),
            (.., Some(a), Some(b)) => a == b,
            _ => true,
        };
        if same && self.len == found.len { Ok(()) } else { Err(replaced()) }
    }
}

fn bare_tag(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

/// Opens the present version with one request, which also brings its first bytes. A folder gives `None`.
pub(crate) fn open(
    resource: Arc<dyn Resource>,
    head_len: u64,
    context: &Context,
) -> BoxFuture<'static, Result<Option<Object>>> {
    let (context, mut opening) = (context.clone(), Opening::new());
    spawn(async move {
        let mut exchange = resource.session().begin(&context).await?;
        let head_len = opening.claim(head_len, &context);
        let object = loop {
            match try_to_open(&resource, head_len, &mut exchange, &context).await {
                Ok(object) => break object,
                Err(failure) => exchange.recover(failure).await?,
            }
        };
        opening.keep(object.as_ref().map_or(0, Object::len));
        Ok(object)
    })
}

async fn try_to_open(
    resource: &Arc<dyn Resource>,
    head_len: u64,
    exchange: &mut Exchange<'_>,
    context: &Context,
) -> Try<Option<Object>> {
    let response = resource.get(exchange, range_headers(&(0..head_len), None)?).await?;
    if resource.is_folder(&response) {
        return Ok(None);
    }
    let len = match (response.status(), response.content_length()) {
        (StatusCode::RANGE_NOT_SATISFIABLE, _) => 0,
        (StatusCode::PARTIAL_CONTENT, _) => content_range(&response)?.1,
        (_, Some(len)) if len <= head_len => len,
        _ => {
            let (len, disk) = spool::download(exchange, response).await?;
            return Ok(Some(Object::new(resource.to_string(), len, Backend::Disk(disk), context)));
        }
    };
    let version = Version::of(&response, len);
    let began = Instant::now();
    let head = Download::new(&version, 0..len.min(head_len)).finish_after(response, &**resource, exchange).await?;
    if head.len() as u64 == Object::HEAD_LEN {
        resource.session().note_head_time(began.elapsed());
    }
    let object = known(resource.clone(), version, context);
    object.remember_head(&head);
    Ok(Some(object))
}

/// Opens the present version with one request, which brings its last `len` bytes. `None` if the server does not do that.
pub(crate) fn open_at_end(
    resource: Arc<dyn Resource>,
    len: u64,
    context: &Context,
) -> BoxFuture<'static, Result<Option<(Object, Bytes)>>> {
    let context = context.clone();
    spawn(async move {
        let mut exchange = resource.session().begin(&context).await?;
        let headers = HeaderMap::from_iter([(RANGE, header_value(&format!("bytes=-{len}"), "the range")?)]);
        let response = match resource.get(&mut exchange, headers).await {
            Ok(response) if response.status() == StatusCode::PARTIAL_CONTENT => response,
            Err(Failure::Final(error)) if error.kind() == ErrorKind::NotFound => return Err(error),
            // Opening it the usual way tries again, and says what is wrong.
            _ => return Ok(None),
        };
        let version = Version::of(&response, content_range(&response)?.1);
        let end = Download::new(&version, version.len.saturating_sub(len)..version.len);
        let end = end.finish_after(response, &*resource, &mut exchange).await?;
        Ok(Some((known(resource.clone(), version, &context), end)))
    })
}

/// The object of a version that is known already.
pub(crate) fn known(resource: Arc<dyn Resource>, version: Version, context: &Context) -> Object {
    let (name, len) = (resource.to_string(), version.len);
    let pinned = Pinned { resource, version: Arc::new(version), context: context.clone(), defeat: Arc::default() };
    Object::new(name, len, Backend::Server(Box::new(pinned)), context)
}

#[derive(Clone)]
struct Pinned {
    resource: Arc<dyn Resource>,
    version: Arc<Version>,
    context: Context,
    /// Shared by the fetches that began since one last failed for good.
    defeat: Arc<PerProcess<Mutex<Defeat>>>,
}

/// Why a fetch failed for good. Those beside it, which may only be reading ahead, then stop at their next failure.
type Defeat = Arc<OnceLock<Error>>;

impl Server for Pinned {
    fn fetch(&self, range: Range<u64>) -> Fetch {
        let Self { resource, version, context, defeat: present } = self.clone();
        let defeat = lock(present.get()).clone();
        spawn(async move {
            let mut exchange = resource.session().begin(&context).await?;
            let download = Download { defeat: Some(&defeat), ..Download::new(&version, range) };
            download.finish(&*resource, &mut exchange).await.inspect_err(|error| {
                if defeat.set(error.clone()).is_ok() {
                    *lock(present.get()) = Defeat::default();
                }
            })
        })
    }

    fn link(&self) -> Link {
        self.resource.session().link()
    }

    fn version(&self) -> Option<String> {
        self.version.etag.as_deref().map(bare_tag).or(self.version.modified.as_deref()).map(str::to_owned)
    }
}

/// A range on its way. After a break, only what is missing is asked for again.
struct Download<'a> {
    version: &'a Version,
    missing: Range<u64>,
    bytes: Vec<u8>,
    defeat: Option<&'a Defeat>,
}

impl<'a> Download<'a> {
    fn new(version: &'a Version, range: Range<u64>) -> Self {
        Self { version, bytes: Vec::with_capacity((range.end - range.start) as usize), missing: range, defeat: None }
    }

    /// Like [`Self::finish`], where the first answer has come already.
    async fn finish_after(
        mut self,
        first: Response,
        resource: &dyn Resource,
        exchange: &mut Exchange<'_>,
    ) -> Result<Bytes> {
        if !self.missing.is_empty()
            && let Err(failure) = self.take(exchange, first).await
        {
            exchange.recover(failure).await?;
        }
        self.finish(resource, exchange).await
    }

    async fn finish(mut self, resource: &dyn Resource, exchange: &mut Exchange<'_>) -> Result<Bytes> {
        while !self.missing.is_empty() {
            let outcome = match resource.get(exchange, range_headers(&self.missing, Some(self.version))?).await {
                Ok(response) => self.take(exchange, response).await,
                Err(failure) => Err(failure),
            };
            if let Err(failure) = outcome {
                let defeat = self.defeat.and_then(|defeat| defeat.get().cloned());
                exchange.recover(defeat.map_or(failure, Failure::Final)).await?;
            }
        }
        Ok(self.bytes.into())
    }

    /// Keeps what an answer holds of the missing bytes. It may begin before them, and may end early.
    async fn take(&mut self, exchange: &mut Exchange<'_>, mut response: Response) -> Try<()> {
        let (mut at, len) = match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE => return Err(replaced().into()),
            StatusCode::PARTIAL_CONTENT => content_range(&response)?,
            // Without a length, only the tag could show that this is the object and not a page about it.
            _ if response.content_length().is_none() && header(&response, ETAG).is_none() => {
                return Err(Failure::passing("the server ignored the range that was asked for"));
            }
            _ => (0, response.content_length().unwrap_or(self.version.len)),
        };
        self.version.check(&Version::of(&response, len))?;
        if at > self.missing.start {
            return Err(Failure::passing("the server sent another range than was asked for"));
        }
        let first_missing = self.missing.start;
        // Reading on to the end of an exact answer frees its connection for the next request.
        while at <= self.missing.end
            && let Some(part) = exchange.receive(&mut response).await?
        {
            let within = |offset: u64| offset.saturating_sub(at).min(part.len() as u64) as usize;
            let wanted = &part[within(self.missing.start)..within(self.missing.end)];
            self.bytes.extend_from_slice(wanted);
            self.missing.start += wanted.len() as u64;
            at += part.len() as u64;
            if !wanted.is_empty() {
                exchange.made_progress();
            }
        }
        if self.missing.start == first_missing { Err(Failure::passing("the answer ended early")) } else { Ok(()) }
    }
}

fn range_headers(range: &Range<u64>, version: Option<&Version>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(RANGE, header_value(&format!("bytes={}-{}", range.start, range.end - 1), "the range")?);
    // `If-Match` never matches a weak tag.
    if let Some(etag) = version.and_then(|version| version.etag.as_deref()).filter(|etag| etag.starts_with('"')) {
        headers.insert(IF_MATCH, header_value(etag, "the object's ETag")?);
    }
    Ok(headers)
}

/// Where a partial answer starts, and the length of the whole object.
pub(crate) fn content_range(response: &Response) -> Result<(u64, u64)> {
    let parse = || {
        let (range, len) = header(response, CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (first, last, len): (u64, u64, i64) = (first.parse().ok()?, last.parse().ok()?, len.parse().ok()?);
        let len = u64::try_from(len).ok().filter(|len| first <= last && last < *len)?;
        response.content_length().is_none_or(|sent| sent == last - first + 1).then_some((first, len))
    };
    parse().ok_or_else(|| Error::new(ErrorKind::Io, "the server's Content-Range does not say which bytes it sent"))
}
