//! The sources that a pod template uses: the keys of each that its pods can see, and what they need.

mod volumes;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use super::template::{Template, maps_in};
use crate::model::{content::Content, errors::InvalidWorkload, json::Json, keys::Selection, source::Origin};

/// All uses of one source, added up.
#[derive(Clone, Debug)]
pub struct Use {
    pub selection: Selection,
    /// One for the volumes, and one for each container that takes variables from it.
    needs: Vec<Need>,
    /// The keys of a required volume that are mounted by `subPath`. For one that is missing, the
    /// kubelet mounts an empty directory and starts the container all the same.
    mounted_files: Vec<String>,
}

#[derive(Clone, Debug)]
struct Need {
    /// `None` for volumes, without which no container starts.
    container: Option<usize>,
    is_required: bool,
    /// The keys that it cannot start without, whether it sees them or not.
    keys: Vec<String>,
}

/// What keeps pods from starting.
#[derive(Clone, Debug)]
pub struct MissingInput {
    /// `None` if the source itself is missing.
    pub key: Option<String>,
    /// Whether no container at all can read the source meanwhile.
    pub stops_every_reader: bool,
    /// Whether the key is one that is mounted by `subPath`, so that pods do start, but without their file.
    pub is_mounted_file: bool,
}

impl MissingInput {
    pub fn mounted_file(key: String) -> Self {
        Self { key: Some(key), stops_every_reader: false, is_mounted_file: true }
    }
}

impl Default for Use {
    fn default() -> Self {
        Self { selection: Selection::Keys(BTreeSet::new()), needs: Vec::new(), mounted_files: Vec::new() }
    }
}

impl Use {
    /// Whether the template refers to the source at all.
    pub fn exists(&self) -> bool {
        !self.needs.is_empty()
    }

    pub fn is_required(&self) -> bool {
        self.needs.iter().any(|need| need.is_required)
    }

    /// What the pods lack, given the source or its absence.
    pub fn missing_input(&self, content: Option<&Content>) -> Option<MissingInput> {
        let unmet = |need: &Need| match content {
            None => need.is_required.then_some(None),
            Some(content) => need.keys.iter().filter(|key| !content.has(key)).min().cloned().map(Some),
        };
        let key = self.needs.iter().find_map(unmet)?;
        let stops_the_pod = self.needs.iter().any(|need| need.container.is_none() && unmet(need).is_some());
        Some(MissingInput {
            key,
            is_mounted_file: false,
            stops_every_reader: stops_the_pod || self.needs.iter().all(|need| unmet(need).is_some()),
        })
    }

    /// A key that is mounted by `subPath`, and that the source does not have.
    pub fn missing_file(&self, content: &Content) -> Option<&String> {
        self.mounted_files.iter().find(|key| !content.has(key))
    }

    fn see_all(&mut self) {
        self.selection = Selection::Whole;
    }

    fn see(&mut self, key: &str) {
        if let Selection::Keys(keys) = &mut self.selection {
            keys.insert(key.to_owned());
        }
    }
}

/// Uses by origin and name. The names are as written, and may not be valid.
#[derive(Default)]
pub struct Uses(pub BTreeMap<(Origin, String), Use>);

/// The place where a template names a source.
struct Reference<'a> {
    origin: Origin,
    name: Cow<'a, str>,
    is_required: bool,
    fields: Typed<'a>,
}

impl Uses {
    pub fn of(template: &Template) -> Result<Self, InvalidWorkload> {
        let mut uses = Self::default();
        let spec = template.spec();
        let containers = [maps_in(&spec, "containers")?.as_slice(), &maps_in(&spec, "initContainers")?].concat();
        for (index, container) in containers.iter().enumerate() {
            uses.add_variables(container, Some(index))?;
        }
        volumes::add(&mut uses, &spec, &containers)?;
        Ok(uses)
    }

    fn add_variables(&mut self, container: &Json, index: Option<usize>) -> Result<(), InvalidWorkload> {
        for from in Typed::at(container, "envFrom").items()? {
            for (origin, field) in [(Origin::ConfigMap, "configMapRef"), (Origin::Secret, "secretRef")] {
                if let Some(reference) = from.field(field).reference(origin, "name")? {
                    self.add(&reference, index, &[]).see_all();
                }
            }
        }
        for from in maps_in(container, "env")?.iter().filter_map(|variable| variable.find(&["valueFrom"])) {
            for (origin, field) in [(Origin::ConfigMap, "configMapKeyRef"), (Origin::Secret, "secretKeyRef")] {
                if let Some(reference) = Typed::at(&from, field).reference(origin, "name")? {
                    let key = reference.fields.field("key").text()?;
                    self.add(&reference, index, &[&key]).see(&key);
                }
            }
        }
        Ok(())
    }

    /// The references of one container, or of the volumes, must come one after the other.
    fn add(&mut self, reference: &Reference, container: Option<usize>, keys: &[&str]) -> &mut Use {
        let usage = self.0.entry((reference.origin, reference.name.clone().into())).or_default();
        let earlier = usage.needs.pop_if(|need| need.container == container);
        let mut need = earlier.unwrap_or(Need { container, is_required: false, keys: Vec::new() });
        if reference.is_required {
            need.is_required = true;
            need.keys.extend(keys.iter().map(|key| (*key).to_owned()));
        }
        usage.needs.push(need);
        usage
    }
}

/// A value whose type is checked only as far as it is asked for, so that an oddity elsewhere in a
/// custom resource stops nothing. `null` stands for an absent one.
struct Typed<'a> {
    value: Json<'a>,
    /// The field that an error is blamed on.
    within: &'static str,
}

impl<'a> Typed<'a> {
    fn at(parent: &Json<'a>, field: &'static str) -> Self {
        Self { value: parent.get(field), within: field }
    }

    fn field(&self, name: &str) -> Self {
        Self { value: self.value.get(name), within: self.within }
    }

    fn checked<T: Default>(&self, read: impl FnOnce(&Json<'a>) -> Option<T>) -> Result<T, InvalidWorkload> {
        if self.value.is_null() {
            Ok(T::default())
        } else {
            read(&self.value).ok_or(InvalidWorkload::Invalid(self.within))
        }
    }

    fn text(&self) -> Result<Cow<'a, str>, InvalidWorkload> {
        self.checked(Json::as_str)
    }

    fn items(&self) -> Result<Vec<Self>, InvalidWorkload> {
        let item = |value: &Json<'a>| value.is_map().then(|| Self { value: value.clone(), within: self.within });
        self.checked(|list| list.is_list().then(|| list.clone().into_items())?.iter().map(item).collect())
    }

    fn reference(self, origin: Origin, name_field: &str) -> Result<Option<Reference<'a>>, InvalidWorkload> {
        if !self.checked(|value| value.is_map().then_some(true))? {
            return Ok(None);
        }
        let name = self.field(name_field).text()?;
        let is_optional = self.field("optional").checked(|value| value.to_value().ok()?.as_bool())?;
        Ok(Some(Reference { origin, name, is_required: !is_optional, fields: self }))
    }
}
