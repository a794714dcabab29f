//! One restart over time: when it has stood still for too long, when to look again, and what is news.

use std::time::Duration;

use tokio::time::Instant;

use super::{RestartState, Turn};

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum News {
    Step,
    Done,
    Waiting,
    Stopped,
    Resumed,
    /// A request failed, and is tried again.
    Failed,
}

impl News {
    /// `None` for what belongs only in the log.
    pub fn event_reason(self) -> Option<&'static str> {
        match self {
            Self::Step => Some("Restarting"),
            Self::Done => Some("Restarted"),
            Self::Waiting => Some("RestartWaiting"),
            Self::Stopped => Some("RestartStopped"),
            Self::Resumed => Some("RestartResumed"),
            Self::Failed => None,
        }
    }
}

pub(super) struct Course {
    patience: Duration,
    last: Option<Turn>,
    /// When `last` was first seen.
    since: Instant,
    told_wait: Option<String>,
    is_stopped: bool,
}

impl Course {
    pub fn new(patience: Duration) -> Self {
        Self { patience, last: None, since: Instant::now(), told_wait: None, is_stopped: false }
    }

    /// The turn, or a stop if the restart has been at this point for too long.
    pub fn judge(&mut self, turn: Turn) -> Turn {
        if self.last.as_ref() != Some(&turn) {
            (self.last, self.since) = (Some(turn.clone()), Instant::now());
        }
        match turn {
            Turn::Stayed(RestartState::Underway(text)) if self.since.elapsed() > self.patience => {
                let patience = humantime::format_duration(self.patience);
                Turn::Stayed(RestartState::Stopped(format!("no progress for {patience}: {text}")))
            }
            turn => turn,
        }
    }

    /// The longer nothing has happened, the less often it is worth looking.
    pub fn pause(&self) -> Duration {
        (self.since.elapsed() / 4).clamp(MIN_PAUSE, MAX_PAUSE)
    }

    /// What of a judged turn has not been told. A stop lasts until something is achieved, since a
    /// crashing pod looks like a starting one between its crashes.
    pub fn news(&mut self, turn: Turn) -> Vec<(News, String)> {
        let was_stopped = self.is_stopped;
        let (news, text) = match turn {
            Turn::Stepped(text) => (Some(News::Step), text),
            Turn::Finished(text) => (Some(News::Done), text),
            Turn::Stayed(RestartState::Done(text)) => (None, text),
            Turn::Stayed(RestartState::Stopped(text)) if !was_stopped => {
                self.is_stopped = true;
                return vec![(News::Stopped, text)];
            }
            Turn::Stayed(RestartState::Waiting(text)) if self.told_wait.as_ref() != Some(&text) => {
                self.told_wait = Some(text.clone());
                return vec![(News::Waiting, text)];
            }
            Turn::Stayed(_) => return Vec::new(),
        };
        (self.is_stopped, self.told_wait) = (false, None);
        let resumed = was_stopped.then(|| (News::Resumed, format!("no longer stopped: {text}")));
        resumed.into_iter().chain(news.map(|news| (news, text))).collect()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn stayed(standing: fn(String) -> RestartState) -> Turn {
        Turn::Stayed(standing("why".to_owned()))
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_should_go_on_by_itself_runs_out_of_time() {
        let stopped = Turn::Stayed(RestartState::Stopped("no progress for 10m: why".to_owned()));
        for (turn, later) in
            [(stayed(RestartState::Underway), stopped), (stayed(RestartState::Waiting), stayed(RestartState::Waiting))]
        {
            let mut course = Course::new(Duration::from_secs(600));
            for _ in 0..3 {
                assert_eq!(course.judge(turn.clone()), turn);
                advance(Duration::from_secs(299)).await;
            }
            assert_eq!(course.judge(turn), later);
        }
    }

    #[tokio::test]
    async fn a_crash_loop_is_one_stop_and_a_wait_is_told_once() {
        let mut course = Course::new(Duration::MAX);
        let turns = [
            RestartState::Waiting,
            RestartState::Waiting,
            RestartState::Stopped,
            RestartState::Underway,
            RestartState::Stopped,
        ];
        let turns = turns.map(stayed).into_iter().chain([Turn::Stepped(String::new()), Turn::Finished(String::new())]);
        let told = Vec::from_iter(turns.flat_map(|turn| course.news(turn)).map(|(news, _)| news));
        assert_eq!(told, [News::Waiting, News::Stopped, News::Resumed, News::Step, News::Done]);
    }
}
