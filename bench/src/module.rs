//! The module's own time: a fresh instance for each review, and look-ups answered from memory.

use std::{fs, path::Path, sync::Arc, time::Instant};

use anyhow::Result;
use restamp_e2e::{
    module::{Module, payload},
    sandbox::Sandbox,
};
use serde_json::json;

use crate::{
    report::{Samples, absolute, heading, ratio},
    reviews::{Case, NAMESPACE},
};

const ROUNDS: usize = 300;
const KEY_UID: &str = "6f1c2a9e-53d4-4b7a-9c80-2e5f7a1b3d46";

pub fn measure(baselines: &Path) -> Result<()> {
    let restamp = Module::load(&Module::default_path())?;
    let lookups = Module::load(&baselines.join("lookups.wasm"))?;
    heading("The module's own time, over a policy that only makes the same look-ups");
    let key = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key", "uid": KEY_UID}});
    let cases = Case::standard(&restamp, &key);
    for case in &cases {
        for (state, request) in [("none changed", &case.unchanged), ("one changed", &case.changed)] {
            let ours = (&restamp, case, payload(request, &case.settings()));
            let times = medians([ours, (&lookups, case, payload(request, &case.lookup_settings()))])?;
            ratio(&format!("{}, {state}", case.label), "ms", times, None);
        }
    }
    absolute("size of the typical review", "KB", cases[0].changed.to_string().len() as f64 / 1000.0, None);
    absolute("size of policy.wasm", "KiB", fs::metadata(Module::default_path())?.len() as f64 / 1024.0, Some(1536.0));

    heading("The module's own time on ten times the input");
    for (label, large, small) in
        [("250 sources, over 25", (250, 2048), (25, 2048)), ("1 MB, over 100 KB", (1, 1_000_000), (1, 100_000))]
    {
        let [large, small] = [large, small].map(|(count, bytes)| Case::new(&restamp, &key, label, count, bytes));
        ratio(label, "ms", medians([&large, &small].map(|case| changed(&restamp, case)))?, Some(10.0));
    }
    Ok(())
}

/// A module, the sources that it can read, and what it is sent.
type Subject<'a> = (&'a Module, &'a Case, String);

fn changed<'a>(module: &'a Module, case: &'a Case) -> Subject<'a> {
    (module, case, payload(&case.changed, &case.settings()))
}

fn sandbox(module: &Module, case: &Case) -> Sandbox {
    let sandbox = Sandbox::new(module, NAMESPACE);
    case.reads().for_each(|source| sandbox.put(source.clone()));
    sandbox
}

/// Takes turns, so that noise from the machine falls on both alike.
fn medians(subjects: [Subject; 2]) -> Result<[f64; 2]> {
    let mut runs = subjects.map(|(module, case, payload)| (sandbox(module, case), payload, Samples::default()));
    for _ in 0..ROUNDS {
        for (sandbox, payload, samples) in &mut runs {
            let start = Instant::now();
            sandbox.module.call("validate", payload.as_bytes(), Arc::clone(&sandbox.host) as _)?;
            samples.add_milliseconds_since(start);
            sandbox.sources.take_lookups();
        }
    }
    Ok(runs.map(|(_, _, samples)| samples.median()))
}
