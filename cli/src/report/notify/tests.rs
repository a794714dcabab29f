use std::{
    collections::VecDeque,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, routing::post};
use http::StatusCode;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{net::TcpListener, time::sleep};

use super::{message::Message, *};
use crate::{
    report::event::Topic,
    workload::{WorkloadId, failed_write::FailedWrite},
};

const MARKUP: &str = "<!channel> <users/all> <at>all</at> [a](b) ``` *x*\nnext";

fn notification(topic: Topic, name: &str) -> Notification {
    let (namespace, workload) = ("shop".to_owned(), format!("deployment/{name}"));
    let sources = vec!["secret/db".to_owned()];
    Notification { topic, namespace, workload, sources, detail: None, failed: None, writes: Vec::new(), next: None }
}

fn halt() -> Notification {
    let (source, writer) = ("secret/db".to_owned(), Some("helm".to_owned()));
    let writes = vec![FailedWrite { source, writer, changed_keys: vec!["PASSWORD".to_owned()] }];
    let next = Some("restamp rollout status -n shop secret/db".to_owned());
    Notification { writes, next, ..notification(Topic::Halt, "web") }
}

impl Notification {
    fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

fn body(format: Format, notifications: Vec<Notification>) -> Value {
    Style { format, title: "prod".to_owned(), is_dry_run: false }
        .body(&Message { topic: notifications[0].topic, notifications })
}

fn marked_up(format: Format) -> Value {
    let message =
        Message { topic: Topic::Halt, notifications: vec![notification(Topic::Halt, "web").with_detail(MARKUP)] };
    Style { format, title: "<!here> & co".to_owned(), is_dry_run: false }.body(&message)
}

#[test]
fn the_manual_shows_the_json_that_is_sent() {
    let manual = include_str!("../../../../docs/notifications.md");
    let example = manual.split("```json").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let halt = halt().with_detail("its progress deadline has passed");
    assert_eq!(body(Format::Json, vec![halt]), serde_json::from_str::<Value>(example).unwrap());
}

#[test]
fn a_chat_gets_the_writer_the_keys_and_the_next_command() {
    let body = body(Format::GoogleChat, vec![halt()]);
    let lines =
        "secret/db was last written by helm; changed keys: PASSWORD\nnext: restamp rollout status -n shop secret/db";
    assert!(body["text"].as_str().unwrap().contains(lines), "{body}");
}

#[test]
fn slack_gets_plain_text_blocks_and_an_escaped_fallback() {
    let body = marked_up(Format::Slack);
    assert_eq!(body["text"], "&lt;!here&gt; &amp; co: halted at shop/deployment/web for secret/db");
    assert_eq!((&body["mrkdwn"], &body["blocks"][0]["text"]["type"]), (&json!(false), &json!("plain_text")));
    let line = format!("shop/deployment/web for secret/db: {}", MARKUP.replace('\n', " "));
    assert_eq!(body["blocks"][1]["elements"], json!([{"type": "plain_text", "text": line, "emoji": false}]));
}

#[test]
fn teams_gets_an_adaptive_card_of_text_runs() {
    let body = marked_up(Format::Teams);
    let attachment = &body["attachments"][0];
    assert_eq!(body["type"], "message");
    assert_eq!(attachment["contentType"], "application/vnd.microsoft.card.adaptive");
    assert_eq!(attachment["content"]["type"], "AdaptiveCard");
    let blocks = attachment["content"]["body"].as_array().unwrap();
    let types = Vec::from_iter(blocks.iter().map(|block| json!([block["type"], block["inlines"][0]["type"]])));
    assert_eq!(types, vec![json!(["RichTextBlock", "TextRun"]); 2]);
}

#[test]
fn google_chat_gets_one_block_with_no_mention() {
    let body = marked_up(Format::GoogleChat);
    let inside = body["text"].as_str().unwrap().strip_prefix("```\n").unwrap().strip_suffix("\n```").unwrap();
    assert!(inside.contains("‹users/all›") && !inside.contains(['<', '`']), "{inside}");
}

#[rstest]
fn a_wide_change_fits_each_service(#[values(Format::Slack, Format::Teams, Format::GoogleChat)] format: Format) {
    let long = |number| notification(Topic::Rollout, &format!("web-{number}")).with_detail("🦀".repeat(5000));
    let body = body(format, (0..2000).map(long).collect());
    let text = body.to_string();
    assert!(text.len() < 28_000 && body["blocks"].as_array().is_none_or(|blocks| blocks.len() <= 50));
    assert!(text.contains("prod: rolling 2000 workloads for secret/db") && text.contains("and 1985 more"));
}

/// `gather` alone, so that the clock can be paused.
struct Gathering {
    notifications: mpsc::UnboundedSender<Notification>,
    expects_more: watch::Sender<bool>,
    messages: Arc<Mutex<Vec<(Topic, usize)>>>,
}

impl Gathering {
    fn start(expects_more: bool) -> Self {
        let ((notifications, incoming), (expects_more, expectation)) =
            (mpsc::unbounded_channel(), watch::channel(expects_more));
        let messages = Arc::<Mutex<Vec<_>>>::default();
        let sink = messages.clone();
        let hand_on = move |message: Message| sink.lock().unwrap().push((message.topic, message.notifications.len()));
        tokio::spawn(batch::gather(incoming, expectation, hand_on));
        Self { notifications, expects_more, messages }
    }

