//! `render --owner`: one object as the controller of all others, so that they go when it goes.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    manifest::{Manifest, Reader},
    scope::{Scope, Scopes},
};

/// An object that exists in the cluster.
pub struct Owner(Manifest);

impl Owner {
    /// The one object in a file, as `kubectl get -o yaml` prints it.
    pub fn read(path: &Path) -> Result<Self> {
        let owner = match Reader::default().packed(&[path.to_owned()])?.as_slice() {
            [owner] => owner.unpack(),
            others => bail!("{}: the owner must be one object, and there are {}", path.display(), others.len()),
        };
        for field in ["name", "uid"] {
            ensure!(
                !owner.text(&format!("/metadata/{field}")).is_empty(),
                "{owner}: the owner has no metadata.{field}; create it, and give what `kubectl get -o yaml` prints"
            );
        }
        Ok(Self(owner))
    }

    /// Sets the reference, or says why Kubernetes would not honour it. Gives what it could not check.
    pub(crate) fn adopt(
        &self,
        object: &mut Manifest,
        scopes: &Scopes,
        namespace: &str,
    ) -> Result<Option<&'static str>> {
        let owner = &self.0;
        // An object from a cluster names its namespace if it has one.
        let home = (scopes.of(owner) == Scope::Namespaced).then(|| owner.namespace_or(namespace));
        let (scope, place) = (scopes.of(object), object.namespace_or(namespace));
        if let Some(home) = home {
            ensure!(scope != Scope::Cluster, "it is cluster-scoped, so an owner in namespace {home:?} cannot own it");
            let hint = if object.namespace_or("").is_empty() {
                "; -n sets the namespace of objects that name none"
            } else {
                ""
            };
            ensure!(place == home, "it is in namespace {place:?}, so an owner in {home:?} cannot own it{hint}");
        }
        if !self.is(object.text("/apiVersion"), object.kind(), object.name()) {
            self.add_reference(&mut object.object)?;
        }
        let caveat = "it is assumed to be namespaced, as its owner requires; to confirm, name its namespace or add its \
                     CustomResourceDefinition";
        Ok((home.is_some() && scope == Scope::Unknown).then_some(caveat))
    }

    fn add_reference(&self, object: &mut Value) -> Result<()> {
        let metadata = &mut object["metadata"];
        ensure!(metadata.is_object() || metadata.is_null(), "metadata must be a map");
        let mut references = match metadata["ownerReferences"].take() {
            Value::Null => Vec::new(),
            Value::Array(references) => references,
            _ => bail!("ownerReferences must be a list"),
        };
        let text = |reference: &Value, field: &str| reference[field].as_str().unwrap_or_default().to_owned();
        // One with another uid is left from before the owner was created again.
        references.retain(|old| !self.is(&text(old, "apiVersion"), &text(old, "kind"), &text(old, "name")));
        if let Some(other) = references.iter().find(|reference| reference["controller"] == true) {
            bail!("it already has a controller, {} {:?}", text(other, "kind").escape_debug(), text(other, "name"));
        }
        references.push(json!({
            "apiVersion": self.0.text("/apiVersion"),
            "kind": self.0.kind(),
            "name": self.0.name(),
            "uid": self.0.text("/metadata/uid"),
            "controller": true,
            "blockOwnerDeletion": true,
        }));
        metadata["ownerReferences"] = references.into();
        Ok(())
    }

    /// In whatever version of its group.
    fn is(&self, api_version: &str, kind: &str, name: &str) -> bool {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        (group, kind, name) == (self.0.group(), self.0.kind(), self.0.name())
    }
}
