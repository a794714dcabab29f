//! `restamp render`, run as a user runs it.

mod owner;
mod pipeline;

use std::{fs, process::Command};

use restamp_render::{bundle::Bundle, manifest::Reader};
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

const APP: &str = include_str!("../../../examples/app.yaml");
const LEVEL_DIGEST: &str = "efa9e8bf355dfa071c08f4609344bcdd11242d9aefb6b2a861930333026bdc69";
const DB_DIGEST: &str = "8848929101176dcfdaaa18668d9f43ab74381e03e0560fc9dce42b11fa86a1c4";

#[derive(Debug)]
struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    #[track_caller]
    fn objects(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{self:?}");
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &self.stdout).unwrap();
        Reader::default()
            .manifests(&[file.path().into()])
            .unwrap()
            .into_iter()
            .map(|manifest| manifest.object)
            .collect()
    }

    #[track_caller]
    fn template(&self) -> Value {
        self.objects().pop().unwrap()["spec"]["template"].take()
    }
}

/// Runs in a folder that has `in.yaml`, which is standard input too, and `settings.yaml`.
fn run(input: impl AsRef<[u8]>, settings: &str, arguments: &[&str]) -> Run {
    let digest = if settings.contains("secretDigest") { "keyed" } else { "plain" };
    run_with_only(input, settings, &[&["--settings=settings.yaml", "--secret-digest", digest], arguments].concat())
}

fn run_with_only(input: impl AsRef<[u8]>, settings: &str, arguments: &[&str]) -> Run {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("manifests")).unwrap();
    for (name, content) in [
        ("in.yaml", input.as_ref()),
        ("manifests/a.yml", input.as_ref()),
        ("manifests/notes.txt", b"["),
        ("settings.yaml", settings.as_bytes()),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_restamp"))
        .current_dir(&folder)
        .arg("render")
        .args(arguments)
        .stdin(fs::File::open(folder.path().join("in.yaml")).unwrap())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code(), stdout, stderr }
}

fn render(input: impl AsRef<[u8]>) -> Run {
    run(input, "", &["in.yaml"])
}

fn documents() -> Vec<&'static str> {
    APP.split("---\n").collect()
}

fn objects() -> Vec<Value> {
    let manifests = Reader::default().manifests(&["../examples/app.yaml".into()]).unwrap();
    manifests.into_iter().map(|manifest| manifest.object).collect()
}

#[test]
fn workloads_get_stamps_and_nothing_else_changes() {
    let run = render(APP);
    let mut expected = objects();
    expected[2]["spec"]["template"]["metadata"]["annotations"] =
        json!({"checksum/configmap-app-config": LEVEL_DIGEST, "checksum/secret-db": DB_DIGEST});
    assert_eq!((run.objects(), &*run.stderr), (expected, "Stamped 1 of 1 workload.\n"));
}

#[rstest]
fn a_secrets_stamp_needs_the_settings_or_a_choice_of_the_plain_digest(
    #[values(&[][..], &["--track=all"], &["--secret-digest=keyed"])] arguments: &[&str],
) {
    let run = run_with_only(APP, "", arguments);
    assert_eq!((run.code, &*run.stdout), (Some(2), ""), "{run:?}");
    assert!(
        ["secret/db", "--settings", "--secret-digest plain"].iter().all(|part| run.stderr.contains(part)),
        "{run:?}"
    );
}

#[rstest]
#[case::plain(APP.into(), "", &["--secret-digest=plain"], Some(DB_DIGEST))]
#[case::plain_settings(APP.into(), "secretDigest: plain", &["--settings=settings.yaml"], Some(DB_DIGEST))]
#[case::left_to_the_policy(APP.into(), "", &["--settings=settings.yaml"], None)]
#[case::no_secret_at_hand(APP.replace("  name: db\n", "  name: other\n"), "", &[], None)]
fn a_plain_digest_is_written_only_when_asked_for(
    #[case] input: String,
    #[case] settings: &str,
    #[case] arguments: &[&str],
    #[case] expected: Option<&str>,
) {
    let annotations = run_with_only(input, settings, arguments).template()["metadata"]["annotations"].take();
    assert_eq!(annotations["checksum/configmap-app-config"], LEVEL_DIGEST);
    assert_eq!(annotations["checksum/secret-db"].as_str(), expected);
}

