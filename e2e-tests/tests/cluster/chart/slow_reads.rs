//! An API server that answers the policy's reads slowly.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use restamp_e2e::objects::{config_map, deployment};
use serde_json::json;

use crate::{Scenario, scenarios, scene::Stage};

pub const SCENARIOS: &[Scenario] = scenarios![a_review_that_runs_out_of_time_refuses_no_write];

const DELAY: Duration = Duration::from_millis(500);

/// A port on loopback that passes each request on to `upstream`, late. Gives its address.
fn start_slow_relay(upstream: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(&upstream).unwrap();
            let [mut to_client, mut from_server] = [&client, &server].map(|stream| stream.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from_server, &mut to_client));
            thread::spawn(move || -> io::Result<()> {
                let mut buffer = [0; 16384];
                while let length @ 1.. = client.read(&mut buffer)? {
                    thread::sleep(DELAY);
                    server.write_all(&buffer[..length])?;
                }
                Ok(())
            });
        }
    });
    address
}

fn a_review_that_runs_out_of_time_refuses_no_write(stage: &Stage) {
    let slow = stage.plane.admin("default");
    let url = slow.run(&["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"]).stdout;
    let relay = start_slow_relay(url.replace("https://", ""));
    slow.run(&["config", "set-cluster", "test", "--server", &format!("https://{relay}")]);

    let names = Vec::from_iter((0..40).map(|index| format!("source-{index}")));
    for mode in ["standalone", "kubewarden"] {
        let server = json!({"env": [{"name": "KUBECONFIG", "value": slow.kubeconfig}]});
        let scene = stage.scene(json!({"mode": mode, "policy": {"timeoutSeconds": 10}, "policyServer": server}));
        scene.kubectl.send(&["create"], &Vec::from_iter(names.iter().map(|name| config_map(name, json!({"a": "b"})))));
        let is_stamped = |name: &str, count: usize| {
            let sources = Vec::from_iter(names[..count].iter().map(String::as_str));
            let workload = deployment(name, json!({"restamp/track": "true"}), &sources);
            scene.kubectl.send(&["create", "--output=json"], &[workload]).stdout.contains("checksum/")
        };
        assert!(is_stamped("in-time", 6), "{mode}");
        thread::scope(|threads| {
            for index in 0..8 {
                threads.spawn(move || assert!(!is_stamped(&format!("late-{index}"), 40), "{mode}"));
            }
        });
    }
}
