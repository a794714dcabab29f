//! The moves of a history.

use std::time::Duration;

use serde_json::json;
use tracing::info;

use super::History;
use crate::controller::tests::{
    model::{Kind, Obstacle, Setting},
    now,
};

impl History {
    pub async fn make_a_move(&mut self) {
        let count = self.world.cluster().workloads.len();
        let index = self.rng.usize(..count);
        let app = self.world.cluster().workloads[index].app.clone();
        let choice = self.rng.u8(..32);
        self.may_stay_halted |= matches!(choice, 9 | 14 | 16 | 20);
        // A pod that starts while the policy is down reads the live source, and its template's version is blamed.
        self.may_stay_halted |=
            matches!(choice, 21 | 22) && self.world.cluster().workloads.iter().any(|it| it.app.is_pinned);
        self.record_lost_at
            .take_if(|lost| *lost + 5.0 < now() && self.world.cluster().oracle.is_calm_since(now() - 5.0));
        match choice {
            0..=5 => self.write_any(),
            6..=8 => self.revert(None),
            9 => self.revert(Some(app.namespace)),
            10 => self.write(app.reads[0].0, "updatedAt", Setting::Good),
            11 => self.flap().await,
            12 | 13 => self.world.drain(index),
            14 => self.world.scale(index, self.rng.usize(..=3)),
            15 => self.autoscale(index).await,
            16 => self.obstruct(index),
            17 => self.world.hold(index, !app.is_held),
            18 => self.world.patch(index, json!({})),
            19 => self.world.replace(index),
            20 => self.replace_without_policy(index).await,
            21 if app.kind == Kind::Evicted => self.orphan_and_recreate(index),
            21 | 22 => self.lose_the_policy().await,
            23 | 25..=27 if self.record_lost_at.is_some() => {}
            23 => self.blind_the_watcher(app.kind),
            24 => self.delay_a_release(),
            25 => self.stop_a_watcher(),
            26 | 27 => self.kill_a_watcher().await,
            28 | 29 => self.lose_a_dependency(index),
            30 => _ = self.world.make_flaky(index),
            _ => _ = self.world.lose_node(index, self.rng.choice([20, 90]).unwrap()),
        }
    }

    /// Now and then, what no value causes: an alert, a neighbour's alert, or an outage of Prometheus.
    pub fn move_alerts(&mut self) {
        if self.world.options.checks.is_none() {
            return;
        }
        let (mut cluster, seconds) = (self.world.cluster(), self.rng.choice([8.0, 40.0, 200.0, 1e6]).unwrap());
        let namespace = self.rng.choice(&cluster.workloads).unwrap().app.namespace;
        match self.rng.u8(..8) {
            0 => {
                info!("an alert fires in {namespace} for {seconds} s");
                cluster.alerts.fire("Unrelated", namespace, None, seconds);
                // One that ends after a rollback looks just like the value's own.
                self.may_stay_halted = true;
            }
            1 => cluster.alerts.fire("Neighbour", namespace, Some("other-0"), seconds),
            2 => {
                info!("Prometheus is down for {seconds} s");
                cluster.alerts.down_until = Some(now() + seconds);
            }
            _ => {}
        }
    }

    pub fn write_any(&mut self) {
        let (source, key) = self.any_key();
        match self.rng.u8(..10) {
            3 | 5 | 7 if self.world.options.checks.is_some() => self.write(source, key, Setting::Errs),
            8 if self.world.options.checks.is_some() => {
                self.write(source, key, |number| Setting::ExitsAfter(15 + number))
            }
            0..=4 => self.write(source, key, Setting::Good),
            5 | 6 => self.write(source, key, Setting::Crashes),
            7 | 8 => self.write(source, key, Setting::Hangs),
            _ => self.write(source, key, |number| Setting::CollapsesAfter(5 + number)),
        }
    }

    /// Gives a key a value that it has never had, in every namespace.
    pub fn write(&mut self, source: &'static str, key: &'static str, value: fn(u32) -> Setting) {
        let cluster = self.world.cluster();
        let (namespace, _) = cluster.sources.all().into_iter().find(|(_, other)| *other == source).unwrap();
        self.writes.extend(cluster.sources.data(namespace, source).unwrap().get(key).map(|old| (source, key, *old)));
        drop(cluster);
        self.values += 1;
        self.world.set_everywhere(source, &[(key, value(self.values))]);
    }

