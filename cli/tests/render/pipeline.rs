//! What `render` tells a pipeline, and how it fails one.

use std::process::{Command, Stdio};

use rstest::rstest;

use crate::{APP, documents, render, run};

fn untracked() -> String {
    APP.replace("restamp/track", "team")
}

/// The example with no Secret among the manifests.
fn without_secret() -> String {
    [documents()[0], documents()[2]].join("---\n")
}

#[rstest]
#[case::tracked(APP.to_owned(), "Stamped 1 of 1 workload.\n")]
#[case::stamped_before(render(APP).stdout, "Stamped 1 of 1 workload.\n")]
#[case::untracked(untracked(), "Stamped 0 of 1 workload.\n")]
#[case::both(format!("{APP}---\n{}", untracked()), "Stamped 1 of 2 workloads.\n")]
#[case::no_source_at_hand(documents()[2].to_owned(), "Stamped 0 of 1 workload.\n")]
#[case::nothing(String::new(), "Stamped 0 of 0 workloads.\n")]
fn standard_error_ends_with_a_count(#[case] input: String, #[case] expected: &str) {
    let run = render(input);
    assert!(run.code == Some(0) && run.stderr.ends_with(expected), "{run:?}");
}

#[rstest]
#[case::no_settings("", "all", true)]
#[case::over_the_settings("track: annotated", "all", true)]
#[case::back_again("track: all", "annotated", false)]
fn the_track_flag_takes_the_place_of_the_setting(#[case] settings: &str, #[case] track: &str, #[case] stamps: bool) {
    assert_eq!(run(untracked(), settings, &["--track", track]).template() == render(APP).template(), stamps);
}

#[test]
fn strict_turns_a_warning_into_a_failure_with_no_output() {
    assert_eq!(run(APP, "", &["--strict"]).objects(), render(APP).objects());
    for input in [without_secret(), APP.replace("restamp/track: \"true\"", "restamp/trak: \"true\"")] {
        let (lenient, strict) = (run(&input, "", &[]), run(&input, "", &["--strict"]));
        assert_eq!((lenient.code, strict.code, &*strict.stdout), (Some(0), Some(1), ""));
        assert!(strict.stderr.starts_with("warning: standard input:"), "{strict:?}");
    }
}

#[rstest]
#[case::required(
    without_secret(),
    "",
    "warning",
    "secret/db: it is not among the manifests, so it is left to the policy; required"
)]
#[case::optional(without_secret().replace("{name: db}", "{name: db, optional: true}"), "", "note", "secret/db: it is not among the manifests, so it is left to the policy; optional")]
#[case::named(APP.replace("restamp/track: \"true\"", "restamp/also: secret/x"), "", "note", "secret/x: it is not among the manifests, so it is left to the policy; optional")]
#[case::root_certificate(
    format!("{APP}      volumes: [{{name: v, projected: {{sources: [{{configMap: {{name: kube-root-ca.crt}}}}]}}}}]\n"),
    "", "note", "configmap/kube-root-ca.crt: the cluster publishes it in every namespace"
)]
#[case::digest_key(APP.to_owned(), "secretDigestKey: {namespace: ops, name: key, key: k}", "warning", "secret/db: secretDigestKey cannot be read")]
#[case::class(
    format!("{APP}      volumes: [{{name: v, csi: {{driver: secrets-store.csi.k8s.io, volumeAttributes: {{secretProviderClass: db}}}}}}]\n"),
    "sourceKinds: [ConfigMap, Secret, SecretProviderClass]", "note", "secretproviderclass/db: only a cluster has its versions"
)]
fn only_what_pods_need_fails_strict(
    #[case] input: String,
    #[case] settings: &str,
    #[case] level: &str,
    #[case] expected: &str,
) {
    let run = run(input, settings, &["--strict"]);
    let lines = Vec::from_iter(run.stderr.lines());
    assert!(lines.len() == 2 && lines[0].starts_with(level) && lines[0].contains(expected), "{run:?}");
    assert_eq!(run.code, Some((level == "warning").into()));
}

#[test]
fn standard_input_is_not_read_twice() {
    let run = run(APP, "", &["--owner=-"]);
    assert!(run.code == Some(2) && run.stderr.contains("only one of"), "{run:?}");
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, APP.replace("debug", &"longer than a pipe holds ".repeat(8000))).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_restamp"));
    let mut child =
        command.args(["render", "--secret-digest=plain"]).arg(file.path()).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
#[rstest]
#[case::documents("", "---\n{apiVersion: v1, kind: A, spec: SPEC}\n", "")]
#[case::yaml_list("kind: List\nitems:\n", "- {apiVersion: v1, kind: A, spec: SPEC}\n", "")]
#[case::json_list(r#"{"apiVersion": "v1", "kind": "AList", "items": ["#, r#"{"spec": SPEC},"#, "{}]}")]
fn memory_stays_within_eight_times_the_input(#[case] head: &str, #[case] object: &str, #[case] tail: &str) {
    const KIBIBYTES_AT_REST: usize = 4 << 10;
    let spec = format!("[{}1]", r#"{"name": "value"}, "#.repeat(50));
    let input = [head, &object.replace("SPEC", &spec).repeat(500), tail].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &input).unwrap();
    let script = format!(r#"ulimit -d {} && exec "$0" render "$1""#, KIBIBYTES_AT_REST + 8 * input.len() / 1024);
    let output =
        Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_restamp")]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches("name: value").count(), 50 * 500);
}
