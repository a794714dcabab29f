//! Failed requests, in words that are safe to show.

use std::error::Error;

use kube::api::ApiResource;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub(crate) enum Failure {
    #[error("not allowed to {verb} {resource}; grant that right")]
    MissingRight { verb: &'static str, resource: String },
    #[error("not found")]
    NotFound,
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub fn of(error: &kube::Error, verb: &'static str, resource: &ApiResource) -> Self {
        match error {
            // An admission policy refuses with 403 too, in other words than RBAC's.
            kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => {
                let resource = [&*resource.plural, &resource.group].join(".").trim_end_matches('.').to_owned();
                Self::MissingRight { verb, resource }
            }
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            _ => Self::Other(describe(error)),
        }
    }
}

pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        // It would quote the response, and a Secret's annotations can hold its content.
        kube::Error::SerdeError(_) => "the API server's response cannot be decoded".to_owned(),
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            let root = std::iter::successors(error.source(), |cause| Error::source(*cause)).last();
            format!("cannot reach the API server: {}", root.unwrap_or(error))
        }
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_that_cannot_be_decoded_is_not_quoted() {
        let error = serde_json::from_str::<u8>("\"hunter2\"").unwrap_err();
        assert!(error.to_string().contains("hunter2"));
        assert!(!describe(&kube::Error::SerdeError(error)).contains("hunter2"));
    }
}
