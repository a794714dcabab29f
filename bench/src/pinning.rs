//! What pinning costs: a Pod's review, and the watcher's memory.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{ControlPlane, Installation, Kubectl, ReviewClient, ServerKind, eventually},
    objects::{config_map, creation, deployment},
};
use serde_json::{Value, json};

use crate::{
    controller::peak_mebibytes,
    estate::{create_all, sum},
    report::{absolute, heading, ratio},
    reviews::{NAMESPACE, content, workload},
    server::{TYPICAL_ROUNDS, medians},
};

const SOURCE_BYTES: usize = 2048;

/// Past the first sweep for copies that nothing names.
const SWEEP: Duration = Duration::from_secs(15);

pub async fn measure(baselines: &Path, count: usize) -> Result<()> {
    let (plane, kind) = (ControlPlane::start(), ServerKind::detect());
    let values = json!({"pinning": {"enabled": true}, "settings": {"pin": "configMaps"}, "watcher": {"rate": 0}});
    let chart = Installation::render(NAMESPACE, &values);
    chart.grant(&plane);
    let (admin, _server) = (plane.admin(NAMESPACE), chart.serve(kind, &plane, NAMESPACE));
    let (watcher, _) = chart.start_watcher(&chart.watcher_account(&plane));
    heading(&format!("Pinning, through {kind}"));

    let sources =
        Vec::from_iter((0..3).map(|index| config_map(&format!("typical-{index}"), content(SOURCE_BYTES, index))));
    admin.send(&["create"], &sources);
    admin.run(&["create", "serviceaccount", "default"]);
    admin.send(&["create"], &[workload(json!({"restamp/track": "true"}), &sources)]);
    let copies = wait_for_copies(&admin, sources.len());
    let mut pod = admin.get("deployment/web")["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), "web".into());
    let mut plain = pod.clone();
    plain["metadata"]["annotations"] = json!({"checksum/configmap-app": "0"});
    ensure!(reviews_of(&admin, &pod).await? == 1.0, "a pinned Pod did not reach the policy");
    absolute("reviews of a Pod with no pin", "", reviews_of(&admin, &plain).await?, Some(0.0));

    let mut policies = json!({"restamp": chart.policy_entry(kind, &plane)});
    policies["lookups"] = policies["restamp"].clone();
    policies["lookups"]["module"] = kind.module_url(&baselines.join("lookups.wasm"), plane.folder()).into();
    policies["lookups"]["settings"] =
        json!({"sources": Value::from_iter(copies.iter().map(|name| json!(["ConfigMap", NAMESPACE, name])))});
    let server = chart.start_server(kind, &plane, &policies);
    let request = creation(NAMESPACE, pod);
    let reviews = ReviewClient::connect(&plane, &server).await?;
    let times = medians(&reviews, [("restamp", true), ("lookups", false)], &request, TYPICAL_ROUNDS).await?;
    ratio("a Pod with 3 pins of 2 KiB, over its look-ups", "ms", times, None);
    drop(server);

    let (client, names) = (admin.client().await?, || (0..count).map(|index| format!("app-{index}")));
    for version in 0..2 {
        let sources = Vec::from_iter(names().map(|name| config_map(&name, content(SOURCE_BYTES, version))));
        sources.chunks(200).for_each(|chunk| _ = admin.send(&["apply", "--server-side"], chunk));
        let workloads =
            names().filter(|_| version == 0).map(|name| deployment(&name, json!({"restamp/track": "true"}), &[&name]));
        create_all(&client, workloads.map(|it| (format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments"), it)))
            .await?;
        wait_for_copies(&admin, copies.len() + count * (version + 1));
    }
    tokio::time::sleep(SWEEP).await;
    let measure = format!("the watcher's peak memory, with {count} pinned workloads and a change of each");
    absolute(&measure, "MiB", peak_mebibytes(watcher.id())?, Some(35.0));
    Ok(())
}

fn wait_for_copies(admin: &Kubectl, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    eventually(&format!("there are {count} copies"), || {
        std::thread::sleep(Duration::from_secs(1));
        let table = admin.run(&["get", "configmaps", "--selector=restamp/copy", "--no-headers"]).stdout;
        names = Vec::from_iter(table.lines().filter_map(|line| line.split(' ').next()).map(String::from));
        names.len() == count
    });
    names
}

/// How often the API server calls a webhook of restamp's for this Pod, by its own count.
async fn reviews_of(admin: &Kubectl, pod: &Value) -> Result<f64> {
    let client = admin.client().await?;
    let calls = async || {
        let metrics = client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        sum(&metrics, "apiserver_admission_webhook_request_total", &[r#"operation="CREATE""#.to_owned()])
    };
    let before = calls().await?;
    admin.send(&["create", "--dry-run=server"], std::slice::from_ref(pod));
    Ok(calls().await? - before)
}
