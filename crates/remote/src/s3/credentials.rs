//! Finds the keys that sign requests, and renews them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hyperslab_core::context::PerProcess;
use hyperslab_core::{Error, ErrorKind, Result};
use tokio::sync::Mutex;

use super::instance;
use super::profile::Profile;
use crate::options::{is_on, variable};
use crate::refusal::Refusal;
use crate::{Keys, Renew, StorageOptions};

/// Keys are renewed this long before they expire, or halfway through a shorter life.
const MARGIN: Duration = Duration::from_secs(300);
/// Keys that are younger than this are not renewed, unless the server calls them expired.
const SHORTEST_USE: Duration = Duration::from_secs(1);

const MISSING: &str = "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give key \
    and secret in storage_options. For a public bucket use anon=True or AWS_NO_SIGN_REQUEST=1. To ask the EC2 instance \
    metadata service use instance_metadata=True or HYPERSLAB_INSTANCE_METADATA=1";

pub(super) struct Credentials {
    first: Option<Keys>,
    source: Source,
    /// Locked while keys are renewed, so that one request does it for all. A failure is kept as briefly as keys are.
    held: PerProcess<Mutex<Option<Held>>>,
}

/// Where further keys come from.
enum Source {
    Nowhere,
    Function(Renew),
    /// Other tools rewrite the file when they renew its keys.
    Profile(String),
    Instance,
}

enum Held {
    Keys(Arc<Lease>),
    Failure(Error, SystemTime),
}

/// Keys, and when they were got.
pub(super) struct Lease {
    pub keys: Keys,
    since: SystemTime,
}

impl Lease {
    fn new(keys: Keys) -> Arc<Self> {
        Arc::new(Self { keys, since: SystemTime::now() })
    }

    fn is_due(&self) -> bool {
        self.keys.expires.is_some_and(|end| {
            let life = end.duration_since(self.since).unwrap_or_default();
            age(self.since) >= (life - MARGIN.min(life / 2)).max(SHORTEST_USE)
        })
    }
}

fn age(since: SystemTime) -> Duration {
    since.elapsed().unwrap_or_default()
}

impl Credentials {
    /// What the caller gave comes first, then the environment, then the profile. `None` means unsigned requests.
    pub fn find(options: &StorageOptions, profile: &Profile) -> Result<Option<Self>> {
        let found = |first, source| Ok(Some(Self { first, source, held: PerProcess::new() }));
        if options.anon {
            return Ok(None);
        }
        if options.keys.is_some() || options.renew.is_some() {
            return found(options.keys.clone(), options.renew.clone().map_or(Source::Nowhere, Source::Function));
        }
        if options.profile.is_none() {
            if is_on("AWS_NO_SIGN_REQUEST") {
                return Ok(None);
            }
            if let Some(keys) = from_environment()? {
                return found(Some(keys), Source::Nowhere);
            }
        }
        match profile.keys()? {
            Some(keys) => found(Some(keys), Source::Profile(profile.name.clone())),
            None if options.instance_metadata || is_on("HYPERSLAB_INSTANCE_METADATA") => found(None, Source::Instance),
            None => Err(Error::new(ErrorKind::PermissionDenied, MISSING)),
        }
    }

    pub async fn current(&self) -> Result<Arc<Lease>> {
        self.renew_if(Lease::is_due).await
    }

    /// Whether there are other keys than the ones that were refused.
    pub async fn replace(&self, refused: &Lease, refusal: &Refusal) -> Result<bool> {
        let may_be_stale = refusal.code.contains("Token") || age(refused.since) >= SHORTEST_USE;
        Ok(self.renew_if(|lease| std::ptr::eq(lease, refused) && may_be_stale).await?.keys != refused.keys)
    }

    async fn renew_if(&self, is_spent: impl Fn(&Lease) -> bool) -> Result<Arc<Lease>> {
        let first = || Mutex::new(self.first.clone().map(|keys| Held::Keys(Lease::new(keys))));
        let mut held = self.held.get_or_init(first).lock().await;
        match &*held {
            Some(Held::Keys(lease)) if !is_spent(lease) => return Ok(lease.clone()),
            Some(Held::Failure(error, since)) if age(*since) < SHORTEST_USE => return Err(error.clone()),
            _ => {}
        }
        let outcome = self.ask_source().await.map(Lease::new);
        *held = Some(outcome.clone().map_or_else(|error| Held::Failure(error, SystemTime::now()), Held::Keys));
        outcome
    }

    async fn ask_source(&self) -> Result<Keys> {
        let missing = || Error::new(ErrorKind::PermissionDenied, MISSING);
        match &self.source {
            Source::Nowhere => self.first.clone().ok_or_else(missing),
            Source::Function(Renew(renew)) => {
                let renew = renew.clone();
                tokio::task::spawn_blocking(move || renew()).await.map_err(Error::internal)?
            }
            Source::Profile(name) => Profile::load(Some(name))?.keys()?.ok_or_else(missing),
            Source::Instance => instance::keys().await,
        }
    }
}

fn from_environment() -> Result<Option<Keys>> {
    let token = variable("AWS_SESSION_TOKEN").map(Into::into);
    match (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
        (Some(key), Some(secret)) => Ok(Some(Keys { key: key.into(), secret: secret.into(), token, expires: None })),
        (None, None) => Ok(None),
        _ => Err(Error::invalid("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")),
    }
}
