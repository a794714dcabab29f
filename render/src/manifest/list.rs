//! The objects in a document, which is one object or a list of them.

use serde_json::Value;

use super::json;

type Keep<'a> = dyn FnMut(Value) -> Result<(), String> + 'a;

pub fn objects(document: &str, keep: &mut Keep) -> Result<(), String> {
    unpack(document, &Outline::default(), keep)
}

/// As much of an object as tells whether it is a list, and of what.
#[derive(Default)]
struct Outline<'a> {
    api_version: String,
    kind: String,
    items: Option<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(object: &'a str) -> Self {
        let text = |json: &str| serde_json::from_str::<String>(json).unwrap_or_default();
        let (mut outline, mut children) = (Self::default(), json::children(object));
        while let Some((key, value)) = children.next().zip(children.next()) {
            match text(key).as_str() {
                "apiVersion" => outline.api_version = text(value),
                "kind" => outline.kind = text(value),
                // To kubectl, whatever has items is a list, whatever its kind.
                "items" => outline.items = Some(value).filter(|items| items.starts_with('[') || *items == "null"),
                _ => {}
            }
        }
        outline
    }
}

fn unpack(json: &str, list: &Outline, keep: &mut Keep) -> Result<(), String> {
    let not_an_object = || Err("this is not a Kubernetes object: it needs an apiVersion and a kind".to_owned());
    if !json.starts_with('{') {
        return not_an_object();
    }
    let mut outline = Outline::of(json);
    // The items of a typed list, such as a SecretList, do not repeat their type.
    if outline.kind.is_empty() {
        outline.kind = list.kind.strip_suffix("List").unwrap_or(&list.kind).to_owned();
        if outline.api_version.is_empty() {
            outline.api_version = list.api_version.clone();
        }
    }
    match outline.items {
        _ if outline.kind.is_empty() => not_an_object(),
        Some(items) => json::children(items).try_for_each(|item| unpack(item, &outline, keep)),
        None if outline.api_version.is_empty() => not_an_object(),
        None => {
            let mut object = json::tree(json)?;
            (object["apiVersion"], object["kind"]) = (outline.api_version.into(), outline.kind.into());
            keep(object)
        }
    }
}
