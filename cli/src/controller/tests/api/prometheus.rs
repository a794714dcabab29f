//! Prometheus, as far as the default check asks it.

use std::time::Duration;

use futures::{FutureExt, future::LocalBoxFuture};
use tokio::time::sleep;

use crate::{
    checks::{Prometheus, Series},
    cluster::error::RequestError,
    controller::tests::{NOON, cluster::Shared, now},
};

/// The client's.
const TIMEOUT: Duration = Duration::from_secs(10);

impl Prometheus for Shared {
    fn query(&self, query: &str, time: Option<u64>) -> LocalBoxFuture<'static, Result<Vec<Series>, RequestError>> {
        let alerts = &mut self.lock().alerts;
        let namespace = query.split("namespace=\"").nth(1).unwrap().trim_end_matches("\"}");
        let time = time.map_or(now(), |time| time as f64 - NOON.as_second() as f64);
        let series = alerts.firing(namespace, time).map(|labels| Series { labels: labels.clone() }).collect();
        alerts.queries += 1;
        match alerts.is_down() {
            true => {
                let delay = if alerts.hangs { TIMEOUT } else { Duration::ZERO };
                sleep(delay).map(|()| Err(RequestError::Other("cannot reach Prometheus".to_owned()))).boxed_local()
            }
            false => sleep(Duration::from_millis(20)).map(|()| Ok(series)).boxed_local(),
        }
    }
}
