//! Walking all that lies below a group.

use std::collections::HashSet;
use std::sync::Mutex;

use futures::future::{BoxFuture, FutureExt, join};
use hyperslab_core::context::lock;
use hyperslab_core::model::Goal;
use hyperslab_core::{Error, ErrorKind, Result, try_join_eagerly};

use crate::{Group, Node};

/// The deepest that a walk goes.
const MAX_DEPTH: usize = 256;
/// Links can make the number of paths grow exponentially, so a walk lists at most this many members a second time.
const MAX_REPEATS: usize = 1 << 18;

/// Absolute paths, each with what it leads to or why that cannot be read.
type Listing = Vec<(String, Result<Node>)>;
/// The groups that a walk has entered, and how many members it has listed again.
type Visits = Mutex<(HashSet<(u64, u64)>, usize)>;

impl Group {
    /// Every group and array below this group, parents first, by absolute path. One that cannot be read fails alone.
    ///
    /// A link back to an enclosing group is listed and not entered.
    pub fn walk(&self) -> Result<Vec<(String, Result<Node>)>> {
        self.location().context().wait(self.scouted(Goal::Everything, self.descend(&[], &Visits::default())))
    }

    fn descend<'a>(&'a self, above: &'a [Option<(u64, u64)>], visits: &'a Visits) -> BoxFuture<'a, Result<Listing>> {
        async move {
            if above.len() >= MAX_DEPTH {
                return Err(self.blame(Error::unsupported(format_args!("groups nested over {MAX_DEPTH} deep"))));
            }
            if self.node.identity().is_some() && above.contains(&self.node.identity()) {
                return Ok(Vec::new());
            }
            let above = &[above, &[self.node.identity()]].concat();
            let names = self.node.names().await.map_err(|error| self.blame(error))?;
            if let Some(identity) = self.node.identity() {
                let (entered, repeats) = &mut *lock(visits);
                if !entered.insert(identity) {
                    *repeats += names.len();
                    if *repeats > MAX_REPEATS {
                        let cause = format_args!("links that lead to the same members over {MAX_REPEATS} times");
                        return Err(self.blame(Error::unsupported(cause)));
                    }
                }
            }
            let listings = names.iter().map(|name| async move {
                let listing = async {
                    let Some(node) = self.member(name).await? else { return Ok(Vec::new()) };
                    let below = match &node {
                        Node::Group(group) => join(group.descend(above, visits), self.warm(&node)).await.0?,
                        Node::Array(_) => self.warm(&node).map(|()| Vec::new()).await,
                    };
                    Ok::<_, Error>([(node.path().to_owned(), Ok(node))].into_iter().chain(below).collect())
                };
                match listing.await {
                    Err(error) if concerns_one_object(&error) => Ok(vec![(self.path_of(name), Err(error))]),
                    listing => listing,
                }
            });
            Ok(try_join_eagerly(listings).await?.into_iter().flatten().collect())
        }
        .boxed()
    }

    /// Whoever walks a tree goes on to ask for attributes one node at a time, and must not wait for a server each time.
    async fn warm(&self, node: &Node) {
        if self.location().local_path().is_none() {
            // A failure shows again when the attributes are asked for.
            let _ = match node {
                Node::Group(group) => group.node.attributes().await,
                Node::Array(array) => array.node.attributes().await,
            };
        }
    }
}

/// Whether the rest of a source may well be readable after this error.
fn concerns_one_object(error: &Error) -> bool {
    use ErrorKind::{Corrupt, NotFound, PermissionDenied, Unsupported};
    matches!(error.kind(), Corrupt | Unsupported | NotFound | PermissionDenied)
}