#[rstest]
fn rendering_twice_changes_nothing(#[values("annotation", "env", "combined")] stamp: &str) {
    let settings = format!("stamp: {stamp}");
    let once = run(APP, &settings, &[]);
    assert_ne!(once.objects(), objects());
    assert_eq!(run(&once.stdout, &settings, &[]).stdout, once.stdout);
}

#[rstest]
#[case::crlf(APP.replace('\n', "\r\n").into())]
#[case::byte_order_mark(format!("\u{feff}{APP}").into())]
#[case::cr_cr_lf(APP.replace('\n', "\r\r\n").into())]
#[case::marked_files_that_open_with_a_separator(documents().iter().flat_map(|text| format!("\u{feff}---\n{text}").into_bytes()).collect())]
#[case::marked_files_that_end_with_a_separator(documents().iter().flat_map(|text| format!("\u{feff}{text}---\n").into_bytes()).collect())]
#[case::marked_files_with_no_separator(documents().iter().flat_map(|text| format!("\u{feff}{text}").into_bytes()).collect())]
#[case::marked_json_files(objects().iter().flat_map(|object| format!("\u{feff}{object}").into_bytes()).collect())]
#[case::json_then_yaml(format!("{}\n{}", objects()[0], documents()[1..].join("---\n")).into())]
#[case::comment_against_the_separator(APP.replace("---", "---#next").into())]
#[case::directive(format!("%YAML 1.1\n---\n{APP}").into())]
#[case::list_with_no_version(json!({"kind": "List", "items": objects()}).to_string().into())]
#[case::list_in_a_list(json!({"kind": "List", "items": [{"kind": "List", "items": objects()}, {"kind": "List", "items": null}]}).to_string().into())]
#[case::utf16(format!("\u{feff}{APP}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
#[case::no_last_line_break(APP.trim_end().into())]
#[case::empty_documents(format!("---\n# nothing\n--- # here\n{APP}---\n---\nnull\n").into())]
#[case::workload_first([2, 0, 1].map(|index| documents()[index]).join("---\n").into())]
#[case::json_stream(objects().iter().map(|object| format!("{object:#}")).collect::<String>().into())]
#[case::json_documents(objects().iter().map(|object| format!("{object}\n---\n")).collect::<String>().into())]
#[case::list(json!({"apiVersion": "v1", "kind": "List", "items": objects()}).to_string().into())]
#[case::list_of_another_kind(json!({"apiVersion": "v1", "kind": "list", "items": objects()}).to_string().into())]
#[case::typed_list({
    let mut objects = objects();
    objects[0] = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": objects[0]["metadata"], "data": objects[0]["data"]}]});
    objects.iter().map(Value::to_string).collect::<String>().into()
})]
fn a_file_as_people_save_it_gives_the_same_output(#[case] input: Vec<u8>) {
    assert_eq!(render(input).stdout, render(APP).stdout);
}

#[rstest]
fn the_items_of_a_typed_list_get_its_kind_less_one_suffix(#[values("Service", "AccessList")] kind: &str) {
    let list = json!({"apiVersion": "example.com/v1", "kind": format!("{kind}List"), "items": [{}]});
    assert_eq!(render(list.to_string()).objects(), [json!({"apiVersion": "example.com/v1", "kind": kind})]);
}

#[rstest]
fn input_comes_from_standard_input_or_a_folder_too(#[values(&[][..], &["-"], &["manifests"])] arguments: &[&str]) {
    assert_eq!(run(APP, "", arguments).objects(), render(APP).objects());
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    let expected: Value = serde_json::from_str(include_str!("../values.json")).unwrap();
    assert_eq!(render(include_str!("../values.yaml")).objects()[0]["spec"], expected);
}

