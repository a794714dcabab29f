//! What only standalone mode has: its certificate and token, its second call, and its own Deployment.

mod token;

use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_e2e::{
    cluster::{Installation, Kubectl, eventually, run},
    objects::{container, deployment, secret},
};
use serde_json::{Value, json};

use self::token::only_the_api_server_gets_an_answer_with_each_kind_of_certificate;
use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage},
    webhook::Webhook,
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_certificate_and_the_token_outlive_upgrades_and_repeated_renders,
    the_digest_key_is_the_same_after_an_uninstall_and_keeps_what_is_put_into_it,
    only_the_api_server_gets_an_answer_with_each_kind_of_certificate,
    an_existing_secret_is_served_and_trusted,
    cert_manager_issues_for_the_service_and_injects_into_the_webhook,
    a_settings_change_replaces_the_server_only_once_the_new_one_is_ready,
    a_later_webhooks_rewrite_is_no_edit,
    a_second_call_gives_the_same_answer,
    the_servers_own_namespace_is_never_covered,
    moving_between_the_modes_restarts_nothing,
];

const WEBHOOKS: &str = "mutatingwebhookconfiguration";

/// A release that Helm really installs. Nothing runs behind its Service, so it covers no namespace.
struct Release {
    name: &'static str,
    admin: Kubectl,
    values: Value,
}

impl Release {
    fn new(stage: &Stage, name: &'static str) -> Self {
        let values = json!({"mode": "standalone", "policy": {"namespaceSelector": {"matchLabels": {"no": "where"}}}});
        Self { name, admin: stage.plane.admin(&format!("{name}-server")), values }
    }

    fn upgrade(&self, helm: &str, flags: &[&str]) -> Installation {
        let mut command = self.admin.command(helm);
        command.args(["upgrade", "--install", "--create-namespace"]).args(flags);
        Installation::helm(&mut command, self.name, &self.values).ok();
        let manifest = run(self.admin.command(helm).args(["get", "manifest", self.name]), "");
        Installation::of_manifest(&manifest.ok().stdout)
    }

    /// The CA and the path that the webhook has, and the certificate and the token that the server has.
    fn credentials(&self) -> [Value; 2] {
        let configuration = self.admin.get(&format!("{WEBHOOKS}/{}-restamp", self.name));
        let client = &configuration["webhooks"][0]["clientConfig"];
        let data = |suffix| self.admin.get(&format!("secret/{}-restamp-{suffix}", self.name))["data"].take();
        let token = String::from_utf8(STANDARD.decode(data("token")["token"].as_str().unwrap()).unwrap()).unwrap();
        [
            json!([client["caBundle"], client["service"]["path"]]),
            json!([data("certificate")["tls.crt"], format!("/{token}")]),
        ]
    }
}

fn the_certificate_and_the_token_outlive_upgrades_and_repeated_renders(stage: &Stage) {
    for (name, helm, replace) in
        [("four", "helm", "--force-replace --server-side=false"), ("three", "helm3", "--force")]
    {
        let release = Release::new(stage, name);
        let first = release.upgrade(helm, &[]);
        first.run_certificate_job(&stage.plane).ok();
        let [trusted, shown] = release.credentials();
        assert!(shown[0].is_string() && trusted == shown, "{helm}");

        release.upgrade(helm, &["--set=settings.hold=true"]);
        assert_eq!(release.credentials(), [shown.clone(), shown.clone()], "{helm}, before the Job");

        let replaced = release.upgrade(helm, &Vec::from_iter(replace.split(' ')));
        assert_ne!(replaced.object("Job")["metadata"]["name"], first.object("Job")["metadata"]["name"]);
        replaced.run_certificate_job(&stage.plane).ok();
        assert_eq!(release.credentials(), [shown.clone(), shown], "{helm} {replace}");
    }

    let release = Release::new(stage, "gitops");
    let [first, second] = [(); 2].map(|()| Installation::render(release.name, &release.values));
    assert_eq!(first.objects(), second.objects());
    first.grant(&stage.plane);
    release.admin.send(&["apply", "--server-side"], first.objects());
    first.run_certificate_job(&stage.plane).ok();
    let credentials = release.credentials();
    release.admin.send(&["diff", "--server-side"], second.objects());
    release.admin.send(&["apply", "--server-side", "--force-conflicts"], second.objects());
    assert_eq!(release.credentials(), credentials);
}

