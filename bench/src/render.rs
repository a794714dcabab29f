//! `restamp render`'s peak memory beside the size of its input. Linux only.

use std::{
    io::{Read, Write},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use restamp_e2e::{
    objects::{config_map, deployment, secret},
    workspace_binary,
};
use restamp_render::manifest::to_yaml;
use serde_json::{Value, json};

use crate::{
    controller::peak_mebibytes,
    report::{heading, ratio},
};

const MEBIBYTE: usize = 1 << 20;

/// Every run has this much address space, so an abort fails the benchmark.
const CAP_KIBIBYTES: &str = "1048576";

pub fn measure() -> Result<()> {
    let app = [
        config_map("app-N", json!({"level": "debug", "port": "8080"})),
        secret("db-N", json!({"password": "example"})),
        deployment("web-N", json!({"restamp/track": "true"}), &["configmap/app-N", "secret/db-N"]),
    ];
    let (documents, items) = (to_yaml(&app)?, to_yaml([&Value::from(app.to_vec())])?.replace("---\n", ""));
    let json_items = String::from_iter(app.iter().map(|object| format!("{object},")));
    let json_list = [r#"{"kind":"List","items":["#, &json_items, &format!("{}]}}", app[0])];
    let small = to_yaml([&config_map("N", json!({"a": "b"}))])?;
    let one_value = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: large}\ndata:\n  text: |\n";
    let shapes = [
        ("YAML documents", 16, ["", &documents, ""]),
        ("one YAML list", 16, ["kind: List\nitems:\n", &items, ""]),
        ("one JSON list", 16, json_list),
        ("the smallest ConfigMaps", 16, ["", &small, ""]),
        ("one value", 16, [one_value, "    a line of some file, number N\n", ""]),
        ("one JSON list at the limit", 64, json_list),
    ];
    heading("render: peak memory beside the input");
    for (shape, mebibytes, parts) in shapes {
        let input = filled(parts, mebibytes * MEBIBYTE);
        let sizes = [peak_while_rendering(&input).context(shape)?, input.len() as f64 / MEBIBYTE as f64];
        ratio(shape, "MiB", sizes, Some(8.0));
    }
    Ok(())
}

/// Repeats the middle part, with a new number for each `N` that ends a name, up to `bytes`.
fn filled([head, middle, tail]: [&str; 3], bytes: usize) -> String {
    let mut text = head.to_owned();
    let numbered = |number: usize| middle.replace("N\n", &format!("{number}\n")).replace("N\"", &format!("{number}\""));
    for part in (0..).map(numbered) {
        if text.len() + part.len() + tail.len() > bytes {
            break;
        }
        text.push_str(&part);
    }
    text + tail
}

/// The peak is read with each piece of output, for as long as the process is there to ask.
fn peak_while_rendering(input: &str) -> Result<f64> {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"ulimit -v "$0" && exec "$1" render --secret-digest=plain"#, CAP_KIBIBYTES])
        .arg(workspace_binary("restamp"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    child.stdin.take().context("no input")?.write_all(input.as_bytes())?;
    let (mut output, mut piece, mut peak) = (child.stdout.take().context("no output")?, vec![0; 1 << 16], None);
    while output.read(&mut piece)? > 0 {
        peak = peak_mebibytes(child.id()).ok().or(peak);
    }
    let status = child.wait()?;
    ensure!(status.success(), "render ended with {status}");
    peak.context("no VmHWM")
}
