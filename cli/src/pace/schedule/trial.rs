//! The verdict on a released workload: it must finish in time, and then stay healthy for the bake.

use std::time::Duration;

use restamp_policy::{record::Verdict, workload::Progress};

use super::{Limits, Time, member::Observation};

/// A status may still tell of the last rollout's failure for a moment after the next has begun.
const GRACE: Duration = Duration::from_secs(10);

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
    /// When it was scaled or edited while it baked, which gives it a new deadline.
    disturbed: Time,
    pub failure: Option<String>,
}

impl Trial {
    pub fn is_baking(&self) -> bool {
        self.bake.is_some()
    }

    /// The verdict after this observation. A failure stands until the workload has baked.
    pub fn judge(&mut self, released: Time, so_far: Verdict, observation: &Observation, limits: &Limits) -> Verdict {
        let Observation { at: now, generation, is_observed, .. } = *observation;
        let bake = self.bake.take();
        let is_late = now >= released.max(self.disturbed) + limits.deadline;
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
                self.disturbed = now;
                None
            }
            (Progress::Underway(why) | Progress::Failed(why), Some(_)) => Some(format!("degraded while baking: {why}")),
            (Progress::Failed(why), None) if is_observed && now >= released + GRACE => Some(why.clone()),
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
