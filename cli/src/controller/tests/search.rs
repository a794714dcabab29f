//! An exhaustive search: from each state of a change, every sequence of ordinary moves up to a length, and then a fix.
//!
//! `RESTAMP_MOVES` is that length, and also adds the moves' variants, for which a debug build is too slow.
//! `RESTAMP_CASE`, such as `Halted Undo Restart(1)`, runs one case, and `RESTAMP_TRACE=info` prints what happens in it.

mod moves;
mod referee;

use std::{
    collections::BTreeMap,
    env, fmt,
    panic::catch_unwind,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use self::{
    moves::{Move, State},
    referee::Referee,
};
use super::{
    model::{APP, App, Kind, Pod, Setting},
    now,
    oracle::Tally,
    world::World,
};

const DEFAULT_MOVES: usize = 2;

/// It is read live, whereas [`APP`] is pinned.
const SECRET: &str = "secret/db";

/// In seconds, as are the next five.
const BAKE: u32 = 3;
const DEADLINE: u32 = 30;

/// An outage, or the loss of a node.
const FAULT: u32 = 20;

/// Enough for a verdict on the first move, and too little for a change to arrive.
const BETWEEN_MOVES: u32 = 10;

/// A world in which no template and no pod has changed for this long has come to rest.
const REST: f64 = 12.0;

/// Each workload may take a deadline and a bake, one after the other, once the window is open.
const LONGEST: u32 = 60 + 3 * (DEADLINE + BAKE);

#[derive(Clone)]
struct Case {
    state: State,
    moves: Vec<Move>,
}

/// A case as it is played.
struct Play {
    world: World,
    referee: Referee,
    /// How many values have been made up.
    values: u32,
    /// The values that writes have replaced, with their sources.
    replaced: Vec<(&'static str, Setting)>,
}

enum Outcome {
    Passed,
    /// Its last move wrote nothing, so a shorter case stands for it and for all that begin with it.
    Idle,
    Failed(String),
}

#[test]
fn every_sequence_of_moves_keeps_the_rules() {
    let tally = Tally::default();
    if let Ok(text) = env::var("RESTAMP_CASE") {
        let Outcome::Failed(why) = Case::parse(&text).run(&tally) else { return };
        panic!("{why}");
    }
    let length = env::var("RESTAMP_MOVES").ok().map(|text| text.parse().unwrap());
    let moves = if length.is_some() { &Move::ALL[..] } else { &Move::ALL[..Move::ONE_OF_EACH] };
    let (start, mut count, mut failures) = (Instant::now(), 0, Vec::new());
    let mut cases = Vec::from(State::ALL.map(|state| Case { state, moves: Vec::new() }));
    for _ in 0..=length.unwrap_or(DEFAULT_MOVES) {
        let mut longer = Vec::new();
        for (case, outcome) in run_all(&cases, &tally) {
            match outcome {
                Outcome::Idle => continue,
                Outcome::Passed => {}
                Outcome::Failed(why) => failures.push(format!("RESTAMP_CASE='{case}' {why}")),
            }
            count += 1;
            longer.extend(moves.iter().map(|next| Case { moves: [&case.moves[..], &[*next]].concat(), ..*case }));
        }
        cases = longer;
    }
    failures.iter().rev().for_each(|failure| println!("{failure}"));
    println!("{} of {count} cases failed, in {:.1?}\n{tally}", failures.len(), start.elapsed());
    assert!(failures.is_empty(), "set RESTAMP_TRACE=info and RESTAMP_CASE to replay one; the shortest are last");
}

/// On each core, and in the order of the cases.
fn run_all<'a>(cases: &'a [Case], tally: &Tally) -> Vec<(&'a Case, Outcome)> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(numbers.map_while(|number| Some((number, cases.get(number)?.run(tally)))))
    };
    let outcomes = thread::scope(|scope| {
        let threads = Vec::from_iter((0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)));
        BTreeMap::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    cases.iter().zip(outcomes.into_values()).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.state)?;
        self.moves.iter().try_for_each(|it| write!(formatter, " {it:?}"))
    }
}

impl Case {
    fn parse(text: &str) -> Self {
        fn named<T: Copy + fmt::Debug>(all: &[T], word: &str) -> T {
            *all.iter().find(|it| format!("{it:?}") == word).unwrap_or_else(|| panic!("{word} is none of {all:?}"))
        }
        let mut words = text.split_whitespace();
        let state = named(&State::ALL, words.next().unwrap_or_default());
        Self { state, moves: words.map(|word| named(&Move::ALL, word)).collect() }
    }

    fn run(&self, tally: &Tally) -> Outcome {
        catch_unwind(|| {
            // The jitter of kube's back-offs.
            fastrand::seed(0);
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_time().start_paused(true).build().unwrap().block_on(self.play(tally))
        })
        .unwrap_or_else(|panic| Outcome::Failed(panic.downcast::<String>().map_or("a panic".to_owned(), |why| *why)))
    }