    fn any_key(&mut self) -> (&'static str, &'static str) {
        let (_, source) = self.rng.choice(self.world.cluster().sources.all()).unwrap();
        (source, self.rng.choice(["a", "a", "b", "c"]).unwrap())
    }

    /// Undoes the last write, in one namespace or in all.
    fn revert(&mut self, namespace: Option<&'static str>) {
        let Some((source, key, old)) = self.writes.pop() else { return };
        match namespace.filter(|namespace| self.world.cluster().sources.data(namespace, source).is_some()) {
            Some(namespace) => self.world.set_in(&[namespace], source, &[(key, old)]),
            None => self.world.set_everywhere(source, &[(key, old)]),
        }
    }

    async fn flap(&mut self) {
        let ((source, key), period) = (self.any_key(), self.rng.choice([1.0, 3.0, 6.0]).unwrap());
        for _ in 0..self.rng.u8(3..6) {
            self.write(source, key, Setting::Good);
            self.world.run(period).await;
        }
    }

    async fn autoscale(&mut self, index: usize) {
        for replicas in [3, 2, 3, 2] {
            self.world.scale(index, replicas);
            self.world.run(4).await;
        }
    }

    fn obstruct(&mut self, index: usize) {
        let obstacle = self.rng.choice([Obstacle::Quota, Obstacle::NoNode, Obstacle::BadImage]);
        let workload = &mut self.world.cluster().workloads[index];
        workload.obstacle = obstacle.filter(|_| workload.obstacle.is_none());
        info!("the obstacle of {index} is {:?}", workload.obstacle);
    }

    /// Of one workload, or of all.
    fn lose_a_dependency(&mut self, index: usize) {
        let count = self.world.cluster().workloads.len();
        let affected = if self.rng.bool() { 0..count } else { index..index + 1 };
        self.world.outage(affected, self.rng.choice([5, 20, 35]).unwrap());
        // A pinned workload repeats its trial once, and a second failure stands.
        let has_pins = self.world.cluster().workloads.iter().any(|it| it.app.is_pinned);
        self.may_stay_halted |= std::mem::replace(&mut self.has_had_an_outage, true) && has_pins;
    }

    fn orphan_and_recreate(&mut self, index: usize) {
        if self.world.cluster().oracle.blind_until < now() {
            self.world.orphan_and_recreate(index);
            self.record_lost_at = Some(now());
        }
    }

    /// Only a watcher that sees the record go can bring it back.
    async fn replace_without_policy(&mut self, index: usize) {
        if self.world.cluster().oracle.is_calm_since(now()) {
            self.world.without_policy(4, |world| world.replace(index)).await;
            if self.rng.bool() {
                self.write_any();
            }
            self.world.run(10).await;
        }
    }

    async fn lose_the_policy(&mut self) {
        let seconds = self.rng.choice([5, 20, 50]).unwrap();
        if self.rng.bool() {
            self.write_any();
        }
        self.world.without_policy(seconds, |_| {}).await;
    }

    /// A watch goes quiet, or a new watcher's first list hangs.
    fn blind_the_watcher(&mut self, kind: Kind) {
        let plural = self.rng.choice(["configmaps", "secrets", kind.row().plural]).unwrap();
        if self.rng.bool() {
            info!("the watches of {plural} go quiet");
            self.world.cluster().storage.silence_watches(plural);
        } else {
            info!("the next list of {plural} hangs");
            self.world.cluster().network.hung_lists.insert(plural);
            self.world.restart_watcher();
        }
        let oracle = &mut self.world.cluster().oracle;
        oracle.disturb(70.0);
        if plural == kind.row().plural {
            oracle.blind_until = now() + 70.0;
        }
    }

    fn delay_a_release(&mut self) {
        let seconds = self.rng.choice([3, 8, 30]).unwrap();
        info!("the next release takes {seconds} s");
        self.world.cluster().network.release_delay = Some(Duration::from_secs(seconds));
    }

    /// As in a rolling update of the watcher.
    fn stop_a_watcher(&mut self) {
        self.world.start_watcher(&[]);
        self.world.stop_watcher(self.world.watchers.len() - 2);
    }

    async fn kill_a_watcher(&mut self) {
        self.world.kill_watcher(0);
        if self.rng.bool() {
            self.write_any();
            self.world.run(self.rng.f64() * 20.0).await;
        }
        self.world.start_watcher(&[]);
    }
}
