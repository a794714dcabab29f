//! `restamp/order` on a Namespace, which is the default for its workloads. It is read while one of them waits.

use std::{collections::HashMap, time::Duration};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use kube::Client;
use tokio::time::Instant;

use crate::{
    cluster::error::RequestError,
    report::log,
    workload::{order, status::WaitCause},
};

const MAX_IN_FLIGHT: usize = 16;

/// How long a reading stands while workloads wait, and how much older than their wait it may be.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_HEAD_START: Duration = Duration::from_secs(5);

type Order = Result<Option<i32>, RequestError>;

struct Reading {
    /// `None` until the first answer.
    order: Option<(Order, Instant)>,
    is_in_flight: bool,
}

pub struct NamespaceOrders {
    client: Client,
    readings: HashMap<String, Reading>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, (String, Order)>>,
}

impl NamespaceOrders {
    pub fn new(client: Client) -> Self {
        Self { client, readings: HashMap::new(), in_flight: FuturesUnordered::new() }
    }

    /// For a workload that has waited since then. Starts a read if one is needed.
    pub fn order(&mut self, namespace: &str, wait_seen: Instant) -> Result<i32, WaitCause> {
        let last = self.readings.get(namespace).and_then(|reading| reading.order.clone());
        let last = last.filter(|(_, read)| *read + MAX_HEAD_START >= wait_seen);
        let is_fresh = last.as_ref().is_some_and(|(order, read)| {
            read.elapsed()
                < if matches!(order, Ok(_) | Err(RequestError::Forbidden { .. })) { MAX_AGE } else { MAX_HEAD_START }
        });
        if !is_fresh {
            self.read(namespace);
        }
        match last.ok_or(WaitCause::Preparing)?.0 {
            Ok(order) => order.ok_or(WaitCause::InvalidNamespaceOrder),
            Err(error @ RequestError::Forbidden { .. }) => {
                log::warn_once(&format!("restamp/order on a Namespace has no effect: {error}"));
                Ok(0)
            }
            Err(error) => Err(WaitCause::NamespaceUnread(error.to_string())),
        }
    }

    /// Waits for a read, or gives `None` at once if none is in flight.
    pub async fn next(&mut self) -> Option<()> {
        let (namespace, order) = self.in_flight.next().await?;
        let is_in_use = |reading: &Reading| reading.order.as_ref().is_none_or(|(_, read)| read.elapsed() < 2 * MAX_AGE);
        self.readings.retain(|_, reading| is_in_use(reading));
        self.readings.insert(namespace, Reading { order: Some((order, Instant::now())), is_in_flight: false });
        Some(())
    }

    fn read(&mut self, namespace: &str) {
        let reading = self.readings.entry(namespace.to_owned()).or_insert(Reading { order: None, is_in_flight: false });
        if !reading.is_in_flight && self.in_flight.len() < MAX_IN_FLIGHT {
            reading.is_in_flight = true;
            let (client, namespace) = (self.client.clone(), namespace.to_owned());
            self.in_flight
                .push(async move { (namespace.clone(), order::of_namespace(&client, &namespace).await) }.boxed_local());
        }
    }
}
