//! Joining many futures that usually need not wait.

use futures::future::{BoxFuture, FutureExt, ready, try_join, try_join_all};

use crate::Result;

/// Like `try_join_all`, but futures run to their end one at a time until the first has to wait. Reads from a disk never
/// do, so a list of any length needs the memory of one future, and that stays in cache.
pub fn try_join_eagerly<'a, T: Send + 'a>(
    futures: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'a>,
) -> BoxFuture<'a, Result<Vec<T>>> {
    let mut futures = futures.into_iter();
    let mut results = Vec::with_capacity(futures.size_hint().0);
    while let Some(mut future) = futures.next().map(Box::pin) {
        match future.as_mut().now_or_never() {
            Some(Ok(result)) => results.push(result),
            Some(Err(error)) => return ready(Err(error)).boxed(),
            None => {
                let waiting = try_join(future, try_join_all(futures));
                let all = |(next, rest)| results.into_iter().chain([next]).chain(rest).collect();
                return waiting.map(|joined: Result<(T, Vec<T>)>| joined.map(all)).boxed();
            }
        }
    }
    ready(Ok(results)).boxed()
}
