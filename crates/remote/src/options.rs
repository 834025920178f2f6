//! What a caller can say about how to reach remote data.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hyperslab_core::Result;

/// How to reach remote data. What is left unset comes from the environment and from the files under `~/.aws`.
#[derive(Clone, Debug, Default)]
pub struct StorageOptions {
    /// S3: the keys that sign requests.
    pub keys: Option<Keys>,
    /// S3: where keys come from when there are none yet, and when they expire.
    pub renew: Option<Renew>,
    /// S3: send unsigned requests, as public buckets allow.
    pub anon: bool,
    /// S3: the profile in the shared credentials and config files.
    pub profile: Option<String>,
    /// S3: the bucket's region. A wrong one costs one request.
    pub region: Option<String>,
    /// S3: the address of a service other than AWS.
    pub endpoint_url: Option<Secret>,
    /// S3: name the bucket in the host and not in the path. By default, only AWS is addressed that way.
    pub virtual_hosted: Option<bool>,
    /// S3: accept the charges of a requester-pays bucket.
    pub requester_pays: bool,
    /// S3: if no other keys are found, ask the EC2 instance metadata service, which is otherwise never asked.
    pub instance_metadata: bool,
    /// HTTP: a token for the host of the URL. No other host gets it.
    pub bearer_token: Option<Secret>,
    /// HTTP: names and values of headers for the host of the URL. No other host gets them.
    pub headers: Vec<(String, Secret)>,
    /// Which servers' certificates are accepted.
    pub trust: Trust,
    /// How long a request is tried again while it makes no progress: a minute by default.
    pub timeout: Option<Duration>,
    /// The most requests at once. The limit on open files may allow fewer.
    pub max_connections: Option<usize>,
}

/// Which servers' certificates are accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Trust {
    /// Those that the system trusts.
    #[default]
    System,
    /// Those signed by an authority in this PEM file.
    Bundle(PathBuf),
    /// Any, so that anyone on the way can read and change the traffic.
    Anyone,
}

/// AWS credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    /// The access key's id.
    pub key: Secret,
    /// The secret access key.
    pub secret: Secret,
    /// The session token of temporary keys.
    pub token: Option<Secret>,
    /// When temporary keys end.
    pub expires: Option<SystemTime>,
}

/// A function that gives fresh keys. It is called on another thread, and may block.
#[derive(Clone)]
pub struct Renew(pub Arc<dyn Fn() -> Result<Keys> + Send + Sync>);

impl fmt::Debug for Renew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<function>")
    }
}

/// Text that is never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

/// Space around the text is dropped: a secret that was read from a file ends in a newline.
impl<T: AsRef<str>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.as_ref().trim().to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// An environment variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether an environment variable says yes.
pub(crate) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| matches!(value.to_ascii_lowercase().as_str(), "1" | "true" | "yes" | "on"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_hides_secrets() {
        let secret = || Secret::from("hunter2");
        let options = StorageOptions {
            keys: Some(Keys { key: secret(), secret: secret(), token: Some(secret()), expires: None }),
            endpoint_url: Some("http://me:hunter2@host".into()),
            bearer_token: Some(secret()),
            headers: vec![("Cookie".into(), secret())],
            ..StorageOptions::default()
        };
        assert!(!format!("{options:?}").contains("hunter2"));
    }
}
