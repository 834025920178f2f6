//! `s3://` addresses: objects to read and write, and prefixes as folders.

mod bucket;
mod credentials;
pub(crate) mod instance;
pub(crate) mod list;
mod profile;
mod sign;

use std::collections::{HashMap, hash_map};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::storage::{Change, Entry, Location, Object, Place, Proviso};
use hyperslab_core::{Context, Error, ErrorKind, Result};
use reqwest::header::HeaderMap;
use reqwest::{Method, Response};

use self::bucket::{Bucket, Call};
use crate::exchange::{Exchange, Failure, Session, Try};
use crate::network::spawn;
use crate::object::{self, Resource, Version};
use crate::refusal::header_value;
use crate::{StorageOptions, without_secrets};

/// S3's limit for an object that is written by one request.
const LONGEST_PUT: u64 = 5 << 30;
/// What a server may take to copy such an object before it answers.
const COPY_TIME: Duration = Duration::from_secs(120);
const LONGEST_ANSWER: usize = 64 << 10;

#[derive(Clone)]
struct S3Place {
    bucket: Arc<Bucket>,
    /// As it is spelled in the bucket. It is empty or ends in `/` if this is known to be a folder.
    key: String,
    /// What a listing told.
    version: Option<Version>,
    /// What changes depend on, with the key of its file.
    proviso: Option<(Arc<Proviso>, Arc<str>)>,
}

/// By name.
#[derive(Default)]
pub(crate) struct Buckets(HashMap<String, Arc<Bucket>>);

impl Buckets {
    /// `address` is `bucket/key`, in which nothing is escaped.
    pub fn place(&mut self, address: &str, options: &StorageOptions) -> Result<Arc<dyn Place>> {
        let (name, key) = address.split_once('/').unwrap_or((address, ""));
        let bucket = match self.0.entry(name.to_owned()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(Arc::new(Bucket::new(name, options)?)),
        };
        Ok(Arc::new(S3Place { bucket: bucket.clone(), key: key.to_owned(), version: None, proviso: None }))
    }
}

impl S3Place {
    fn at(&self, key: String, version: Option<Version>) -> Arc<dyn Place> {
        Arc::new(Self { bucket: self.bucket.clone(), key, version, proviso: self.proviso.clone() })
    }

    fn is_prefix(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    /// What the keys of this folder's members start with.
    fn prefix(&self) -> String {
        if self.is_prefix() { self.key.clone() } else { format!("{}/", self.key) }
    }

    /// The prefix of the folder that holds this, and its name there.
    fn split(&self) -> (&str, &str) {
        let key = self.key.strip_suffix('/').unwrap_or(&self.key);
        key.split_at(key.rfind('/').map_or(0, |slash| slash + 1))
    }

    fn change(&self, method: Method, body: Bytes, context: &Context) -> Change {
        let (place, context) = (self.clone(), context.clone());
        spawn(async move {
            // Without a key, the same requests would create or remove the bucket.
            if place.is_prefix() {
                return Err(Error::invalid("this is a folder, not a file"));
            }
            let mut exchange = place.bucket.session.begin(&context).await?;
            let call = Call::new(method, &place.key).with_body(body);
            while let Err(failure) = place.try_to_change(&mut exchange, &call).await {
                exchange.recover(failure).await?;
            }
            Ok(())
        })
    }

    /// The proviso's file is asked for within the change's own turn, so that no queue lies between the two.
    async fn try_to_change(&self, exchange: &mut Exchange<'_>, call: &Call<'_>) -> Try<Response> {
        if let Some((proviso, key)) = self.proviso.as_ref().filter(|(proviso, _)| !proviso.holds()) {
            let asked = SystemTime::now();
            let mut response = match self.bucket.send(exchange, &Call::new(Method::GET, key)).await {
                Err(Failure::Final(error)) if error.kind() == ErrorKind::NotFound => {
                    Err(proviso.refusal.clone().into())
                }
                answer => answer,
            }?;
            exchange.text(&mut response, LONGEST_ANSWER).await?;
            proviso.confirm(asked);
            if !proviso.holds() {
                return Err(Failure::passing("the server answers too slowly to write safely"));
            }
        }
        self.bucket.send(exchange, call).await
    }

    /// A copy that fails once it has begun is answered with 200 too, and only the body tells.
    async fn try_to_copy(&self, exchange: &mut Exchange<'_>, call: &Call<'_>) -> Try<()> {
        let mut response = self.try_to_change(exchange, call).await?;
        let is_done = exchange.text(&mut response, LONGEST_ANSWER).await?.contains("</CopyObjectResult>");
        if is_done { Ok(()) } else { Err(Failure::passing("the server did not finish a copy")) }
    }

    /// The members of this folder, or the files at every depth below it.
    async fn entries(self, is_deep: bool, context: Context) -> Result<Vec<Entry>> {
        let prefix = self.prefix();
        let found = list::list(&self.bucket, &prefix, is_deep, &context).await?;
        if found.is_empty() && !prefix.is_empty() && !is_deep {
            return Err(Error::new(ErrorKind::NotFound, "not found: no object has this prefix"));
        }
        // Some tools mark a folder with an empty object that has the prefix as its key.
        let entries = found.into_iter().filter_map(|(key, version)| {
            let name = key.strip_prefix(&prefix)?.trim_end_matches('/').to_owned();
            let is_folder = key.ends_with('/');
            let location = Location::new(self.at(key, version), &context);
            (!(name.is_empty() || is_deep && is_folder)).then_some(Entry { name, is_folder, location })
        });
        Ok(entries.collect())
    }
}

impl Place for S3Place {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        self.at(self.prefix() + name, None)
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        (!self.key.is_empty()).then(|| self.at(self.split().0.to_owned(), None))
    }

