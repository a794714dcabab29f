//! Reviews through the policy server, with look-ups from a real API server.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{ControlPlane, Installation, ReviewClient, ServerKind},
    module::Module,
    objects::{deployment, secret},
};
use serde_json::{Value, json};

use crate::{
    controller::peak_mebibytes,
    estate::create_all,
    report::{Samples, heading, ratio},
    reviews::{Case, NAMESPACE, content},
};

pub const TYPICAL_ROUNDS: usize = 1500;
const LARGE_ROUNDS: usize = 100;
const HELM_RELEASES: usize = 300;
const RELEASE_BYTES: usize = 300 * 1024;

pub async fn measure(baselines: &Path) -> Result<()> {
    let (plane, kind) = (ControlPlane::start(), ServerKind::detect());
    let chart = Installation::render(NAMESPACE, &json!({}));
    chart.grant(&plane);
    let key = plane.admin(NAMESPACE).get(&format!("secret/{NAMESPACE}-restamp-digest-key"));
    let cases = Case::standard(&Module::load(&Module::default_path())?, &key);

    let mut policies = json!({"restamp": chart.policy_entry(kind, &plane)});
    let mut add_baseline = |name: &str, file: &str, settings: Value| {
        policies[name] = policies["restamp"].clone();
        policies[name]["module"] = kind.module_url(&baselines.join(file), plane.folder()).into();
        policies[name]["settings"] = settings;
    };
    add_baseline("accept", "accept.wasm", json!({}));
    for (index, case) in cases.iter().enumerate() {
        plane.admin(NAMESPACE).send(&["create"], &case.sources);
        add_baseline(&format!("lookups-{index}"), "lookups.wasm", case.lookup_settings());
    }
    let server = chart.start_server(kind, &plane, &policies);
    let client = ReviewClient::connect(&plane, &server).await?;

    heading(&format!("Through {kind}, over a policy that only makes the same look-ups"));
    for (index, case) in cases.iter().enumerate() {
        let (rounds, target) = if index == 0 {
            (TYPICAL_ROUNDS, Some(1.2))
        } else {
            (LARGE_ROUNDS, (case.sources.len() == 1).then_some(1.8))
        };
        for (state, request, patches) in
            [("none changed", &case.unchanged, false), ("one changed", &case.changed, true)]
        {
            let times =
                medians(&client, [("restamp", patches), (&format!("lookups-{index}"), false)], request, rounds).await?;
            ratio(&format!("{}, {state}", case.label), "ms", times, target);
        }
    }
    let times = medians(&client, [("restamp", false), ("accept", false)], &cases[0].untracked, TYPICAL_ROUNDS).await?;
    ratio("untracked, over a policy that accepts at once", "ms", times, None);
    drop(server);
    measure_pattern(&plane, &chart).await
}

/// A list makes the policy server keep what it lists, and Helm's releases are a namespace's largest Secrets.
async fn measure_pattern(plane: &ControlPlane, chart: &Installation) -> Result<()> {
    let admin = plane.admin(NAMESPACE);
    let releases = (0..HELM_RELEASES).map(|index| {
        let mut release = secret(&format!("sh.helm.release.v1.app.v{index}"), content(RELEASE_BYTES, index));
        release["type"] = "helm.sh/release.v1".into();
        release
    });
    let secrets = releases.chain([secret("db-main", content(2048, 0))]);
    create_all(
        &admin.client().await?,
        secrets.map(|secret| (format!("/api/v1/namespaces/{NAMESPACE}/secrets"), secret)),
    )
    .await?;

    let peak_with = |names: &str| {
        let server = chart.serve(ServerKind::detect(), plane, NAMESPACE);
        let workload = deployment("web", json!({"secret.reloader.stakater.com/reload": names}), &[]);
        let admitted = admin.send(&["create", "--dry-run=server", "--output=json"], &[workload]);
        ensure!(admitted.stdout.contains("checksum/secret-db-main"), "{names} did not stamp: {}", admitted.stderr);
        peak_mebibytes(server.process.id())
    };
    heading(&format!("The policy server among {HELM_RELEASES} Helm releases of {} KiB", RELEASE_BYTES / 1024));
    ratio(
        "peak memory with a Secret pattern, over a plain name",
        "MiB",
        [peak_with("db-.*")?, peak_with("db-main")?],
        Some(1.3),
    );
    Ok(())
}

/// Takes turns, and checks each answer, since a failed look-up would be quick. Each policy comes with
/// whether it is to patch.
pub async fn medians(
    client: &ReviewClient,
    policies: [(&str, bool); 2],
    request: &Value,
    rounds: usize,
) -> Result<[f64; 2]> {
    let request = request.to_string();
    let mut runs = policies.map(|(policy, patches)| (format!("/validate/{policy}"), patches, Samples::default()));
    for _ in 0..rounds {
        for (path, patches, samples) in &mut runs {
            let start = Instant::now();
            let answer = client.post(path, &request).await?;
            samples.add_milliseconds_since(start);
            let is_right = answer.contains(r#""allowed":true"#)
                && answer.contains("JSONPatch") == *patches
                && !answer.contains("cannot read");
            ensure!(is_right, "{path} answered {answer}");
        }
    }
    Ok(runs.map(|(_, _, samples)| samples.median()))
}
