//! Lets a fuzzer reach the parsers of what servers send, without a server.

use crate::refusal::Refusal;
use crate::{object, s3};

/// Reads an answer as each thing that it could be.
pub fn parse_answer(response: &reqwest::Response, body: &str) {
    let _ = (Refusal::parse(response, body).into_failure(""), object::content_range(response));
    let _ = (s3::list::parse(body), s3::instance::parse(body));
}
