//! What a record says, in a form that is the same for each format. Both readings follow docs/architecture/record.md.

use crate::support::*;

pub fn facts(record: &Value) -> Value {
    let mut facts = record.clone();
    let fields = facts.as_object_mut().unwrap();
    fields.retain(|name, _| {
        !["v", "wait", "released", "pacing", "pinning", "versions", "evicts", "cooldown"].contains(&&**name)
    });
    let (is_first, wait) = (record["v"] == 1, &record["wait"]);
    facts["wait"] = json!([wait["reason"], wait["since"], wait["sure"], wait["window"]]);
    let flags = if is_first { &record["pacing"] } else { record };
    facts["cooldown"] = flags["cooldown"].clone();
    for source in [APP, DB] {
        facts[source] = if is_first { of_format_1(record, source) } else { of_format_2(&record["versions"][source]) };
    }
    facts
}

fn of_format_1(record: &Value, source: &str) -> Value {
    let find = |list: &Value, pointer| {
        let mut items = list.as_array().into_iter().flatten();
        items.find(|item| item.pointer(pointer).unwrap() == source).cloned().unwrap_or_default()
    };
    let (change, released) = (find(&record["wait"]["changes"], "/source"), find(&record["released"], "/change/source"));
    let (waiting, details) = (&record["pacing"]["waiting"][source], &record["pacing"]["released"][source]);
    let pinning = &record["pinning"];
    json!({
        "waiting": [change["id"], change["seen"], change["undone"]],
        "steered": [waiting["paused"], waiting["promoted"], waiting["overrides"]],
        "halt": waiting["halt"],
        "behind": pinning["behind"][source],
        "trial": [released["change"]["seen"], released["at"], released["verdict"], details["rolledBack"]],
        "isToBePinned": pinning["sources"].as_array().is_some_and(|all| all.contains(&source.into())),
        "returnsTo": pinning["previous"][source],
    })
}

fn of_format_2(versions: &Value) -> Value {
    let (trial, rejected) = (&versions["trial"], &versions["rejected"]);
    let is_behind = versions["waiting"].is_object() && rejected.is_object() && rejected["halt"].is_null();
    let waiting = if is_behind { &Value::Null } else { &versions["waiting"] };
    json!({
        "waiting": [waiting["change"]["id"], waiting["change"]["seen"], waiting["undone"]],
        "steered": [waiting["paused"], waiting["promoted"], waiting["overrides"]],
        "halt": waiting.is_object().then(|| &rejected["halt"]),
        "behind": is_behind.then(|| &rejected["change"]["seen"]),
        "trial": [trial["change"]["seen"], trial["at"], trial["verdict"], trial["rolledBack"]],
        "isToBePinned": versions["toPin"] == true,
        "returnsTo": (["good", "previous"].iter().map(|name| &versions[name]).find(|version| version["pin"].is_string())),
    })
}