#[rstest]
#[case::block_with_cr_cr_lf("apiVersion: v1\nkind: A\nspec: |\n  a\n  b\n".replace('\n', "\r\r\n"), json!("a\nb\n"))]
#[case::surrogate_pair("---\n{\"apiVersion\": \"v1\", \"kind\": \"A\", \"spec\": \"\\ud83d\\ude00\"}".into(), json!("😀"))]
#[case::json_read_as_yaml("---\n{\"apiVersion\": \"v1\", \"kind\": \"A\", \"spec\": \"a\u{85}b\"}".into(), json!("a b"))]
#[case::punctuation_in_text(r#"{"kind": "List", "items": [{"apiVersion": "v1", "spec": "\\\"}],:\\", "kind": "A"}]}"#.into(), json!("\\\"}],:\\"))]
#[case::wide_characters_across_buffers(format!("apiVersion: v1\nkind: A\nspec: {}", "é€😀".repeat(9000)), json!("é€😀".repeat(9000)))]
fn text_survives_the_way_it_was_saved(#[case] input: String, #[case] expected: Value) {
    assert_eq!(render(input).objects()[0]["spec"], expected);
}

#[test]
fn an_exported_workload_is_stamped_and_keeps_its_record() {
    let manifests = Reader::default().manifests(&["../examples/app.yaml".into()]).unwrap();
    let mut exported = objects();
    let kind = json!({"group": "apps", "kind": "Deployment"});
    let creation = json!({"request": {"operation": "CREATE", "kind": kind, "namespace": "a", "object": exported[2]}});
    let mut bundle = Bundle::new(None);
    manifests.iter().for_each(|manifest| bundle.add(manifest, "a").unwrap());
    let answer = restamp_policy::validate(creation.to_string().as_bytes(), &mut bundle);
    exported[2]["metadata"] = answer.object.unwrap()["metadata"].take();
    exported[2]["metadata"]["resourceVersion"] = "7".into();
    assert!(exported[2]["metadata"]["annotations"]["restamp/record"].is_string());
    let run = render(exported.iter().map(Value::to_string).collect::<String>());
    assert_eq!((run.template(), &run.objects()[2]["metadata"]), (render(APP).template(), &exported[2]["metadata"]));
}

#[rstest]
#[case::opaque("type: Opaque", "", true)]
#[case::token("type: kubernetes.io/service-account-token", "", false)]
#[case::selected("  labels: {reload: always}", "sourceSelector: reload=always", true)]
#[case::not_selected("  labels: {reload: never}", "sourceSelector: reload=always", false)]
fn a_pattern_matches_what_it_would_in_a_cluster(#[case] line: &str, #[case] settings: &str, #[case] stamped: bool) {
    let input = APP.replace("restamp/track: \"true\"", "secret.reloader.stakater.com/reload: d.*");
    let input = input.replace("secretRef: {name: db}", "configMapRef: {name: app-config}");
    let template = run(input.replace("stringData:", &format!("{line}\nstringData:")), settings, &[]).template();
    assert_eq!(template["metadata"]["annotations"]["checksum/secret-db"] == DB_DIGEST, stamped);
}

#[rstest]
#[case::data("data: {password: ZXhhbXBsZQ==}")]
#[case::wrapped("data:\n  password: |\n    ZXhh\n    bXBsZQ==")]
#[case::trailing_bits("data: {password: ZXhhbXBsZR==}")]
#[case::string_data_wins("data: {password: b2xk}\nstringData: {password: example}")]
fn a_secret_counts_as_the_api_server_would_store_it(#[case] content: &str) {
    let input = APP.replace("stringData:\n  password: example", content);
    assert_eq!(render(input).template()["metadata"]["annotations"]["checksum/secret-db"], DB_DIGEST);
}

