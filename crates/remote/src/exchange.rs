//! One piece of business with a server: its turn at a connection, its timeouts, and its further tries.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyperslab_core::context::PerProcess;
use hyperslab_core::storage::{Link, descriptor_share};
use hyperslab_core::{Context, Error, ErrorKind, Result};
use reqwest::header::{ACCEPT_ENCODING, HeaderValue};
use reqwest::{Request, Response};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};

use crate::network::Network;
use crate::refusal::root_cause;
use crate::{StorageOptions, Trust};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The silence after which a request starts again on a new connection. It doubles each time, for slow servers.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// Pauses double from the first to the longest, so that all tries take 10 to 20 s.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const MOST_TRIES: u32 = 11;
/// An address that has never answered is probably mistyped.
const MOST_TRIES_TO_REACH: u32 = 4;
/// Bytes a second. An upload's progress cannot be seen, so it is given the time that this speed needs.
const SLOW_UPLOAD: f64 = 256e3;
/// Below about 15 MB/s, as from home, reading ahead takes longer than the round trips that it saves.
const NARROW_HEAD_TIME: Duration = Duration::from_millis(70);

/// What the requests for one source share.
pub(crate) struct Session {
    trust: Trust,
    timeout: Duration,
    connections: usize,
    permits: PerProcess<Semaphore>,
    has_answered: AtomicBool,
    is_narrow: AtomicBool,
}

/// Why a try failed, and whether another may succeed.
pub(crate) enum Failure {
    Final(Error),
    /// With the pause that the server asked for, or zero.
    Passing(String, Duration),
    Unreachable(String),
    Stalled,
}

impl Failure {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing(cause.into(), Duration::ZERO)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_builder() {
            Self::Final(Error::invalid(format_args!("cannot make the request: {}", root_cause(error))))
        } else if error.is_connect() {
            let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            Self::Unreachable(format!("cannot connect to {origin}: {}", root_cause(error)))
        } else {
            Self::passing(format!("the connection broke: {}", root_cause(error)))
        }
    }
}

/// The outcome of one try.
pub(crate) type Try<T> = Result<T, Failure>;

impl Session {
    /// `connections` is how many this kind of server is given unless the options say otherwise.
    pub fn new(options: &StorageOptions, trust: Trust, connections: usize) -> Self {
        Self {
            trust,
            timeout: options.timeout.unwrap_or(DEFAULT_TIMEOUT),
            connections: options.max_connections.unwrap_or(connections).clamp(1, descriptor_share()),
            permits: PerProcess::new(),
            has_answered: AtomicBool::new(false),
            is_narrow: AtomicBool::new(false),
        }
    }

    /// Tells how long the first megabyte of an object took, once it had begun to arrive.
    pub fn note_head_time(&self, time: Duration) {
        self.is_narrow.store(time > NARROW_HEAD_TIME, Relaxed);
    }

    pub fn link(&self) -> Link {
        let link = Link::to_cloud(self.connections);
        Link { read_ahead: if self.is_narrow.load(Relaxed) { 0 } else { link.read_ahead }, ..link }
    }

    /// Waits for a turn. It is kept through pauses, which eases the load on a server that is throttling.
    pub async fn begin<'a>(&'a self, context: &'a Context) -> Result<Exchange<'a>> {
        let network = Network::get()?;
        let own = self.permits.get_or_init(|| Semaphore::new(self.connections)).acquire().await;
        let permits = [own.map_err(Error::internal)?, network.permits.acquire().await.map_err(Error::internal)?];
        let (failures, stalls, since, upload_time, work_time) = Default::default();
        Ok(Exchange {
            session: self,
            network,
            context,
            _permits: permits,
            failures,
            stalls,
            since,
            upload_time,
            work_time,
        })
    }
}

pub(crate) struct Exchange<'a> {
    session: &'a Session,
    network: &'static Network,
    context: &'a Context,
    _permits: [SemaphorePermit<'a>; 2],
    /// Failures since the last progress, and when the first of them was.
    failures: u32,
    since: Option<Instant>,
    stalls: u32,
    upload_time: Duration,
    /// How long the server may work in silence on what it is asked.
    pub work_time: Duration,
}

impl Exchange<'_> {
    /// Sends a request and waits for the head of the answer.
    pub async fn send(&mut self, mut request: Request) -> Try<Response> {
        // Ranges count the stored bytes, so nothing on the way may compress them.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let upload_len = request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len);
        self.upload_time = Duration::from_secs_f64(upload_len as f64 / SLOW_UPLOAD);
        let client = self.network.client(request.url(), &self.session.trust)?;
        self.context.stats().requests.add(1);
        let response = timeout(self.patience(), client.execute(request)).await.map_err(|_| Failure::Stalled)??;
        self.session.has_answered.store(true, Relaxed);
        Ok(response)
    }

    /// The next part of a body, or `None` at its end.
    pub async fn receive(&self, response: &mut Response) -> Try<Option<Bytes>> {
        let part = timeout(self.patience(), response.chunk()).await.map_err(|_| Failure::Stalled)??;
        self.context.stats().bytes_fetched.add(part.as_ref().map_or(0, Bytes::len) as u64);
        Ok(part)
    }

    /// A body that is a document, cut off after about `limit` bytes.
    pub async fn text(&self, response: &mut Response, limit: usize) -> Try<String> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(part) = self.receive(response).await?
        {
            body.extend_from_slice(&part);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// Tells that bytes arrived which no later try has to fetch again.
    pub fn made_progress(&mut self) {
        self.failures = 0;
        self.extend_deadline();
    }

    /// Tells that bytes arrived. The count of tries stands.
    pub fn extend_deadline(&mut self) {
        self.since = None;
    }

    /// Pauses before the next try, or gives up.
    pub async fn recover(&mut self, failure: Failure) -> Result<()> {
        self.failures += 1;
        let since = *self.since.get_or_insert_with(Instant::now);
        let backoff = (FIRST_PAUSE * (1 << (self.failures - 1))).min(LONGEST_PAUSE);
        let backoff = backoff.mul_f64(0.5 + f64::from(RandomState::new().hash_one(()) as u8) / 512.0);
        let (cause, pause, most_tries) = match failure {
            Failure::Final(error) => return Err(error),
            Failure::Passing(cause, asked) => (cause, backoff.max(asked), MOST_TRIES),
            Failure::Unreachable(cause) if self.session.has_answered.load(Relaxed) => (cause, backoff, MOST_TRIES),
            Failure::Unreachable(cause) => (cause, backoff, MOST_TRIES_TO_REACH),
            Failure::Stalled => {
                self.stalls = (self.stalls + 1).min(4);
                ("the server stopped answering".to_owned(), Duration::ZERO, MOST_TRIES)
            }
        };
        if self.failures >= most_tries || pause >= self.time_left() {
            let (tries, seconds) = (self.failures, since.elapsed().as_secs_f64());
            return Err(Error::new(
                ErrorKind::Io,
                format_args!("{cause} (gave up at try {tries}, after {seconds:.1} s)"),
            ));
        }
        sleep(pause).await;
        Ok(())
    }

    fn patience(&self) -> Duration {
        ((FIRST_PATIENCE + self.upload_time) * (1 << self.stalls)).min(self.time_left()) + self.work_time
    }

    fn time_left(&self) -> Duration {
        let spent = self.since.map_or(Duration::ZERO, |since| since.elapsed());
        self.session.timeout.saturating_add(self.upload_time * 16).saturating_sub(spent)
    }
}
