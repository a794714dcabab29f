//! Follows the guides from their own text: each `sh` block must succeed, and each `console` block print what it shows.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{
        eventually,
        manual::{all_blocks, blocks, commands, lines, steps},
    },
    project_root,
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{Node, Reader, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    an_alert_stops_a_helm_upgrade_a_secret_rotates_and_other_controllers_do_their_work,
    the_move_from_reloader_restarts_nothing,
    the_argo_cd_and_flux_manifests_name_a_chart_and_values_that_the_cluster_accepts,
];

/// These write nothing, and are repeated until the controllers have caught up with the page.
const QUESTIONS: [&str; 5] = ["restamp status", "restamp explain", "restamp uses", "kubectl get", "kubectl logs"];
const PATIENCE: Duration = Duration::from_secs(60);

/// In a `console` block, a line that stands for any lines. At the end of a line, it stands for the rest.
const ANYTHING: &str = "…";

fn an_alert_stops_a_helm_upgrade_a_secret_rotates_and_other_controllers_do_their_work(node: &Node) {
    let (reader, guide) = (node.reader(), "docs/safe-rollouts.md");
    let [publish, install] = Node::readme_commands();
    assert_eq!(commands("install", "make publish").trim_end(), publish, "the node was published to as the README says");
    assert!(blocks(guide, "sh")[1].starts_with(install.trim_end()), "it installs as the README");
    install_reloader(&reader);
    let mut differences = follow(&reader, guide);
    for (name, level) in [("api", "warn"), ("cart", "warn"), ("web", "warn"), ("report", "info")] {
        app::wait_for_output(&reader.kubectl, name, &format!("level={level}\n"));
    }
    differences.extend(follow(&reader, "docs/rotate-secrets.md"));
    for question in ["restamp explain", "get pods", "sync -A"] {
        reader.run(&commands("on-call", question)).ok();
    }
    differences.extend(follow(&reader, "docs/other-controllers.md"));

    // What Flagger does to its primary at a promotion.
    let promotion = json!({
        "metadata": {"annotations": null},
        "spec": {"template": {"metadata": {"annotations": {"flagger-id": "2"}}}},
    });
    reader.kubectl.run(&["patch", "deployment/report", "--type=merge", "--patch", &promotion.to_string()]);
    app::set_level(&reader.kubectl, "error");
    app::wait_for_output(&reader.kubectl, "report", "level=error\n");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn the_move_from_reloader_restarts_nothing(node: &Node) {
    let reader = node.reader_in_shop();
    let kubectl = &reader.kubectl;
    install_reloader(&reader);
    // The workload has what Reloader leaves on it.
    let mut web = app::deployment("web");
    web["metadata"]["annotations"] = json!({"reloader.stakater.com/auto": "true"});
    web["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "STAKATER_APP_CONFIGMAP", "value": "1"}]);
    app::set_level(kubectl, "0");
    kubectl.apply(&[web]);
    app::wait_until_rolled_out(kubectl, "deployment/web");
    let template = || kubectl.get("deployment/web")["spec"]["template"].take();
    let before = template();

    assert_eq!(follow(&reader, "docs/migration.md"), [""; 0]);
    eventually("the workload is adopted", || {
        kubectl.get("deployment/web")["metadata"]["annotations"]["restamp/record"].is_string()
    });
    assert_eq!(template(), before);
    app::set_level(kubectl, "1");
    app::wait_until_started_with(kubectl, "web", "1");
}

/// A release with no pods stands in for Reloader's.
fn install_reloader(reader: &Reader) {
    reader.run("helm create old; helm install reloader ./old -n reloader --create-namespace --set replicaCount=0").ok();
}

/// Neither controller runs here. Both render the chart with Helm, which is what this does.
fn the_argo_cd_and_flux_manifests_name_a_chart_and_values_that_the_cluster_accepts(node: &Node) {
    let reader = node.reader();
    reader.run("kubectl create namespace restamp").ok();
    let manifests = blocks("docs/install.md", "yaml").join("---\n");
    let manifests = manifests.split("---\n").map(|text| yaml_serde::from_str::<Value>(text).unwrap());
    let [application, repository, release] = Vec::from_iter(manifests).try_into().unwrap();
    let (source, repository) = (&application["spec"]["source"], &repository["spec"]);
    let recommended = fs::read(project_root().join("examples/recommended-values.yaml")).unwrap();
    let recommended: Value = yaml_serde::from_slice(&recommended).unwrap();
    for (chart, version, values) in [
        (&source["repoURL"], &source["targetRevision"], &source["helm"]["valuesObject"]),
        (&repository["url"], &repository["ref"]["tag"], &release["spec"]["values"]),
    ] {
        assert_eq!(*values, recommended);
        let render = format!("helm template restamp {chart} --version {version} -n restamp --output-dir out");
        reader.run(&format!("{render} -f examples/recommended-values.yaml")).ok();
        let applied = reader.run("kubectl apply --server-side --dry-run=server -n restamp -R -f out").ok().stdout;
        assert!(applied.contains("mutatingwebhookconfiguration"), "{applied}");
    }
}

/// Gives each output that differs from the page, so that one run shows them all.
fn follow(reader: &Reader, page: &str) -> Vec<String> {
    let mut differences = Vec::new();
    for (language, block) in all_blocks(page) {
        if language == "sh" {
            reader.run(&block).ok();
            if block.starts_with("helm install restamp") {
                reader.wait_for_release();
            }
        } else if language == "console" {
            differences.extend(steps(&block).filter_map(|(command, shown)| difference(reader, command, shown)));
        }
    }
    differences
}

fn difference(reader: &Reader, command: &str, shown: &str) -> Option<String> {
    let (start, is_question) = (Instant::now(), QUESTIONS.iter().any(|question| command.starts_with(question)));
    loop {
        let printed = reader.run(&format!("exec 2>&1; {command}")).stdout;
        if fits(&lines(shown), &lines(&printed)) {
            return None;
        }
        if !is_question || start.elapsed() > PATIENCE {
            let difference = format!("$ {command}\n{printed}");
            eprintln!("The page differs from:\n{difference}");
            return Some(difference);
        }
        sleep(Duration::from_millis(500));
    }
}

fn fits(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([line, rest @ ..], _) if line == ANYTHING => (0..=printed.len()).any(|skip| fits(rest, &printed[skip..])),
        ([line, rest @ ..], [found, later @ ..]) => {
            line.strip_suffix(ANYTHING).map_or(line == found, |start| found.starts_with(start)) && fits(rest, later)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}
