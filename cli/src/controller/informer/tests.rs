use std::{convert::Infallible, sync::Mutex, time::Duration};

use http::{Request, Response};
use kube::{Client, client::Body};
use rstest::rstest;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::*;
use crate::cluster::transport::with_limits;

const REFUSED: &str = "{\n\"message\": \"secrets is forbidden: User \\\"x\\\" cannot do that\"\n}\n";
const TOO_LARGE: &str = r#"{"type":"ERROR","object":{"code":504,"message":"Timeout: Too large resource version"}}"#;

/// An API server whose watches never show a write.
#[derive(Default)]
struct Server {
    items: Vec<Value>,
    list_fault: Option<(u16, &'static str)>,
    watch_fault: Option<(u16, &'static str)>,
    lists: usize,
}

struct World {
    server: Arc<Mutex<Server>>,
    informers: Informers,
}

impl World {
    fn new(kind: Origin, server: Server) -> Self {
        let shared = Arc::new(Mutex::new(server));
        let server = shared.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let is_watch = request.uri().query().unwrap().contains("watch=true");
            let mut server = server.lock().unwrap();
            server.lists += usize::from(!is_watch);
            let list = json!({"metadata": {"resourceVersion": "1"}, "items": server.items}).to_string();
            let (code, body) = match if is_watch { server.watch_fault } else { server.list_fault } {
                Some((code, body)) => (code, body.to_owned()),
                None => (200, if is_watch { String::new() } else { list }),
            };
            async move {
                sleep(Duration::from_millis(100)).await;
                Ok::<_, Infallible>(Response::builder().status(code).body(Body::from(body.into_bytes())).unwrap())
            }
        });
        let client = with_limits(Client::new(service, "default"));
        let connection = Connection { client, namespaces: Vec::new(), extra_kinds: Default::default() };
        let mut informers = Informers::new(connection, &[kind]);
        informers.has_discovered = true;
        Self { server: shared, informers }
    }

    /// The writes and failures that are seen in this time.
    async fn run(&mut self, seconds: u64) -> Vec<String> {
        let (end, mut seen) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
        while let Ok(Some(events)) = timeout_at(end, self.informers.next()).await {
            seen.extend(events.into_iter().filter_map(|event| match event {
                InformerEvent::SourceWritten { source, exists: true, .. } => Some(format!("{source} written")),
                InformerEvent::SourceWritten { source, exists: false, .. } => Some(format!("{source} deleted")),
                InformerEvent::Failed(_, error) => Some(error.to_string()),
                _ => None,
            }));
        }
        seen
    }

    async fn changes_between(kind: Origin, before: Vec<Value>, after: Vec<Value>) -> Vec<String> {
        let mut world = Self::new(kind, Server { items: before, ..Server::default() });
        assert_eq!(world.run(5).await, [""; 0]);
        world.server.lock().unwrap().items = after;
        world.informers.list_again();
        world.run(5).await
    }
}

fn object(name: &str, version: u32) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": version.to_string()}})
}

fn class_status(pod: &str, version: u32, secret_version: &str) -> Value {
    let mut status = object(pod, version);
    status["status"] =
        json!({"secretProviderClassName": "vault", "objects": [{"id": "db", "version": secret_version}]});
    status
}

#[rstest]
#[case::unchanged(vec![object("db", 1)], &[])]
#[case::written(vec![object("db", 2)], &["shop/secret/db written"])]
#[case::replaced_by_another(vec![object("tls", 1)], &["shop/secret/tls written", "shop/secret/db deleted"])]
#[tokio::test(start_paused = true)]
async fn a_new_list_shows_what_the_watch_missed(#[case] after: Vec<Value>, #[case] expected: &[&str]) {
    assert_eq!(World::changes_between(Origin::Secret, vec![object("db", 1)], after).await, expected);
}

#[rstest]
#[case::rewritten_as_it_was("v1", &[])]
#[case::rotated_to_what_another_pod_has("v2", &["shop/secretproviderclass/vault written"])]
#[tokio::test(start_paused = true)]
async fn a_class_is_written_when_a_pods_versions_change(#[case] mounted: &str, #[case] expected: &[&str]) {
    let before = vec![class_status("a", 1, "v1"), class_status("b", 2, "v2")];
    let after = vec![class_status("a", 3, mounted), class_status("b", 2, "v2")];
    assert_eq!(World::changes_between(Origin::SecretProviderClass, before, after).await, expected);
}

#[rstest]
#[case::refused_on_many_lines(403, REFUSED, "not allowed to watch secrets; grant that permission", false)]
#[case::proxy(502, "<html>\n</html>\n", "Bad Gateway (502)", false)]
#[case::restored(200, TOO_LARGE, "Timeout: Too large resource version (504)", true)]
#[case::damaged(200, "\"hunter2\"\n", "the API server's response cannot be decoded", true)]
#[tokio::test(start_paused = true)]
async fn a_failed_watch_is_named_and_lists_again_where_it_cannot_go_on(
    #[case] code: u16,
    #[case] body: &'static str,
    #[case] expected: &str,
    #[case] lists_again: bool,
) {
    let mut world = World::new(Origin::Secret, Server { watch_fault: Some((code, body)), ..Server::default() });
    assert_eq!(world.run(5).await[0], expected);
    assert_eq!(world.server.lock().unwrap().lists > 1, lists_again);
}

#[tokio::test(start_paused = true)]
async fn it_is_not_ready_while_a_watch_is_refused() {
    let mut world = World::new(Origin::Secret, Server { watch_fault: Some((403, REFUSED)), ..Server::default() });
    world.run(10).await;
    assert!(!world.informers.is_ready());
    world.server.lock().unwrap().watch_fault = None;
    world.run(100).await;
    assert!(world.informers.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_refused_list_backs_off_and_leaves_its_sources_out_of_reach() {
    let mut world = World::new(Origin::Secret, Server { list_fault: Some((403, REFUSED)), ..Server::default() });
    // 0.8 s, doubling up to 30 s, and each up to twice as long.
    assert!((5..=7).contains(&world.run(60).await.len()));
    assert!(world.informers.watched_sources().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_kind_of_source_that_is_not_installed_does_not_keep_it_from_being_ready() {
    let mut world =
        World::new(Origin::SecretProviderClass, Server { list_fault: Some((404, "")), ..Server::default() });
    world.run(1).await;
    assert!(world.informers.is_ready());
}
