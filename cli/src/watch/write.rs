//! Write: the knocks in flight.

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use kube::Client;

use super::decide::Visit;
use crate::{
    failure::Failure,
    touch::{Knock, Touched},
};

/// A visit, and what came of it.
pub type Knocked = (Visit, Result<Touched, Failure>);

pub struct Knocks {
    client: Client,
    dry_run: bool,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, Knocked>>,
}

impl Knocks {
    pub fn new(client: Client, dry_run: bool) -> Self {
        Self { client, dry_run, in_flight: FuturesUnordered::new() }
    }

    pub fn send(&mut self, visit: Visit) {
        let (client, dry_run) = (self.client.clone(), self.dry_run);
        self.in_flight.push(Box::pin(async move {
            let knock = Knock::new(&client, &visit.workload).seen(visit.glimpse);
            let result = knock.may_roll(visit.may_roll).dry_run(dry_run).send().await;
            (visit, result)
        }));
    }

    pub fn count(&self) -> usize {
        self.in_flight.len()
    }

    /// The next to end, or `None` at once if none is in flight.
    pub async fn next(&mut self) -> Option<Knocked> {
        self.in_flight.next().await
    }
}