    fn file_name(&self) -> String {
        if self.key.is_empty() { self.bucket.name.clone() } else { self.split().1.to_owned() }
    }

    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        self.open_with_head(Object::HEAD_LEN, context)
    }

    fn open_with_head<'a>(&'a self, len: u64, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        match self.version.clone() {
            _ if self.is_prefix() => ready(Ok(None)).boxed(),
            Some(version) => ready(Ok(Some(object::known(Arc::new(self.clone()), version, context)))).boxed(),
            None => object::open(Arc::new(self.clone()), len, context),
        }
    }

    fn open_at_end(&self, len: u64, context: &Context) -> BoxFuture<'static, Result<Option<(Object, Bytes)>>> {
        object::open_at_end(Arc::new(self.clone()), len, context)
    }

    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        spawn(self.clone().entries(false, context.clone()))
    }

    fn list_deeply(&self, context: &Context) -> Option<BoxFuture<'static, Result<Vec<Entry>>>> {
        Some(spawn(self.clone().entries(true, context.clone())))
    }

    fn provided(&self, proviso: &Arc<Proviso>) -> Option<Arc<dyn Place>> {
        Some(Arc::new(Self {
            proviso: Some((proviso.clone(), (self.prefix() + &proviso.path).into())),
            ..self.clone()
        }))
    }

    fn copy_within(&self, from: &str, to: &str, context: &Context) -> Change {
        let (folder, context, key) = (self.clone(), context.clone(), self.prefix() + to);
        let source = sign::escape_path(&format!("{}/{}{from}", self.bucket.name, self.prefix()));
        spawn(async move {
            let (mut exchange, mut call) = (folder.bucket.session.begin(&context).await?, Call::new(Method::PUT, &key));
            call.headers.insert("x-amz-copy-source", header_value(&source, "the key")?);
            exchange.work_time = COPY_TIME;
            while let Err(failure) = folder.try_to_copy(&mut exchange, &call).await {
                exchange.recover(failure).await?;
            }
            Ok(())
        })
    }

    fn put(&self, bytes: Bytes, context: &Context) -> Change {
        if bytes.len() as u64 > LONGEST_PUT {
            return ready(Err(Error::unsupported("writing an S3 object of more than 5 GiB"))).boxed();
        }
        self.change(Method::PUT, bytes, context)
    }

    fn delete(&self, context: &Context) -> Change {
        let absent_is_fine = |error: Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
        self.change(Method::DELETE, Bytes::new(), context).map(move |result| result.or_else(absent_is_fine)).boxed()
    }
}

impl Resource for S3Place {
    fn session(&self) -> &Session {
        &self.bucket.session
    }

    fn get<'a>(&'a self, exchange: &'a mut Exchange<'_>, headers: HeaderMap) -> BoxFuture<'a, Try<Response>> {
        async move { self.bucket.send(exchange, &Call { headers, ..Call::new(Method::GET, &self.key) }).await }.boxed()
    }
}

impl fmt::Display for S3Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.strip_suffix('/').unwrap_or(&self.key);
        f.write_str(without_secrets(&format!("s3://{}/{key}", self.bucket.name)).trim_end_matches('/'))
    }
}