fn the_digest_key_is_the_same_after_an_uninstall_and_keeps_what_is_put_into_it(stage: &Stage) {
    for (name, helm) in [("key-four", "helm"), ("key-three", "helm3")] {
        let release = Release::new(stage, name);
        let files = release.upgrade(helm, &[]).object("ConfigMap")["data"].clone();
        let policies: Value = yaml_serde::from_str(files["policies.yml"].as_str().unwrap()).unwrap();
        let setting = &policies["restamp"]["settings"]["secretDigestKey"];
        assert_eq!(setting["namespace"], format!("{name}-server"));
        let path = format!("secret/{}", setting["name"].as_str().unwrap());
        let key = || ["/metadata/uid", "/data"].map(|field| release.admin.get(&path).pointer(field).cloned());
        assert_eq!(key()[1], None, "{helm}");

        release.admin.merge(&path, &json!({"stringData": {setting["key"].as_str().unwrap(): "0123456789abcdef"}}));
        let before = key();
        release.upgrade(helm, &["--set=settings.hold=true"]);
        assert_eq!(key(), before, "{helm}, the upgrade");
        run(release.admin.command(helm).args(["uninstall", name]), "").ok();
        assert_eq!(key(), before, "{helm}, the removal");
        release.upgrade(helm, &[]);
        assert_eq!(key(), before, "{helm}, the second install");
    }
}

fn an_existing_secret_is_served_and_trusted(stage: &Stage) {
    for is_ca_in_values in [false, true] {
        let mut scene = stage.bare_scene(json!({}));
        let home = format!("{}-server", scene.namespace);
        let made = rcgen::generate_simple_self_signed([format!("ours-policy-server.{home}.svc")]).unwrap();
        let mut files = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        let admin = stage.plane.admin(&home);
        admin.apply(&[secret("own", files.clone())]);
        let ca_bundle = if is_ca_in_values { made.cert.pem() } else { String::new() };
        let certificate = json!({"existingSecret": "own", "caBundle": ca_bundle});
        render_again(&mut scene, json!({"mode": "standalone", "fullnameOverride": "ours", "certificate": certificate}));

        if !is_ca_in_values {
            admin.apply(&[scene.chart.object("MutatingWebhookConfiguration").clone()]);
            let failed = scene.chart.run_certificate_job(&stage.plane);
            assert!(failed.code == Some(2) && failed.stderr.contains("secret/own has no ca.crt"), "{failed:?}");
            files["ca.crt"] = files["tls.crt"].clone();
            admin.apply(&[secret("own", files)]);
        }
        scene.install();
        let trusted = admin.get(&format!("{WEBHOOKS}/ours"))["webhooks"][0]["clientConfig"]["caBundle"].take();
        assert_eq!(trusted, STANDARD.encode(made.cert.pem()));
        admin.run(&["delete", &format!("{WEBHOOKS}/ours")]);
    }
}

/// Gives the scene a chart with these values alone.
fn render_again(scene: &mut Scene, mut values: Value) {
    values["namespaces"] = json!([scene.namespace]);
    scene.chart = Installation::render(&scene.namespace, &values);
    scene.chart.grant(&scene.stage.plane);
}

fn cert_manager_issues_for_the_service_and_injects_into_the_webhook(_: &Stage) {
    let render = |issuer: Value| {
        let certificate = json!({"certManager": {"enabled": true, "issuerRef": issuer}});
        Installation::render("a", &json!({"mode": "standalone", "certificate": certificate}))
    };
    let chart = render(json!({}));
    let (certificate, configuration) = (chart.object("Certificate"), chart.object("MutatingWebhookConfiguration"));
    assert_eq!(chart.object("Service")["metadata"]["name"], "a-restamp-policy-server");
    assert_eq!(certificate["spec"]["dnsNames"], json!(["a-restamp-policy-server.a-server.svc"]));
    assert_eq!(certificate["metadata"]["name"], "a-restamp-certificate");
    assert_eq!(
        configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "a-server/a-restamp-certificate"
    );
    assert_eq!(certificate["spec"]["issuerRef"]["name"], chart.object("Issuer")["metadata"]["name"]);
    let volumes = &chart.object("Deployment")["spec"]["template"]["spec"]["volumes"];
    assert_eq!(volumes[0]["secret"]["secretName"], certificate["spec"]["secretName"]);

    let issuer = json!({"kind": "ClusterIssuer", "name": "corporate"});
    let chart = render(issuer.clone());
    assert_eq!(chart.object("Certificate")["spec"]["issuerRef"], issuer);
    assert!(chart.objects().iter().all(|object| object["kind"] != "Issuer"));
}