#[test]
fn namespaces_and_configuration_come_first_and_the_rest_keeps_its_order() {
    let kinds = ["Service", "Secret", "Job", "ConfigMap", "ServiceAccount", "Namespace"];
    let input: String = kinds.map(|kind| json!({"apiVersion": "v1", "kind": kind}).to_string()).concat();
    let order: Vec<Value> = render(input).objects().iter().map(|object| object["kind"].clone()).collect();
    assert_eq!(order, ["Namespace", "ServiceAccount", "Secret", "ConfigMap", "Service", "Job"]);
}

#[test]
fn the_namespace_flag_places_objects_that_name_none() {
    let input = APP.replace("  name: web\n  annotations", "  name: web\n  namespace: shop\n  annotations");
    assert_eq!(run(&input, "", &[]).template()["metadata"]["annotations"], Value::Null);
    assert_eq!(run(&input, "", &["-n", "shop"]).template(), render(APP).template());
}

#[rstest]
#[case::annotation("onLookupFailure: reject\nonMissingSource: reject", json!({"checksum/configmap-app-config": LEVEL_DIGEST}))]
#[case::combined("stamp: combined", Value::Null)]
fn a_source_outside_the_bundle_is_left_to_the_policy(#[case] settings: &str, #[case] stamps: Value) {
    let run = run([documents()[0], documents()[2]].join("---\n"), settings, &["in.yaml"]);
    assert_eq!(run.template()["metadata"]["annotations"], stamps);
    let warning = r#"warning: in.yaml:10: Deployment "web": cannot read secret/db: it is not among the manifests, so it is left to the policy"#;
    assert!(run.stderr.starts_with(warning), "{run:?}");
}

#[rstest]
#[case::resource_version("fingerprint: resourceVersion", 0)]
#[case::key_outside_the_bundle("secretDigestKey: {namespace: ops, name: key, key: k}", 1)]
#[case::live_settings_outside_the_bundle("settingsFrom: {namespace: ops, name: restamp}", 2)]
#[case::policy(include_str!("../../../examples/cluster-admission-policy.yaml"), 2)]
fn what_only_a_cluster_knows_is_not_guessed(#[case] settings: &str, #[case] stamps: usize) {
    assert_eq!(
        run(APP, settings, &[]).template()["metadata"]["annotations"].as_object().map_or(0, |found| found.len()),
        stamps
    );
}

