//! The process's network threads and connections, which are made anew after `fork`.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::storage::{descriptor_share, make_room_for_descriptors};
use hyperslab_core::{Error, Result, ResultExt};
use lru::LruCache;
use reqwest::{Certificate, Client, ClientBuilder, Url, redirect};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::Trust;
use crate::refusal::root_cause;

/// S3 closes a connection that has been idle for about 20 s.
const IDLE_TIME: Duration = Duration::from_secs(15);
/// One thread decrypts more than 1 GB/s.
const MOST_THREADS: usize = 8;

pub(crate) struct Network {
    runtime: Runtime,
    /// The most requests that the whole process has under way, and a permit for each.
    pub connections: usize,
    pub permits: Semaphore,
    /// A client for each origin. Dropping one closes its idle connections, which keeps their number bounded.
    clients: Mutex<LruCache<(String, Trust), Client>>,
}

impl Network {
    pub fn get() -> Result<&'static Self> {
        static NETWORK: PerProcess<Result<Network>> = PerProcess::new();
        NETWORK.get_or_init(Self::start).as_ref().map_err(Error::clone)
    }

    fn start() -> Result<Self> {
        // This fails only if the program has chosen a provider already, which then serves.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller to build than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(threads).thread_name("hyperslab-net").enable_all().build()?;
        // This passes while the first answer is awaited.
        drop(std::thread::Builder::new().spawn(make_room_for_descriptors));
        let connections = descriptor_share();
        let origins = NonZeroUsize::MIN.saturating_add(if connections < 128 { 1 } else { 2 });
        Ok(Self { runtime, connections, permits: Semaphore::new(connections), clients: LruCache::new(origins).into() })
    }

    /// The client that holds the connections to a URL's origin.
    pub fn client(&self, url: &Url, trust: &Trust) -> Result<Client> {
        let make = || {
            let builder = client_builder().pool_max_idle_per_host(self.connections);
            let builder = match trust {
                // Loading the system's certificates takes time, and fails where there are none.
                _ if url.scheme() == "http" => builder.tls_certs_only([]),
                Trust::System => builder,
                Trust::Bundle(path) => {
                    let found = Certificate::from_pem_bundle(&std::fs::read(path).at(path.display())?);
                    let found = found.ok().filter(|certificates| !certificates.is_empty());
                    builder.tls_certs_only(found.ok_or(Error::invalid("no PEM certificates here")).at(path.display())?)
                }
                Trust::Anyone => builder.tls_danger_accept_invalid_certs(true),
            };
            build(builder)
        };
        lock(&self.clients).try_get_or_insert((url.origin().ascii_serialization(), trust.clone()), make).cloned()
    }
}

/// A client that follows no redirect by itself.
pub(crate) fn client_builder() -> ClientBuilder {
    let agent = concat!("hyperslab/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).redirect(redirect::Policy::none()).pool_idle_timeout(IDLE_TIME)
}

pub(crate) fn build(builder: ClientBuilder) -> Result<Client> {
    builder.build().map_err(|error| Error::invalid(format_args!("cannot set up HTTP: {}", root_cause(error))))
}

/// Starts `work` on the network's threads. Dropping the result stops it.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    let task = match Network::get() {
        Ok(network) => network.runtime.spawn(work),
        Err(error) => return ready(Err(error)).boxed(),
    };
    let guard = StopOnDrop(task.abort_handle());
    async move {
        let _guard = guard;
        task.await.map_err(Error::internal)?
    }
    .boxed()
}

struct StopOnDrop(AbortHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
