//! Seeded histories: a random cluster, random moves, and then a calm in which every change must arrive.
//! In every fourth, most workloads are pinned. Every third has checks, and alerts with and without a cause.
//!
//! `RESTAMP_HISTORIES` is how many to run, and `RESTAMP_SEED` the first. That alone runs one history, and
//! `RESTAMP_TRACE=info` prints what happens in it.

mod moves;
mod setup;

use std::{
    env,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use fastrand::Rng;

use super::{
    cluster::Cluster,
    model::{Kind, Pod, Setting},
    now,
    oracle::Tally,
    world::World,
};

const DEFAULT_COUNT: u64 = 100;

/// A thread stops after this many.
const MAX_FAILURES: usize = 50;

/// How soon after a change a workload that has not rolled says why.
const NAMED_WITHIN: f64 = 35.0;

/// When the last window of any history has opened for good, and the longest cooldown has ended.
const LONGEST_WAIT: u32 = 360;

struct History {
    world: World,
    rng: Rng,
    /// How many values have been made up.
    values: u32,
    /// Each write, with the value that the key had before.
    writes: Vec<(&'static str, &'static str, Setting)>,
    /// A failed workload may never pass with what another waits for, so a halt may rightly stand.
    may_stay_halted: bool,
    has_had_an_outage: bool,
    /// When a record was lost that may not be back yet. Only the watchers that ran then know it.
    record_lost_at: Option<f64>,
}

#[test]
fn every_history_keeps_the_promises() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) = number("RESTAMP_SEED").map_or((0, DEFAULT_COUNT), |seed| (seed, 1));
    let (count, next, start) = (number("RESTAMP_HISTORIES").unwrap_or(count), AtomicU64::new(first), Instant::now());
    let tally = Tally::default();
    let failing_seeds = || {
        let seeds =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < first + count);
        let fails =
            |seed: &u64| catch_unwind(|| run(*seed, &tally)).inspect_err(|_| eprintln!("in seed {seed}")).is_err();
        Vec::from_iter(seeds.filter(fails).take(MAX_FAILURES))
    };
    let failed = thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(failing_seeds)));
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    println!("{tally}");
    assert!(failed.is_empty(), "set RESTAMP_TRACE=info and RESTAMP_SEED to replay one of {failed:?}");
    println!("{count} histories kept the promises, in {:.1?}", start.elapsed());
}

fn run(seed: u64, tally: &Tally) {
    // The jitter of kube's back-offs.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut rng = Rng::with_seed(seed);
        let mut history = History {
            world: setup::world(&mut rng, seed % 4 == 3, seed.is_multiple_of(3)).await,
            rng,
            values: 0,
            writes: Vec::new(),
            may_stay_halted: false,
            has_had_an_outage: false,
            record_lost_at: None,
        };
        history.write_any();
        for _ in 0..history.rng.u32(2..10) {
            history.pause().await;
            history.make_a_move().await;
            history.move_alerts();
        }
        history.pause().await;
        history.mend_everything();
        history.await_delivery(tally).await;
    });
}

impl History {
    async fn pause(&mut self) {
        let longest = self.rng.choice([1.0, 5.0, 15.0, 15.0, 40.0, 90.0]).unwrap();
        self.world.run(self.rng.f64() * longest).await;
        self.check_that_waits_are_named();
    }

    fn check_that_waits_are_named(&self) {
        let cluster = self.world.cluster();
        let waiting = Vec::from_iter(
            (0..cluster.workloads.len())
                .filter(|it| cluster.oracle.has_waited(*it, &cluster.workloads[*it], NAMED_WITHIN)),
        );
        drop(cluster);
        for index in waiting {
            let has_event = !self.world.events(index, "RestampWaiting").is_empty();
            assert!(self.world.reasons()[index].is_some() && has_event, "at {:.1} s: {index} waits in silence", now());
        }
    }

    /// Ends all that a change may rightly wait for. An outage ends and a node returns by itself, and nobody helps.
    fn mend_everything(&mut self) {
        self.renew(|value| !matches!(value, Setting::Good(_)));
        let count = self.world.cluster().workloads.len();
        for index in 0..count {
            self.world.cluster().workloads[index].obstacle = None;
            if self.world.cluster().workloads[index].app.is_held {
                self.world.hold(index, false);
            }
        }
    }

    /// Gives each key that has such a value a new and good one.
    fn renew(&mut self, is_chosen: fn(&Setting) -> bool) {
        let copies = self.world.cluster().sources.all();
        for (namespace, source) in copies {
            let data = self.world.cluster().sources.data(namespace, source).unwrap().clone();
            for (key, _) in data.into_iter().filter(|(_, value)| is_chosen(value)) {
                self.write(source, key, Setting::Good);
            }
        }
    }

    /// Each workload may take a deadline and a bake, one after the other. With checks it may wait a deadline more.
    async fn await_delivery(&mut self, tally: &Tally) {
        let mut tally = Some(tally);
        let mut count_once = |world: &World| tally.take().map(|tally| tally.add(&world.cluster(), |_, _| true));
        let limits = self.world.options.limits;
        let deadlines = 1 + u32::from(self.world.options.checks.is_some());
        let turns =
            self.world.cluster().workloads.len() as u32 * (limits.deadline * deadlines + limits.bake).as_secs() as u32;
        for second in (0..LONGEST_WAIT + turns).step_by(5) {
            self.world.run(5).await;
            self.check_that_waits_are_named();
            if self.world.behind().is_empty() && self.world.reasons().iter().all(Option::is_none) {
                count_once(&self.world);
                return;
            }
            if second % 120 == 115 {
                self.delete_stuck_pods();
                if self.may_stay_halted && self.world.reasons().contains(&Some("halted".to_owned())) {
                    count_once(&self.world);
                    self.may_stay_halted = false;
                    self.renew(|_| true);
                }
            }
        }
        count_once(&self.world);
        panic!("{:?} never get their change; the reasons are {:?}", self.world.behind(), self.world.reasons());
    }

    /// Three kinds of pod are left to a person: a StatefulSet's unready one, unless it is a failed canary's; one
    /// that is unready on a value which was gone before restamp looked; and one that `status` names as not pinned.
    fn delete_stuck_pods(&self) {
        let Cluster { workloads, oracle, .. } = &mut *self.world.cluster();
        for (index, workload) in workloads.iter_mut().enumerate() {
            let (is_stateful, revision) = (workload.app.kind == Kind::StatefulSet, workload.revision);
            let is_stuck =
                |pod: &Pod| (is_stateful && pod.revision != revision) || oracle.has_read_the_unseen(index, pod);
            let is_unpinned = |pod: &Pod| !pod.spec.is_null() && pod.read.is_some() && pod.on_copies.is_empty();
            workload.pods.retain(|pod| (pod.is_ready || !is_stuck(pod)) && !is_unpinned(pod));
        }
    }
}
