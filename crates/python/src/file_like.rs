//! A Python file object as storage. It is read on threads of its own, so that decoding goes on and Ctrl-C is answered.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::channel::oneshot;
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab::{Context, Error, ErrorKind, Result};
use hyperslab_core::context::{PerProcess, lock};
use hyperslab_core::storage::{Backend, Entry, Fetch, Link, Location, Object, Place, Server};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::call;
use crate::callback::call_back;
use crate::open::{Options, to_python};

/// See `hyperslab._file_like.Ranges`.
#[derive(FromPyObject)]
pub(crate) struct Ranges {
    name: String,
    size: u64,
    threads: usize,
    read: Py<PyAny>,
}

#[pyfunction]
pub(crate) fn open_file_like<'py>(py: Python<'py>, ranges: Ranges, options: &Options) -> PyResult<Bound<'py, PyAny>> {
    let context = &options.0.context;
    let file = File(Arc::new(Shared { ranges, context: context.clone(), queue: PerProcess::new() }));
    to_python(py, call(py, || options.0.open_location(Location::new(Arc::new(file), context)))?)
}

#[derive(Clone)]
struct File(Arc<Shared>);

struct Shared {
    ranges: Ranges,
    context: Context,
    queue: PerProcess<Mutex<Queue>>,
}

type Job = (Range<u64>, oneshot::Sender<Result<Bytes>>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
}

impl Shared {
    /// Reads until nothing is asked for, so that an idle file holds no thread.
    fn serve(&self) {
        while let Some((range, answer)) = self.next_job() {
            if !answer.is_canceled() {
                let _ = answer.send(self.read(range));
            }
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut queue = lock(self.queue.get());
        let job = queue.jobs.pop_front();
        queue.threads -= usize::from(job.is_none());
        job
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        // The bytes are copied, because Python frees its own only when a thread next takes the interpreter lock.
        let copy = |bytes: &Bound<'_, PyAny>| Ok(Bytes::copy_from_slice(bytes.cast::<PyBytes>()?.as_bytes()));
        let bytes = call_back(&self.ranges.read, &[range.start, range.end], copy)?;
        self.context.stats().requests.add(1);
        self.context.stats().bytes_fetched.add(bytes.len() as u64);
        Ok(bytes)
    }
}

impl Server for File {
    fn fetch(&self, range: Range<u64>) -> Fetch {
        let (sender, receiver) = oneshot::channel();
        let mut queue = lock(self.0.queue.get());
        if queue.threads < self.0.ranges.threads {
            let shared = self.0.clone();
            match std::thread::Builder::new().name("hyperslab-file".into()).spawn(move || shared.serve()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return ready(Err(error.into())).boxed(),
                Err(_) => {}
            }
        }
        queue.jobs.push_back((range, sender));
        receiver.map(|answer| answer.map_err(Error::internal)?).boxed()
    }

    /// Most file objects that are given in place of a path lead to a cloud.
    fn link(&self) -> Link {
        Link::to_cloud(self.0.ranges.threads)
    }
}

impl Place for File {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        Arc::new(Beyond(format!("{self}/{name}")))
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        Some(Arc::new(Beyond(format!("{self}/.."))))
    }

    fn file_name(&self) -> String {
        self.0.ranges.name.rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
    }

    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        let backend = Backend::Server(Box::new(self.clone()));
        ready(Ok(Some(Object::new(self.to_string(), self.0.ranges.size, backend, context)))).boxed()
    }

    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        out_of_reach()
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.ranges.name)
    }
}

/// Any other file, such as one that the file object's data refers to.
struct Beyond(String);

impl Place for Beyond {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        Arc::new(Self(format!("{self}/{name}")))
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        None
    }

    fn file_name(&self) -> String {
        self.0.rsplit('/').next().unwrap_or_default().to_owned()
    }

    fn open<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        out_of_reach()
    }

    fn list<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        out_of_reach()
    }
}

impl fmt::Display for Beyond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn out_of_reach<T: Send + 'static>() -> BoxFuture<'static, Result<T>> {
    let cause = "a file object gives no way to other files; open the source by its path or URL";
    ready(Err(Error::new(ErrorKind::Unsupported, cause))).boxed()
}
