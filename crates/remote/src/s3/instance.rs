//! Keys from the EC2 instance metadata service (IMDSv2), for users who have turned that on.

use std::time::Duration;

use hyperslab_core::{Error, ErrorKind, Result};
use reqwest::RequestBuilder;

use crate::Keys;
use crate::network::{build, client_builder};
use crate::options::{is_on, variable};
use crate::refusal::root_cause;

const ENDPOINT: &str = "http://169.254.169.254";
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn keys() -> Result<Keys> {
    if is_on("AWS_EC2_METADATA_DISABLED") {
        return Err(failed("AWS_EC2_METADATA_DISABLED forbids asking it"));
    }
    let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| ENDPOINT.to_owned());
    let base = format!("{}/latest", endpoint.trim_end_matches('/'));
    // A proxy would see the keys, or answer with its own machine's.
    let client = build(client_builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT))?;
    let token =
        text(client.put(format!("{base}/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 60)).await?;
    let ask = |role: &str| {
        let request = client.get(format!("{base}/meta-data/iam/security-credentials/{role}"));
        text(request.header("x-aws-ec2-metadata-token", token.trim()))
    };
    let roles = ask("").await?;
    let document = ask(roles.lines().next().ok_or_else(|| failed("this instance has no role"))?).await?;
    parse(&document).ok_or_else(|| failed("its answer holds no keys"))
}

pub(crate) fn parse(document: &str) -> Option<Keys> {
    let document: serde_json::Value = serde_json::from_str(document).ok()?;
    let field = |name: &str| document[name].as_str();
    Some(Keys {
        key: field("AccessKeyId")?.into(),
        secret: field("SecretAccessKey")?.into(),
        token: field("Token").map(Into::into),
        expires: field("Expiration").and_then(|time| humantime::parse_rfc3339(time).ok()),
    })
}

async fn text(request: RequestBuilder) -> Result<String> {
    let answer = async { request.send().await?.error_for_status()?.text().await };
    answer.await.map_err(|error| failed(&root_cause(error)))
}

fn failed(cause: &str) -> Error {
    Error::new(ErrorKind::PermissionDenied, format_args!("no keys from the instance metadata service: {cause}"))
}