    /// Tells the topics, lets time pass, and gives the messages so far.
    async fn after(&self, topics: &[Topic], seconds: u64) -> Vec<(Topic, usize)> {
        topics.iter().for_each(|topic| self.notifications.send(notification(*topic, "web")).unwrap());
        sleep(Duration::from_secs(seconds)).await;
        self.messages.lock().unwrap().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_fan_out_to_200_workloads_is_one_message() {
    let gathering = Gathering::start(true);
    for _ in 0..20 {
        assert_eq!(gathering.after(&[Topic::Rollout; 10], 40).await, []);
    }
    gathering.expects_more.send(false).unwrap();
    assert_eq!(gathering.after(&[], 3).await, [(Topic::Rollout, 200)]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_never_ends_is_told_after_a_quarter_of_an_hour() {
    assert_eq!(Gathering::start(true).after(&[Topic::Rollout], 901).await, [(Topic::Rollout, 1)]);
}

#[tokio::test(start_paused = true)]
async fn halts_do_not_wait_for_the_change_and_keep_their_order() {
    use Topic::*;
    let messages = Gathering::start(true).after(&[Rollout, Halt, Rollout, Halt, Recovery, Halt], 3).await;
    assert_eq!(messages, [(Rollout, 2), (Halt, 2), (Recovery, 1), (Halt, 1)]);
}

/// A receiver on loopback that gives these answers, and then 200.
struct Loopback {
    url: String,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Loopback {
    async fn start(answers: &[u16]) -> Self {
        let answers = Arc::new(Mutex::new(VecDeque::from(answers.to_vec())));
        let bodies = Arc::<Mutex<Vec<Value>>>::default();
        let sink = bodies.clone();
        let receive = async move |body: String| {
            sink.lock().unwrap().push(serde_json::from_str(&body).unwrap());
            let status = answers.lock().unwrap().pop_front().unwrap_or(200);
            (StatusCode::from_u16(status).unwrap(), [("location", "/hook")])
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/hook", post(receive).get("ok"))).into_future());
        Self { url, bodies }
    }
}

fn start(file: &NamedTempFile, content: &str) -> Result<Notifier> {
    start_for(Vec::new(), file, content)
}

fn start_for(notify_events: Vec<Topic>, file: &NamedTempFile, content: &str) -> Result<Notifier> {
    fs::write(file, content).unwrap();
    let notify_url_file = Some(file.path().to_owned());
    let silent = tower::service_fn(|_: http::Request<kube::client::Body>| {
        std::future::pending::<Result<http::Response<axum::body::Body>, std::convert::Infallible>>()
    });
    let options =
        NotifyOptions { notify_url_file, notify_events, notify_format: Format::Json, notify_title: "prod".to_owned() };
    options.start(Client::new(silent, "shop"), true)
}

fn counts(notifier: &Notifier) -> [u64; 4] {
    OUTCOMES.map(|outcome| notifier.outcomes.of(outcome).get())
}

#[rstest]
#[case::accepted(&[202], 1, [1, 0, 0, 0])]
#[case::throttled(&[429], 2, [1, 1, 0, 0])]
#[case::down_for_a_moment(&[503], 2, [1, 1, 0, 0])]
#[case::revoked(&[404], 1, [0, 0, 1, 0])]
#[case::redirected(&[302], 1, [0, 0, 1, 0])]
#[tokio::test]
async fn only_what_may_pass_is_retried(#[case] answers: &[u16], #[case] tries: usize, #[case] expected: [u64; 4]) {
    let (receiver, file) = (Loopback::start(answers).await, NamedTempFile::new().unwrap());
    let mut notifier = start(&file, &receiver.url).unwrap();
    notifier.send(notification(Topic::Rollout, "web"));
    notifier.close().await;
    assert_eq!((receiver.bodies.lock().unwrap().len(), counts(&notifier)), (tries, expected));
}

#[tokio::test]
async fn a_halt_is_posted_although_the_api_server_is_silent() {
    let (receiver, file) = (Loopback::start(&[]).await, NamedTempFile::new().unwrap());
    let mut notifier = start(&file, &receiver.url).unwrap();
    let failed = Some(WorkloadId::for_tests("Deployment", "shop", "web"));
    notifier.send(Notification { failed, ..notification(Topic::Halt, "web") });
    notifier.close().await;
    assert_eq!(receiver.bodies.lock().unwrap()[0]["summary"], "prod: halted at shop/deployment/web for secret/db");
}

#[tokio::test]
async fn only_the_chosen_events_are_posted() {
    use Topic::*;
    let (receiver, file) = (Loopback::start(&[]).await, NamedTempFile::new().unwrap());
    let mut notifier = start_for(vec![Halt, Rollback, Recovery], &file, &receiver.url).unwrap();
    for topic in [Rollout, Halt, Rollback, Recovery, Arrival] {
        notifier.send(notification(topic, "web"));
    }
    notifier.close().await;
    let events = Vec::from_iter(receiver.bodies.lock().unwrap().iter().map(|body| body["event"].clone()));
    assert_eq!(events, ["halt", "rollback", "recovery"]);
}

#[tokio::test]
async fn the_url_is_read_anew_and_as_editors_save_it() {
    let (old, new, file) = (Loopback::start(&[]).await, Loopback::start(&[]).await, NamedTempFile::new().unwrap());
    let mut notifier = start(&file, &old.url).unwrap();
    fs::write(&file, format!("\u{feff} \"{}\"\r\n", new.url)).unwrap();
    notifier.send(notification(Topic::Rollout, "web"));
    notifier.close().await;
    assert_eq!(new.bodies.lock().unwrap()[0]["summary"], "prod: would roll shop/deployment/web for secret/db");
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_never_answers_costs_six_tries_a_message_and_a_bounded_queue() {
    let (silent, file) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), NamedTempFile::new().unwrap());
    let mut notifier = start(&file, &format!("http://{}/hook", silent.local_addr().unwrap())).unwrap();
    for topic in [Topic::Halt, Topic::Recovery].repeat(52) {
        notifier.send(notification(topic, "web"));
    }
    notifier.close().await;
    assert_eq!(counts(&notifier), [0, 500, 100, 4]);
}

#[rstest]
#[tokio::test]
async fn a_file_with_no_url_is_named_and_not_quoted(
    #[values("", "127.0.0.1/hunter2", "ftp://127.0.0.1/hunter2", "http://127.0.0.1/hunter2\nhttp://127.0.0.1/b")]
    content: &str,
) {
    let file = NamedTempFile::new().unwrap();
    let error = format!("{:#}", start(&file, content).err().unwrap());
    assert_eq!(error, format!("{} must hold one URL that starts with https:// or http://", file.path().display()));
}
