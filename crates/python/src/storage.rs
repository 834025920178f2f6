//! Storage options, as `hyperslab._storage` has checked and arranged them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use hyperslab::{Keys, Renew, StorageOptions, Trust};
use pyo3::prelude::*;

use crate::callback::call_back;

#[derive(FromPyObject)]
pub(crate) struct Storage {
    keys: Option<GivenKeys>,
    renew: Option<Py<PyAny>>,
    anon: bool,
    profile: Option<String>,
    region: Option<String>,
    endpoint_url: Option<String>,
    virtual_hosted: Option<bool>,
    requester_pays: bool,
    instance_metadata: bool,
    bearer_token: Option<String>,
    headers: Vec<(String, String)>,
    verify: bool,
    ca_bundle: Option<PathBuf>,
    timeout: Option<f64>,
    max_connections: Option<usize>,
}

#[derive(FromPyObject)]
struct GivenKeys {
    key: String,
    secret: String,
    token: Option<String>,
    /// Seconds since 1970.
    expires: Option<f64>,
}

impl From<GivenKeys> for Keys {
    fn from(GivenKeys { key, secret, token, expires }: GivenKeys) -> Self {
        let expires = expires.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?));
        Self { key: key.into(), secret: secret.into(), token: token.map(Into::into), expires }
    }
}

impl From<Storage> for StorageOptions {
    fn from(given: Storage) -> Self {
        let renew = |function: Py<PyAny>| {
            Renew(Arc::new(move || call_back(&function, &[], |keys| keys.extract::<GivenKeys>()).map(Into::into)))
        };
        Self {
            keys: given.keys.map(Into::into),
            renew: given.renew.map(renew),
            anon: given.anon,
            profile: given.profile,
            region: given.region,
            endpoint_url: given.endpoint_url.map(Into::into),
            virtual_hosted: given.virtual_hosted,
            requester_pays: given.requester_pays,
            instance_metadata: given.instance_metadata,
            bearer_token: given.bearer_token.map(Into::into),
            headers: given.headers.into_iter().map(|(name, value)| (name, value.into())).collect(),
            trust: if given.verify { given.ca_bundle.map_or(Trust::System, Trust::Bundle) } else { Trust::Anyone },
            timeout: given.timeout.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            max_connections: given.max_connections,
        }
    }
}

#[pyfunction]
pub(crate) fn without_secrets(url: &str) -> String {
    hyperslab::without_secrets(url)
}
