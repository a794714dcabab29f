//! A pod template as plain JSON, so that fields restamp does not know pass through unharmed.

use std::{borrow::Cow, collections::BTreeMap, rc::Rc};

use serde_json::Value;

use super::spelling::respell;
use crate::model::{
    errors::InvalidWorkload,
    json::{Fields, Json, Needed},
    pins::{self, Pins},
    stamps::{StampNames, Stamps, is_annotation_stamp, is_variable_stamp},
};

/// Down to the annotations, and to each container's list of variables.
const NEEDED: Needed = Needed { keys: &["metadata", "annotations", "spec", "containers", "env"], levels: 5 };

/// The items of a list of maps. Absent and `null` have none.
pub fn maps_in<'a>(parent: &Json<'a>, field: &'static str) -> Result<Rc<Vec<Json<'a>>>, InvalidWorkload> {
    let list = parent.get(field);
    let items = (list.is_list() || list.is_null()).then(|| list.into_items());
    items.filter(|items| items.iter().all(Json::is_map)).ok_or(InvalidWorkload::NotAList(field))
}

/// `==` goes by the text. [`Template::differs_beyond`] knows which spellings mean the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Template<'a>(Json<'a>);

impl<'a> Template<'a> {
    /// Checks the parts that stamps are written into.
    pub fn new(json: Json<'a>) -> Result<Self, InvalidWorkload> {
        if !json.is_map() {
            return Err(InvalidWorkload::NotAMap("the pod template"));
        }
        let template = Self(json.open(NEEDED));
        let metadata = template.0.get("metadata");
        let annotations = metadata.get("annotations");
        for (name, part) in [("the pod template's metadata", metadata), ("the pod template's annotations", annotations)]
        {
            if !part.is_map() && !part.is_null() {
                return Err(InvalidWorkload::NotAMap(name));
            }
        }
        let containers = maps_in(&template.spec(), "containers")?;
        if containers.is_empty() {
            return Err(InvalidWorkload::NoContainers);
        }
        for container in containers.iter() {
            maps_in(container, "env")?;
        }
        Ok(template)
    }

    /// The `metadata` and `spec` of an object that is only to be read, whatever their shape.
    pub fn unchecked(object: &'a str) -> Self {
        let mut fields = Json::Unparsed(object).into_fields();
        Rc::make_mut(&mut fields).retain(|name, _| matches!(name, "metadata" | "spec"));
        Self(Json::Map(fields))
    }