    async fn play(&self, tally: &Tally) -> Outcome {
        let mut play = Play::new(self.state).await;
        play.reach(self.state).await;
        for (number, next) in self.moves.iter().enumerate() {
            if number > 0 {
                play.wait(BETWEEN_MOVES).await;
            }
            if !play.make(*next).await {
                return Outcome::Idle;
            }
        }
        play.come_to_rest().await;
        play.await_good_values(tally).await;
        play.fix().await;
        Outcome::Passed
    }
}

impl Play {
    /// Workload 0 is a Deployment and the canary, 1 a StatefulSet, and 2 a Deployment that few moves touch.
    async fn new(state: State) -> Self {
        let apps = [Kind::Deployment, Kind::StatefulSet, Kind::Deployment].map(|kind| App {
            kind,
            replicas: 1,
            reads: vec![(APP, &["a"]), (SECRET, &["a"])],
            is_pinned: true,
            live: &[SECRET],
            keeps_history: true,
            windows: if state == State::Waiting { &[(1, 600)] } else { &[] },
            ..App::paced(&[])
        });
        let key = json!({"secretDigestKey": {"namespace": "restamp", "name": "digest", "key": "key"}});
        let mut world = World::with_settings(apps, key);
        world.options.limits.bake = Duration::from_secs(BAKE.into());
        world.options.limits.deadline = Duration::from_secs(DEADLINE.into());
        let world = world.started().await;
        Self { referee: Referee::new(&world), world, values: 0, replaced: Vec::new() }
    }

    async fn wait(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.world.run(1).await;
            self.referee.look(&self.world, None);
        }
    }

    /// Gives up after [`LONGEST`], and tells whether it came to hold.
    async fn wait_until(&mut self, holds: impl Fn(&Self) -> bool) -> bool {
        for _ in 0..LONGEST {
            if holds(self) {
                return true;
            }
            self.wait(1).await;
        }
        false
    }

    async fn come_to_rest(&mut self) {
        let is_open = |play: &Self| play.world.cluster().workloads[0].app.is_in_window(now() - 5.0);
        let is_at_rest = |play: &Self| {
            let patience = if play.referee.unreturned(&play.world).is_some() { referee::VERDICT } else { 0.0 };
            is_open(play) && play.referee.last_stir + REST + patience < now()
        };
        if !self.wait_until(is_at_rest).await {
            referee::fail("pods keep being replaced".to_owned());
        }
        if let Some(index) = self.referee.unreturned(&self.world) {
            referee::fail(format!("{index} has failed, and is not back on its good version with all pods ready"));
        }
    }

    async fn await_good_values(&mut self, tally: &Tally) {
        let missing = |play: &Self| {
            let mut owed = play.referee.owed(&play.world).into_iter();
            owed.find(|(index, value)| !play.world.running_on(*value).contains(index))
        };
        self.wait_until(|play| missing(play).is_none()).await;
        let owed = self.referee.owed(&self.world);
        tally.add(&self.world.cluster(), |index, value| owed.contains(&(index, value)));
        if let Some((index, value)) = missing(self) {
            referee::fail(format!("{index} never gets {value:?}; the reasons are {:?}", self.world.reasons()));
        }
    }

    /// Writes good values, and takes back what else the moves left in a change's way.
    async fn fix(&mut self) {
        self.make(Move::GoodMap).await;
        if referee::present(&self.world, SECRET).keeps_pods_unready() {
            self.make(Move::GoodSecret).await;
        }
        for index in 0..3 {
            let app = self.world.cluster().workloads[index].app.clone();
            if app.is_held {
                self.world.hold(index, false);
            }
            if app.replicas == 0 {
                self.world.scale(index, 1);
            }
            if referee::has_broken_image(&self.world.cluster().workloads[index]) {
                self.make(Move::Image(index)).await;
            }
        }
        let fix = referee::present(&self.world, APP);
        let has_arrived = |play: &Self| {
            play.delete_stuck_pods();
            play.world.running_on(fix).len() == 3 && play.world.behind().is_empty()
        };
        if !self.wait_until(has_arrived).await {
            let (fixed, reasons) = (self.world.running_on(fix), self.world.reasons());
            referee::fail(format!("the fix reaches only {fixed:?}; the reasons are {reasons:?}"));
        }
    }

    /// Kubernetes leaves a StatefulSet's unready pod to a person. restamp replaces one that failed on its copy.
    fn delete_stuck_pods(&self) {
        let is_stuck = |pod: &Pod| pod.crashes() && !pod.on_copies.iter().any(|it| it.2.keeps_pods_unready());
        let workload = &mut self.world.cluster().workloads[1];
        let revision = workload.revision;
        workload.pods.retain(|pod| pod.revision == revision || !is_stuck(pod));
    }
}