#[rstest]
#[case::syntax(APP.replace("  port:", " port:").into(), "in.yaml:8: did not find expected key")]
#[case::tab(APP.replace("  password", "\tpassword").into(), "in.yaml:15: found character that cannot start any token (while scanning for the next token from line 15); line 15 is indented with a tab")]
#[case::first_line_indented(APP.replacen("apiVersion", " apiVersion", 1).into(), "in.yaml:3: did not find expected <document start>")]
#[case::markdown_fence(format!("```yaml\n{APP}```\n").into(), "; line 1 is a Markdown fence")]
#[case::slash_comment(format!("// saved\n{:#}", objects()[1]).into(), "; line 1 has a // comment")]
#[case::no_break_space(APP.replacen("apiVersion: ", "apiVersion:\u{a0}", 1).into(), "in.yaml:3: mapping values are not allowed in this context; line 2 has a no-break space")]
#[case::json("{\"kind\": \"A\", \"apiVersion\": \"v1\"}\n{\n\"password\" example}".into(), "in.yaml:3: expected `:`")]
#[case::not_an_object(format!("{APP}---\nexample\n").into(), "in.yaml:40: this is not a Kubernetes object")]
#[case::unquoted_number(APP.replace("\"8080\"", "8080").into(), "in.yaml:2: ConfigMap \"app-config\": the value of \"port\" in data must be text; quote it")]
#[case::not_base64(APP.replace("stringData", "data").into(), "in.yaml:10: Secret \"db\": the value of \"password\" in data is not base64")]
#[case::no_anchor(APP.replace(": example", ": *example").into(), "in.yaml:15: an alias has no anchor")]
#[case::bare_tag(APP.replace(": example", ": [!example, b]").into(), "in.yaml:15: a tag has no value")]
#[case::wrong_tag(APP.replace(": example", ": !!int example").into(), "in.yaml:15: a value does not fit its tag")]
#[case::control_character(APP.replace(": example", ": example\u{1}").into(), "in.yaml:15: control characters are not allowed")]
#[case::latin_1(b"a: b\nc: caf\xe9\n".into(), "in.yaml:2: the text is not valid UTF-8")]
#[case::too_deep("[".repeat(1 << 20).into(), "in.yaml:1: values nest deeper than the limit of 120")]
#[case::too_deep_as_json(format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200)).into(), "in.yaml:1: values nest deeper than the limit of 120")]
#[case::too_deep_by_alias(format!("a: &a {0}{1}\nb: {0}*a{1}", "[".repeat(70), "]".repeat(70)).into(), "in.yaml:1: values nest deeper than the limit of 120")]
#[case::too_many_values(json!({"apiVersion": "v1", "kind": "A", "spec": vec![0; 250_000]}).to_string().into(), "in.yaml:1: an object has more values than the limit of 250000")]
#[case::json_in_a_later_document(format!("{APP}---\n\n{{\"a\":\n\"b\" \"example\"}}").into(), "in.yaml:42: expected `,` or `}` at column 5")]
#[case::half_a_character(r#"{"apiVersion": "v1", "kind": "A", "a": "example\ud83d"}"#.into(), "in.yaml:1: unexpected end of hex escape")]
#[case::too_large(vec![b'#'; (64 << 20) + 1], "in.yaml: the input is larger than the limit of 64 MiB")]
#[case::alias_bomb(
    (1..40).fold("a0: &a0 x\n".to_owned(), |text, level| format!("{text}a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).into(),
    "aliases expand past the limit of 64 MiB"
)]
fn a_malformed_file_is_named_by_line_with_no_output_and_no_secret(#[case] input: Vec<u8>, #[case] expected: &str) {
    let run = render(input);
    assert_eq!((run.code, &*run.stdout), (Some(2), ""));
    assert!(
        run.stderr.contains(expected) && !run.stderr.contains("example") && run.stderr.lines().count() == 1,
        "{}",
        run.stderr
    );
}

#[rstest]
#[case::unknown_value("\nstamp: label", "settings.yaml:2: setting stamp: unknown value `label`")]
#[case::two_documents("hold: true\n---\nhold: false", "settings.yaml:3: the settings must be one document")]
fn wrong_settings_are_named(#[case] settings: &str, #[case] expected: &str) {
    let run = run(APP, settings, &[]);
    assert!(run.code == Some(2) && run.stdout.is_empty() && run.stderr.contains(expected), "{run:?}");
}

#[test]
fn damaged_text_is_refused_or_written_back_faithfully() {
    let mut rng = fastrand::Rng::with_seed(7);
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |text: &str| {
        fs::write(&file, text).unwrap();
        Reader::default()
            .documents(file.path())
            .map(|documents| Vec::from_iter(documents.into_iter().map(|(_, value)| value)))
    };
    let pieces = Vec::from_iter("\n\r\t \"'\\|>&*!%@[]{},:?#-.é\u{85}\u{feff}".chars());
    let rounds = std::env::var("RESTAMP_DAMAGE_ROUNDS").map_or(1000, |count| count.parse().unwrap());
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut characters = Vec::from_iter(include_str!("../values.yaml").chars());
        characters.truncate(rng.usize(1..characters.len() * 2));
        for _ in 0..rng.usize(..4) {
            characters.insert(rng.usize(..=characters.len()), *rng.choice(&pieces).unwrap());
        }
        let text = String::from_iter(characters);
        if let Ok(values) = read(&text) {
            assert_eq!(read(&restamp_render::manifest::to_yaml(&values).unwrap()).unwrap(), values, "{text:?}");
            accepted += 1;
        }
    }
    assert!(accepted > rounds / 10 && accepted < rounds);
}