fn a_settings_change_replaces_the_server_only_once_the_new_one_is_ready(stage: &Stage) {
    let mut release = Release::new(stage, "settings");
    // With four, Kubernetes' default would take one down first.
    release.values["policyServer"] = json!({"replicas": 4});
    let settled = |revision: &str, expected: Value| {
        eventually(&format!("revision {revision} has {expected}"), || {
            let server = release.admin.get("deployment/settings-restamp-policy-server");
            let status = &server["status"];
            server["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == revision
                && status["observedGeneration"] == server["metadata"]["generation"]
                && json!([status["updatedReplicas"], status["availableReplicas"], status["replicas"]]) == expected
        });
    };
    release.upgrade("helm", &[]);
    release.upgrade("helm", &["--set=policy.failurePolicy=Fail"]);
    settled("1", json!([4, 4, 4]));
    release.upgrade("helm", &["--set=settings.stamp=env"]);
    settled("2", json!([4, 4, 4]));
    release.upgrade("helm", &["--set=settings.stamp=combined,policyServer.nodeSelector.no=where"]);
    settled("3", json!([1, 4, 5]));
    let budget = || release.admin.get("poddisruptionbudget/settings-restamp-policy-server");
    eventually("the budget counts the server's pods", || budget()["status"]["currentHealthy"] == 4);
}

/// Under `refreshStamps: onEdit` an adopted workload gets its stamps, and so restarts, with its first
/// edit. Each apply here sends the image as it was before the later webhook rewrote it.
fn a_later_webhooks_rewrite_is_no_edit(stage: &Stage) {
    // Kubewarden's controller cannot ask for the second call.
    for (mode, revisions) in [("standalone", 1), ("kubewarden", 2)] {
        let mut scene = stage.bare_scene(json!({"mode": mode}));
        let _mirror = Webhook::mirroring_images(&scene);
        let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
        scene.install();
        web.touch();
        for verb in [&["apply"][..], &["apply", "--server-side", "--force-conflicts"], &["replace"]] {
            web.send(verb);
            web.assert_revisions(revisions);
        }
        assert_eq!(container(&mut web.stored())["image"], "mirror/app:1");
    }
}

fn a_second_call_gives_the_same_answer(stage: &Stage) {
    let scene = stage.scene(json!({"mode": "standalone", "settings": {"stamp": "env", "envToken": "readable"}}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let mut edited = web.manifest.clone();
    container(&mut edited)["command"] = json!(["serve"]);
    let new = Workload::new(&scene.kubectl, Kind::Deployment, "new", json!({"restamp/track": "true"})).manifest;
    scene.set_level("1");

    let answers = || {
        [("create", &new), ("replace", &web.manifest), ("replace", &edited)].map(|(verb, object)| {
            let mut object = object.clone();
            container(&mut object)["image"] = "app:2".into();
            let answer = scene.kubectl.send(&[verb, "--dry-run=server", "--output=json"], &[object]);
            let mut stored = answer.json();
            let image = container(&mut stored)["image"].take();
            (image, json!([stored["metadata"]["annotations"], stored["spec"]["template"], answer.stderr]))
        })
    };
    let once = answers();
    let _mirror = Webhook::mirroring_images(&scene);
    for ((_, once), (image, twice)) in once.into_iter().zip(answers()) {
        assert_eq!(image, "mirror/app:2");
        assert!(once.to_string().contains("level=1"), "{once}");
        assert_eq!(twice, once);
    }

    for revisions in [2, 3] {
        scene.set_level(&revisions.to_string());
        for _ in 0..2 {
            web.send(&["replace"]);
            web.assert_revisions(revisions);
        }
    }
}

fn the_servers_own_namespace_is_never_covered(stage: &Stage) {
    let both =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["$NAMESPACE", "$NAMESPACE-server"]});
    let selector = json!({"matchLabels": null, "matchExpressions": [both]});
    let policy = json!({"failurePolicy": "Fail", "excludedNamespaces": [], "namespaceSelector": selector});
    let mut scene = stage.scene(json!({"mode": "standalone", "policy": policy}));
    scene.server().process.kill();
    let tracked = deployment("web", json!({"restamp/track": "true"}), &[]).to_string();
    let create = |namespace: &str| stage.plane.admin(namespace).attempt(&["create", "--filename=-"], &tracked);
    assert!(create(&scene.namespace).stderr.contains("failed calling webhook"));
    create(&format!("{}-server", scene.namespace)).ok();
}

/// An upgrade creates the new mode's objects first, so for a time both servers answer.
fn moving_between_the_modes_restarts_nothing(stage: &Stage) {
    let mut scene = stage.scene(json!({}));
    let workloads = [Kind::Deployment, Kind::StatefulSet]
        .map(|kind| Workload::running(&scene.kubectl, kind, &format!("{kind:?}").to_lowercase()));
    let assert_at = |revisions| {
        for workload in &workloads {
            workload.touch();
            workload.send(&["apply", "--server-side"]);
            workload.assert_current_at(revisions);
        }
    };
    let webhooks = [scene.namespace.clone(), format!("{}-restamp", scene.namespace)];
    for (revisions, mode, old_webhook) in [(1, "standalone", &webhooks[0]), (2, "kubewarden", &webhooks[1])] {
        let old_server = scene.server.take();
        render_again(&mut scene, json!({"mode": mode}));
        scene.install();
        assert_at(revisions);
        scene.kubectl.run(&["delete", WEBHOOKS, old_webhook]);
        drop(old_server);
        assert_at(revisions);
        scene.set_level(mode);
        assert_at(revisions + 1);
    }
}
