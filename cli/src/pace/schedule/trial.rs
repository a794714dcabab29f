//! The verdict on a released workload: it must finish in time, and then stay healthy for the bake.

use std::time::Duration;

use restamp_policy::{record::Verdict, workload::Progress};

use super::{Limits, Time, member::Observation};

/// A status may still tell of the last rollout's failure for a moment after the next has begun.
const GRACE: Duration = Duration::from_secs(10);

/// Keeps sums from overflowing, whatever time an edited record gives.
const LATEST: u64 = u64::MAX / 2;

const MIN_READ_GAP: Duration = Duration::from_millis(250);
const MAX_READ_GAP: Duration = Duration::from_secs(2);

/// A halt may last for days.
const FAILED_READ_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Bake {
    since: Time,
    generation: i64,
}

/// What has been seen of a workload since its release.
#[derive(Default)]
pub struct Trial {
    bake: Option<Bake>,
    /// When its release was seen to land, or when it was scaled or edited while it baked.
    began: Time,
    pub failure: Option<String>,
}

impl Trial {
    pub fn beginning(now: Time) -> Self {
        Self { began: now, ..Self::default() }
    }

    /// The record has the time at which a release was decided, and its touch may have had to queue.
    pub fn start(&self, released: u64) -> Time {
        self.began.max(Time::from_secs(released.min(LATEST)))
    }

    pub fn is_baking(&self) -> bool {
        self.bake.is_some()
    }

    /// The verdict after this observation. A failure stands until the workload has baked.
    pub fn judge(&mut self, released: u64, so_far: Verdict, observation: &Observation, limits: &Limits) -> Verdict {
        let Observation { at: now, generation, is_observed, .. } = *observation;
        let bake = self.bake.take();
        let is_late = now >= self.start(released) + limits.deadline;
        let failure = match (&observation.progress, bake) {
            // Until its controller has seen the release, the status is of the old pods.
            (Progress::Complete, None) if !is_observed => {
                is_late.then(|| "its controller has not taken up the rollout".to_owned())
            }
            (Progress::Complete, _) => {
                let mut bake = bake.unwrap_or(Bake { since: now, generation });
                bake.generation = if is_observed { generation } else { bake.generation };
                self.bake = Some(bake);
                return if now >= bake.since + limits.bake { Verdict::Passed } else { so_far };
            }
            (Progress::Inert(_), _) if so_far == Verdict::Pending => return Verdict::Exempt,
            (Progress::Inert(_), _) => None,
            (_, Some(bake)) if bake.generation != generation => {
                self.began = now;
                None
            }
            (Progress::Underway(why) | Progress::Failed(why), Some(_)) => Some(format!("degraded while baking: {why}")),
            (Progress::Failed(why), None) if is_observed && now >= self.start(released) + GRACE => Some(why.clone()),
            (Progress::Underway(why) | Progress::Failed(why), None) => {
                is_late.then(|| format!("not finished after {}: {why}", humantime::format_duration(limits.deadline)))
            }
        };
        if failure.is_some() && so_far == Verdict::Pending {
            self.failure = failure;
            return Verdict::Failed;
        }
        so_far
    }

    pub fn next_read(&self, last_read: Time, so_far: Verdict, limits: &Limits) -> Time {
        let gap = (limits.bake / 20).clamp(MIN_READ_GAP, MAX_READ_GAP);
        match self.bake {
            Some(bake) => (last_read + gap).min(bake.since + limits.bake),
            None if so_far == Verdict::Failed => last_read + FAILED_READ_GAP,
            None => last_read + gap,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::pace::schedule::world::LIMITS;

    fn given_up() -> Progress {
        Progress::Failed("it exceeded its progress deadline".to_owned())
    }

    /// Each case is a status that stays the same from the release on, which lands 50 s after it was decided.
    #[rstest]
    #[case::healthy(Progress::Complete, true, 30, Verdict::Passed)]
    #[case::healthy_but_of_the_old_pods(Progress::Complete, false, 120, Verdict::Failed)]
    #[case::unfinished(Progress::Underway(String::new()), true, 120, Verdict::Failed)]
    #[case::given_up_by_its_controller(given_up(), true, 10, Verdict::Failed)]
    #[case::given_up_before_the_release(given_up(), false, 120, Verdict::Failed)]
    #[case::paused(Progress::Inert(String::new()), true, 0, Verdict::Exempt)]
    fn the_verdict_comes_at_its_time(
        #[case] progress: Progress,
        #[case] is_observed: bool,
        #[case] second: u64,
        #[case] expected: Verdict,
    ) {
        let mut trial = Trial::beginning(Time::from_secs(50));
        let mut verdicts = (0..200).map(|second| {
            let status = Observation {
                at: Time::from_secs(50 + second),
                progress: progress.clone(),
                generation: 2,
                is_observed,
            };
            (second, trial.judge(0, Verdict::Pending, &status, &LIMITS))
        });
        assert_eq!(verdicts.find(|(_, verdict)| *verdict != Verdict::Pending), Some((second, expected)));
    }
}
