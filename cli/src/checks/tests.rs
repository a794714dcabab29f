use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request};
use axum_server::tls_rustls::RustlsConfig;
use clap::Parser;
use http::{StatusCode, request::Parts};
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::*;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    options: CheckOptions,
}

fn checks(flags: &[&str]) -> Result<Checks> {
    Ok(Line::try_parse_from([&["watch"], flags].concat())?.options.into_checks()?.unwrap())
}

/// A server on loopback with one answer. Gives its address, and the requests that it has had.
async fn server(status: u16, body: String) -> (String, Arc<Mutex<Vec<Parts>>>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (address, seen) = (listener.local_addr().unwrap().to_string(), requests.clone());
    let answer = async move |request: Request| {
        seen.lock().unwrap().push(request.into_parts().0);
        (StatusCode::from_u16(status).unwrap(), body)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    (address, requests)
}

fn vector(series: Value) -> String {
    json!({"status": "success", "data": {"resultType": "vector", "result": [{"metric": series, "value": [1, "1"]}]}})
        .to_string()
}

fn series(labels: Value) -> Series {
    serde_json::from_value(json!({"metric": labels})).unwrap()
}

#[rstest]
#[case("http://ADDRESS", "/api/v1/query")]
#[case(" \"http://ADDRESS/prometheus/\"\n", "/prometheus/api/v1/query")]
#[case("http://ADDRESS/select/0/prometheus/api/v1/query", "/select/0/prometheus/api/v1/query")]
#[tokio::test]
async fn a_query_goes_to_the_api_as_text(#[case] url: &str, #[case] path: &str) {
    let (address, requests) = server(200, vector(json!({"a": "b"}))).await;
    let checks = checks(&["--prometheus-url", &url.replace("ADDRESS", &address)]).unwrap();
    assert_eq!(checks.prometheus.query("up{a=\"&b #\"}", Some(5)).await, Ok(vec![series(json!({"a": "b"}))]));
    let expected = format!("{path}?query=up%7Ba%3D%22%26b+%23%22%7D&timeout=10s&time=5");
    assert_eq!(requests.lock().unwrap()[0].uri.to_string(), expected);
}

#[tokio::test]
async fn headers_follow_their_secret() {
    let ((address, requests), folder) = (server(200, vector(json!({}))).await, TempDir::new().unwrap());
    fs::create_dir(folder.path().join("..data")).unwrap();
    fs::write(folder.path().join("Authorization"), "Bearer one\r\n").unwrap();
    fs::write(folder.path().join("X-Scope-OrgID"), "\u{feff}shop").unwrap();
    let (url, headers) = (format!("http://{address}"), folder.path().to_str().unwrap());
    let checks = checks(&["--prometheus-url", &url, "--prometheus-headers", headers]).unwrap();
    checks.prometheus.query("up", None).await.unwrap();
    fs::write(folder.path().join("Authorization"), "Bearer two").unwrap();
    checks.prometheus.query("up", None).await.unwrap();
    let requests = requests.lock().unwrap();
    let sent =
        requests.iter().map(|it| ["authorization", "x-scope-orgid"].map(|name| it.headers[name].to_str().unwrap()));
    assert_eq!(Vec::from_iter(sent), [["Bearer one", "shop"], ["Bearer two", "shop"]]);
}

#[rstest]
#[case(400, json!({"status": "error", "error": "parse error\nfor hunter2 at 127.0.0.1"}).to_string(), "refuses the query: parse error for … at …")]
#[case(401, "no such token: hunter2".to_owned(), "Prometheus answers 401 Unauthorized")]
#[case(302, String::new(), "Prometheus answers 302 Found")]
#[case(200, "<html>hunter2</html>".to_owned(), "not one of Prometheus' query API")]
#[case(200, json!({"data": {"resultType": "scalar", "result": [1, "1"]}}).to_string(), "a check needs series")]
#[case(200, vector(json!({"a": "b".repeat(1 << 20)})), "more than 1 MiB")]
#[tokio::test]
async fn an_error_names_its_cause_and_no_credential(#[case] status: u16, #[case] body: String, #[case] cause: &str) {
    let ((address, _), folder) = (server(status, body).await, TempDir::new().unwrap());
    fs::write(folder.path().join("Authorization"), "Bearer hunter2").unwrap();
    let (url, headers) = (format!("http://{address}/hunter2"), folder.path().to_str().unwrap());
    let checks = checks(&["--prometheus-url", &url, "--prometheus-headers", headers]).unwrap();
    let error = checks.prometheus.query("up", None).await.unwrap_err().to_string();
    assert!(error.contains(cause) && !error.contains("hunter2") && !error.contains("127.0.0.1"), "{error}");
}

#[rstest]
#[tokio::test]
async fn only_the_given_ca_is_trusted(#[values(true, false)] is_its_ca: bool) {
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let (listener, folder) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let (url, ca) = (format!("https://{}", listener.local_addr().unwrap()), folder.path().join("ca.crt"));
    fs::write(&ca, if is_its_ca { &own } else { &other }.cert.pem()).unwrap();
    let checks = checks(&["--prometheus-url", &url, "--prometheus-ca-file", ca.to_str().unwrap()]).unwrap();
    let tls = RustlsConfig::from_pem(own.cert.pem().into(), own.signing_key.serialize_pem().into()).await.unwrap();
    let router = Router::new().fallback(async || vector(json!({})));
    listener.set_nonblocking(true).unwrap();
    tokio::spawn(axum_server::from_tcp_rustls(listener, tls).unwrap().serve(router.into_make_service()));
    match checks.prometheus.query("up", None).await {
        Ok(found) => assert!(is_its_ca && found.len() == 1),
        Err(error) => assert!(!is_its_ca && error.to_string().contains("certificate"), "{error}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let checks = checks(&["--prometheus-url", &format!("http://{}/hunter2", silent.local_addr().unwrap())]).unwrap();
    let error = checks.prometheus.query("up", None).await.unwrap_err().to_string();
    assert!(error.contains("timed out") && !error.contains("hunter2"), "{error}");
}

#[rstest]
#[case(&["--prometheus-url=hunter2.test:9090"], "must start with https://")]
#[case(&["--check=errors=up"], "--prometheus-url")]
#[case(&["--prometheus-url=http://hunter2.test", "--check=up{job=\"a\"}"], "expected NAME=PROMQL")]
#[case(&["--prometheus-url=http://hunter2.test", "--check=errors= "], "has no query")]
#[case(&["--prometheus-url=http://hunter2.test", "--check=errors=up{pod=~\"$pod\"}"], "has $pod; the variables are")]
#[case(&["--prometheus-url=http://hunter2.test", "--prometheus-ca-file=Cargo.toml"], "has no PEM certificate")]
#[case(&["--prometheus-url=http://hunter2.test", "--prometheus-headers=missing"], "cannot read missing")]
fn a_wrong_flag_is_refused_with_its_cause(#[case] flags: &[&str], #[case] cause: &str) {
    let error = format!("{:#}", checks(flags).err().unwrap());
    assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
}

#[test]
fn names_go_into_a_query_as_text() {
    let check: Check = r#" a = f(up{n="$namespace",w="${workload}",p=~"$pods"}, "$1") "#.parse().unwrap();
    let query = check.query_for(&WorkloadId::for_tests("StatefulSet", "shop", "db.v1"));
    assert_eq!(query, r#"f(up{n="shop",w="db.v1",p=~"db[.]v1-[0-9]+"}, "$1")"#);
    let query = check.query_for(&WorkloadId::for_tests("StatefulSet", "a\"} or $pods", "db"));
    assert!(query.starts_with(r#"f(up{n="a_} or $pods","#), "{query}");
}

/// The names are of the forms that Kubernetes' controllers give.
#[rstest]
#[case("Deployment", "web", "web-678959478d-plw9k", true)]
#[case("Deployment", "web", "web-api-678959478d-plw9k", false)]
#[case("Deployment", "web", "web-db-plw9k", false)]
#[case("Deployment", "web", "web-0", false)]
#[case("StatefulSet", "web", "web-12", true)]
#[case("StatefulSet", "web", "web-1-0", false)]
#[case("DaemonSet", "web", "web-plw9k", true)]
#[case("DaemonSet", "web", "web-678959478d-plw9k", false)]
#[case(
    "Deployment",
    "kube-prometheus-stack-with-a-long-name-state-metrics",
    "kube-prometheus-stack-with-a-long-name-state-metrics-67895plw9k",
    true
)]
#[case("Widget", "web", "web-anything", true)]
fn a_series_counts_unless_it_names_anothers_pod(
    #[case] kind: &str,
    #[case] name: &str,
    #[case] pod: &str,
    #[case] counts: bool,
) {
    let pods = PodNames::of(&WorkloadId::for_tests(kind, "shop", name));
    assert_eq!(series(json!({"pod": pod})).id(&pods).is_some(), counts);
}

#[test]
fn a_series_is_the_same_on_the_pod_that_replaces_one() {
    let pods = PodNames::of(&WorkloadId::for_tests("StatefulSet", "shop", "db"));
    let id = |labels| series(labels).id(&pods).unwrap();
    let before = id(json!({"alertname": "Slow", "pod": "db-0", "instance": "10.0.0.1:80"}));
    assert_eq!(before, id(json!({"alertname": "Slow", "pod": "db-1", "instance": "10.0.0.2:80"})));
    assert_ne!(before, id(json!({"alertname": "Errors", "pod": "db-0", "instance": "10.0.0.1:80"})));
    assert_ne!(id(json!({"instance": "a"})), id(json!({"instance": "b"})));
}

#[test]
fn labels_come_out_as_one_short_line() {
    let text = series(json!({"alertname": "A\u{1b}[2J\nB", "path": "é".repeat(500)})).to_string();
    assert!(text.starts_with("A [2J B{path=\"éé") && text.ends_with('…') && text.len() < 210, "{text}");
}
