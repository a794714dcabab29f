//! One restart over time: when it has stood still for too long, when to try again, and what to report.

use std::time::Duration;

use tokio::time::Instant;

use super::step::{CreatedJob, Outcome, RestartState};
use crate::{cluster::error::RequestError, report::EventKind};

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(15);

pub struct RestartTracker {
    deadline: Duration,
    /// When to try the next step.
    pub due: Instant,
    pub sources: Vec<String>,
    pub is_over: bool,
    created_job: CreatedJob,
    /// The last outcome, and when it was first seen.
    last: Option<(Outcome, Instant)>,
    /// The workload was seen anew during this step, which may have read an older version.
    is_outdated: bool,
    reported_wait: Option<String>,
    is_stopped: bool,
}

impl RestartTracker {
    /// A restart that makes no progress for `deadline` counts as stopped.
    pub fn new(deadline: Duration) -> Self {
        Self {
            deadline,
            due: Instant::now(),
            sources: Vec::new(),
            is_over: false,
            created_job: None,
            last: None,
            is_outdated: false,
            reported_wait: None,
            is_stopped: false,
        }
    }

    /// The workload has been written, and still has a pending restart.
    pub fn look_again(&mut self) {
        (self.due, self.is_outdated) = (self.due.min(Instant::now()), true);
    }

    pub fn start_step(&mut self) -> CreatedJob {
        self.is_outdated = false;
        self.created_job
    }

    /// Gives what there is to report.
    pub fn finish_step(
        &mut self,
        result: Result<Outcome, RequestError>,
        created_job: CreatedJob,
        sources: Option<Vec<String>>,
    ) -> Vec<(EventKind, String)> {
        let outcome = self.judge(result.unwrap_or_else(|error| Outcome::Stayed(state_after(&error))));
        self.is_over =
            !self.is_outdated && matches!(outcome, Outcome::Finished(_) | Outcome::Stayed(RestartState::Done(_)));
        self.created_job = created_job;
        if let Some(sources) = sources {
            self.sources = sources;
        }
        self.events(outcome)
    }

    /// The outcome, or a stop if the restart has been at this point for too long.
    pub(super) fn judge(&mut self, outcome: Outcome) -> Outcome {
        let unchanged = self.last.take().filter(|(last, _)| *last == outcome);
        let standstill = self.last.insert(unchanged.unwrap_or_else(|| (outcome.clone(), Instant::now()))).1.elapsed();
        // A new Job must get on record before it can be gone. Otherwise, the longer nothing has happened,
        // the less often it is worth looking.
        let is_new_step = matches!(outcome, Outcome::Stepped(_)) && standstill < MIN_PAUSE;
        self.due =
            Instant::now() + if is_new_step { Duration::ZERO } else { (standstill / 4).clamp(MIN_PAUSE, MAX_PAUSE) };
        match outcome {
            Outcome::Stayed(RestartState::Underway(text)) if standstill > self.deadline => {
                let deadline = humantime::format_duration(self.deadline);
                Outcome::Stayed(RestartState::Stopped(format!("no progress for {deadline}: {text}")))
            }
            outcome => outcome,
        }
    }

    /// What of a judged outcome has not been reported. A stop lasts until something is achieved, since a
    /// crashing pod looks like a starting one between its crashes.
    fn events(&mut self, outcome: Outcome) -> Vec<(EventKind, String)> {
        let was_stopped = self.is_stopped;
        let (kind, text) = match outcome {
            Outcome::Stepped(text) => (Some(EventKind::Restarting), text),
            Outcome::Finished(text) => (Some(EventKind::Restarted), text),
            Outcome::Stayed(RestartState::Done(text)) => (None, text),
            Outcome::Stayed(RestartState::Stopped(text)) if !was_stopped => {
                self.is_stopped = true;
                return vec![(EventKind::RestartStopped, text)];
            }
            Outcome::Stayed(RestartState::Waiting(text)) if self.reported_wait.as_ref() != Some(&text) => {
                self.reported_wait = Some(text.clone());
                return vec![(EventKind::RestartWaiting, text)];
            }
            Outcome::Stayed(_) => return Vec::new(),
        };
        (self.is_stopped, self.reported_wait) = (false, None);
        let resumed = was_stopped.then(|| (EventKind::RestartResumed, format!("no longer stopped: {text}")));
        resumed.into_iter().chain(kind.map(|kind| (kind, text))).collect()
    }
}

pub(super) fn state_after(error: &RequestError) -> RestartState {
    match error {
        RequestError::Forbidden { .. } | RequestError::Denied(_) | RequestError::Invalid(_) => {
            RestartState::Stopped(error.to_string())
        }
        _ => RestartState::Underway(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn stayed(state: fn(String) -> RestartState) -> Outcome {
        Outcome::Stayed(state("why".to_owned()))
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_should_go_on_by_itself_runs_out_of_time() {
        let stopped = Outcome::Stayed(RestartState::Stopped("no progress for 10m: why".to_owned()));
        for (outcome, later) in
            [(stayed(RestartState::Underway), stopped), (stayed(RestartState::Waiting), stayed(RestartState::Waiting))]
        {
            let mut tracker = RestartTracker::new(Duration::from_secs(600));
            for _ in 0..3 {
                assert_eq!(tracker.judge(outcome.clone()), outcome);
                advance(Duration::from_secs(299)).await;
            }
            assert_eq!(tracker.judge(outcome), later);
        }
    }

    #[tokio::test]
    async fn a_crash_loop_is_one_stop_and_a_wait_is_reported_once() {
        let mut tracker = RestartTracker::new(Duration::MAX);
        let outcomes = [
            RestartState::Waiting,
            RestartState::Waiting,
            RestartState::Stopped,
            RestartState::Underway,
            RestartState::Stopped,
        ];
        let outcomes =
            outcomes.map(stayed).into_iter().chain([Outcome::Stepped(String::new()), Outcome::Finished(String::new())]);
        let reported = Vec::from_iter(outcomes.flat_map(|outcome| tracker.events(outcome)).map(|(kind, _)| kind));
        assert_eq!(
            reported,
            [
                EventKind::RestartWaiting,
                EventKind::RestartStopped,
                EventKind::RestartResumed,
                EventKind::Restarting,
                EventKind::Restarted
            ]
        );
    }
}