    pub fn json(&self) -> &Json<'a> {
        &self.0
    }

    pub fn spec(&self) -> Json<'a> {
        self.0.get("spec")
    }

    pub fn annotations(&self) -> Rc<Fields<'a>> {
        self.0.find(&["metadata", "annotations"]).map(Json::into_fields).unwrap_or_default()
    }

    /// Whether the template names itself, as one of Knative's may.
    pub fn has_name(&self) -> bool {
        self.0.text_at(&["metadata", "name"]).is_some_and(|name| !name.is_empty())
    }

    /// The size of the annotations other than these stamps, as Kubernetes counts it.
    pub fn annotation_bytes(&self, owned: &StampNames) -> usize {
        let annotations = self.annotations();
        let others = annotations.iter().filter(|(name, _)| !owned.annotations.contains(*name));
        others.map(|(name, value)| name.len() + text(value).len()).sum()
    }

    pub fn container_count(&self) -> usize {
        self.containers().len()
    }

    /// The stamps of these names that the template has, in any container.
    pub fn stamps(&self, names: &StampNames) -> Stamps {
        let annotations = self.annotations();
        let owned = annotations.iter().filter(|(name, _)| names.annotations.contains(*name));
        let containers = if names.env.is_empty() { Rc::default() } else { self.containers() };
        Stamps {
            annotations: owned.map(|(name, value)| (name.into(), text(value).into())).collect(),
            env: containers.iter().flat_map(|container| variables(container, names)).collect(),
        }
    }

    pub fn pins(&self) -> Pins {
        Pins::parse(&self.0.text_at(&["metadata", "annotations", pins::ANNOTATION]).unwrap_or_default())
    }

    /// The names in it that have the form of a stamp's.
    pub fn stamp_like_names(&self) -> StampNames {
        let mut names = StampNames::default();
        names.annotations.extend(self.annotations().keys().filter(|name| is_annotation_stamp(name)).map(String::from));
        for container in self.containers().iter() {
            let env = container.get("env").into_items();
            names.env.extend(env.iter().map(name_of).filter(|name| is_variable_stamp(name)).map(String::from));
        }
        names
    }

    /// Whether the templates differ in anything but these stamps and their spelling.
    pub fn differs_beyond(&self, other: &Self, owned: &StampNames) -> bool {
        self != other && self.user_part(owned) != other.user_part(owned)
    }

    /// Makes `stamps` the only ones of the `owned` names. A variable that stays keeps its place.
    pub fn write(&mut self, owned: &StampNames, stamps: &Stamps) {
        self.write_annotations(owned, &stamps.annotations);
        if !owned.env.is_empty() || !stamps.env.is_empty() {
            self.containers_mut().for_each(|container| write_variables(container, owned, &stamps.env));
        }
    }

    /// Gives the template the stamps of `stored`, container by container: a sidecar that a later
    /// webhook injected has none, and must not gain one.
    pub fn write_as_in(&mut self, owned: &StampNames, stored: &Self) {
        let stamps = stored.stamps(owned);
        self.write_annotations(owned, &stamps.annotations);
        if owned.env.is_empty() {
            return;
        }
        let by_container: BTreeMap<String, BTreeMap<String, String>> = stored
            .containers()
            .iter()
            .map(|container| (name_of(container).into(), variables(container, owned)))
            .collect();
        for container in self.containers_mut() {
            let variables = by_container.get(&*name_of(container)).unwrap_or(&stamps.env);
            write_variables(container, owned, variables);
        }
    }

    /// The template without stamps, in one spelling. One that is nested too deeply to parse stays text.
    pub fn user_part(&self, owned: &StampNames) -> Value {
        let mut bare = self.clone();
        bare.write(owned, &Stamps::default());
        let mut bare = bare.0.to_value().unwrap_or_else(|_| bare.0.to_json().into());
        respell(&mut bare);
        bare
    }

    fn write_annotations(&mut self, owned: &StampNames, stamps: &BTreeMap<String, String>) {
        let mut annotations = Rc::unwrap_or_clone(self.annotations());
        if stamps.is_empty() && !annotations.keys().any(|name| owned.annotations.contains(name)) {
            return;
        }
        let mut unwritten = stamps.clone();
        annotations.retain(|name, annotation| {
            let Some(value) = unwritten.remove(name) else { return !owned.annotations.contains(name) };
            *annotation = Json::of(value.as_str());
            true
        });
        for (name, value) in unwritten {
            annotations.push(name.into(), Json::of(value.as_str()));
        }
        if let Some(metadata) = self.0.field("metadata") {
            metadata.set("annotations", (!annotations.is_empty()).then_some(Json::Map(annotations.into())));
        }
    }

    fn containers(&self) -> Rc<Vec<Json<'a>>> {
        self.0.find(&["spec", "containers"]).map(Json::into_items).unwrap_or_default()
    }

    fn containers_mut(&mut self) -> impl Iterator<Item = &mut Json<'a>> {
        self.0.find_mut(&["spec", "containers"]).and_then(Json::items_mut).into_iter().flatten()
    }
}

fn variables(container: &Json, names: &StampNames) -> BTreeMap<String, String> {
    let all = container.get("env").into_items();
    let owned = all.iter().filter(|variable| names.env.contains(&*name_of(variable)));
    owned.map(|variable| (name_of(variable).into(), text(&variable.get("value")).into())).collect()
}

fn write_variables(container: &mut Json, owned: &StampNames, stamps: &BTreeMap<String, String>) {
    let mut env = Rc::unwrap_or_clone(container.get("env").into_items());
    let count = env.len();
    let mut unwritten = stamps.clone();
    env.retain_mut(|variable| {
        let name = name_of(variable);
        let Some(value) = unwritten.remove(&*name) else { return !owned.env.contains(&*name) };
        *variable = stamp_variable(&name, &value);
        true
    });
    if stamps.is_empty() && env.len() == count {
        return;
    }
    env.extend(unwritten.into_iter().map(|(name, value)| stamp_variable(&name, &value)));
    container.set("env", (!env.is_empty()).then_some(Json::List(env.into())));
}

fn stamp_variable<'a>(name: &str, value: &str) -> Json<'a> {
    let mut variable = Json::NULL;
    variable.set("name", Some(Json::of(name)));
    // The API server drops an empty value, and what is written must equal what is stored.
    variable.set("value", (!value.is_empty()).then(|| Json::of(value)));
    variable
}

fn name_of<'a>(item: &Json<'a>) -> Cow<'a, str> {
    text(&item.get("name"))
}

/// Empty for anything but a string.
fn text<'a>(value: &Json<'a>) -> Cow<'a, str> {
    value.as_str().unwrap_or_default()
}
