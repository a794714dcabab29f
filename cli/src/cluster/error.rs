//! Failed requests, in words that are safe to show.

use std::error::Error;

use kube::{api::ApiResource, core::Status};
use tokio::time::error::Elapsed;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("not allowed to {verb} {resource}; grant that permission")]
    Forbidden { verb: &'static str, resource: String },
    /// An admission policy said no, in these words.
    #[error("{0}")]
    Denied(String),
    #[error("another client keeps writing the object; try again")]
    Conflict,
    /// The API server's validation refuses the object.
    #[error("{0} (422)")]
    Invalid(String),
    /// To an eviction: a disruption budget has no room.
    #[error("{0}")]
    TooManyRequests(String),
    #[error("not found")]
    NotFound,
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("{0}")]
    Other(String),
}

impl RequestError {
    pub fn of(error: &kube::Error, verb: &'static str, resource: &ApiResource) -> Self {
        match error {
            kube::Error::Api(status) if is_denial(status) => Self::Denied(status.message.clone()),
            kube::Error::Api(status) if status.code == 403 && cause(status).starts_with("User \"") => {
                let resource = [&*resource.plural, &resource.group].join(".").trim_end_matches('.').to_owned();
                Self::Forbidden { verb, resource }
            }
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 422 => Self::Invalid(status.message.clone()),
            kube::Error::Api(status) if status.code == 429 => Self::TooManyRequests(status.message.clone()),
            kube::Error::Service(cause) if cause.is::<Elapsed>() => Self::TimedOut,
            _ => Self::Other(describe(error)),
        }
    }
}

/// A policy chooses its own code and words, so only the API server's words before them tell.
/// A policy that timed out or crashed is answered for with 500, and has not said no.
fn is_denial(status: &Status) -> bool {
    let is_webhook = status.message.starts_with("admission webhook \"");
    status.code < 500 && (is_webhook || cause(status).starts_with("ValidatingAdmissionPolicy '"))
}

/// What follows `deployments.apps "web" is forbidden: `.
fn cause(status: &Status) -> &str {
    status.message.split_once("forbidden: ").map_or("", |(_, cause)| cause)
}

pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        // It would quote the response, and a Secret's annotations can hold its content.
        kube::Error::SerdeError(_) => "the API server's response cannot be decoded".to_owned(),
        kube::Error::Service(cause) if cause.is::<Elapsed>() => RequestError::TimedOut.to_string(),
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            let root = std::iter::successors(error.source(), |cause| Error::source(*cause)).last();
            format!("cannot reach the API server: {}", root.unwrap_or(error))
        }
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use rstest::rstest;

    use super::*;

    const RBAC: &str = r#"deployments.apps "web" is forbidden: User "ann" cannot patch resource "deployments""#;

    fn failure(code: u16, message: &str) -> RequestError {
        let error = kube::Error::Api(Status::failure(message, "").with_code(code).boxed());
        RequestError::of(&error, "patch", &ApiResource::erase::<Deployment>(&()))
    }

    #[test]
    fn a_missing_right_is_named() {
        assert_eq!(failure(403, RBAC).to_string(), "not allowed to patch deployments.apps; grant that permission");
    }

    #[rstest]
    fn a_denial_keeps_its_words_whatever_they_are(
        #[values(
            r#"admission webhook "freeze.example.com" denied the request"#,
            r#"deployments.apps "web" is forbidden: ValidatingAdmissionPolicy 'freeze' with binding 'all' denied request"#
        )]
        frame: &str,
        #[values("you cannot deploy today", RBAC)] words: &str,
        #[values(403, 404, 422)] code: u16,
    ) {
        let message = format!("{frame}: {words}");
        assert_eq!(failure(code, &message), RequestError::Denied(message));
    }

    #[test]
    fn a_policy_that_timed_out_has_not_denied() {
        let message = r#"admission webhook "restamp" denied the request: execution deadline exceeded"#;
        assert_eq!(failure(500, message), RequestError::Other(format!("{message} (500)")));
    }

    #[test]
    fn a_response_that_cannot_be_decoded_is_not_quoted() {
        let error = serde_json::from_str::<u8>("\"hunter2\"").unwrap_err();
        assert!(error.to_string().contains("hunter2"));
        assert!(!describe(&kube::Error::SerdeError(error)).contains("hunter2"));
    }
}
