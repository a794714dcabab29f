//! Reads that a plan asks for and does not wait on. A later plan finds the answer.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::Instant;

use crate::cluster::error::RequestError;

const MAX_IN_FLIGHT: usize = 16;
const RETRY: Duration = Duration::from_secs(5);

/// With the time at which it was asked for.
pub type Answer<T> = (Result<T, RequestError>, Instant);

pub struct Reads<K, T> {
    /// An answer of this age is asked for again, and stands until the new one has come.
    max_age: Duration,
    answers: HashMap<K, Answer<T>>,
    asked: HashSet<K>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, (K, Answer<T>)>>,
}

impl<K: Clone + Eq + Hash + 'static, T> Reads<K, T> {
    pub fn new(max_age: Duration) -> Self {
        Self { max_age, answers: HashMap::new(), asked: HashSet::new(), in_flight: FuturesUnordered::new() }
    }

    /// An answer from `since` or later. Starts the read if one is needed.
    pub fn get<F>(&mut self, key: K, since: Instant, read: impl FnOnce() -> F) -> Option<&Answer<T>>
    where
        F: Future<Output = Result<T, RequestError>> + 'static,
    {
        let answer = self.answers.get(&key).filter(|(_, asked)| *asked >= since);
        let is_fresh = answer.is_some_and(|(result, asked)| {
            let is_lasting = matches!(result, Ok(_) | Err(RequestError::Forbidden { .. }));
            asked.elapsed() < if is_lasting { self.max_age } else { RETRY }
        });
        if !is_fresh && self.in_flight.len() < MAX_IN_FLIGHT && self.asked.insert(key.clone()) {
            let asked = Instant::now();
            self.in_flight.push(read().map(move |result| (key, (result, asked))).boxed_local());
        }
        answer
    }

    /// Waits for a read, or gives `None` at once if none is in flight.
    pub async fn next(&mut self) -> Option<()> {
        let (key, answer) = self.in_flight.next().await?;
        self.answers.retain(|_, (_, asked)| asked.elapsed() < 2 * self.max_age);
        self.asked.remove(&key);
        self.answers.insert(key, answer);
        Some(())
    }
}
