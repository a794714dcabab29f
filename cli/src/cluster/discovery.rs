//! The kinds of workload that a cluster has.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use restamp_policy::workload::BUILT_IN;

use crate::cluster::error::describe;

/// A kind as a user names it: `KIND.GROUP` or `GROUP/KIND`, by kind or plural, in any letter case.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct KindName {
    group: String,
    kind: String,
}

impl FromStr for KindName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        match text.split_once('/').or_else(|| text.split_once('.').map(|(kind, group)| (group, kind))) {
            Some((group, kind)) if !group.is_empty() && !kind.is_empty() && !kind.contains(['/', '.']) => {
                Ok(Self { group: group.to_owned(), kind: kind.to_owned() })
            }
            _ => Err("expected KIND.GROUP with no version, such as CloneSet.apps.kruise.io"),
        }
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.kind, self.group)
    }
}

impl KindName {
    fn of(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_lowercase() }
    }

    fn names(&self, resource: &APIResource) -> bool {
        let is_listable = resource.namespaced && !resource.name.contains('/');
        is_listable && [&resource.kind, &resource.name].iter().any(|name| name.eq_ignore_ascii_case(&self.kind))
    }
}

/// The kinds to work on, beside or without the built-in ones.
#[derive(clap::Args, Clone, Default)]
pub(crate) struct KindChoice {
    /// Another kind of workload, such as CloneSet.apps.kruise.io; may be repeated
    #[arg(long = "workload", value_name = "KIND.GROUP", value_delimiter = ',')]
    extra: Vec<KindName>,
    /// A built-in kind to leave out, such as CronJob.batch; may be repeated
    #[arg(long = "skip-workload", value_name = "KIND.GROUP", value_delimiter = ',')]
    skipped: Vec<KindName>,
}

impl KindChoice {
    pub fn add(&mut self, group: &str, kind: &str) {
        self.extra.push(KindName::of(group, kind));
    }
}

#[derive(Default)]
pub(crate) struct Discovery {
    pub kinds: BTreeMap<KindName, Arc<ApiResource>>,
    /// Such as `deploy` and `deployments.apps`.
    aliases: BTreeMap<String, KindName>,
    /// Kinds that were asked for by name and that the cluster lacks.
    pub missing: Vec<KindName>,
    /// With any of these, `kinds` may be incomplete.
    pub errors: Vec<String>,
}

/// Finds the chosen kinds, each in the version that the cluster prefers.
pub(crate) async fn discover(client: &Client, choice: &KindChoice) -> Discovery {
    let mut discovery = Discovery::default();
    let error = discovery.search(client, choice).await.err().map(|error| describe(&error));
    discovery.errors.extend(error);
    discovery
}

impl Discovery {
    /// The kind that kubectl would take this lower-case word for.
    pub fn called(&self, word: &str) -> Option<&Arc<ApiResource>> {
        self.kinds.get(self.aliases.get(word)?)
    }

    async fn search(&mut self, client: &Client, choice: &KindChoice) -> kube::Result<()> {
        let KindChoice { extra, skipped } = choice;
        // `extensions` served the objects of `apps` a second time.
        let built_in =
            BUILT_IN.iter().filter(|row| row.0 != "extensions").map(|(group, kind, ..)| KindName::of(group, kind));
        let mut wanted: Vec<KindName> = built_in.chain(extra.iter().cloned()).collect();
        for group in client.list_api_groups().await?.groups {
            if let Err(error) = self.search_group(client, &group, &mut wanted).await {
                self.errors.push(format!("cannot discover the kinds of {}: {}", group.name, describe(&error)));
            }
        }
        self.kinds.retain(|name, resource| {
            !skipped.contains(name) && !skipped.contains(&KindName::of(&resource.group, &resource.plural))
        });
        self.missing = wanted.into_iter().filter(|name| extra.contains(name)).collect();
        Ok(())
    }

    async fn search_group(
        &mut self,
        client: &Client,
        group: &APIGroup,
        wanted: &mut Vec<KindName>,
    ) -> kube::Result<()> {
        for version in group.preferred_version.iter().chain(&group.versions) {
            if wanted.iter().all(|name| name.group != group.name) {
                break;
            }
            for resource in client.list_api_group_resources(&version.group_version).await?.resources {
                if wanted.extract_if(.., |name| name.group == group.name && name.names(&resource)).count() > 0 {
                    let kind = GroupVersionKind::gvk(&group.name, &version.version, &resource.kind);
                    let found = ApiResource::from_gvk_with_plural(&kind, &resource.name);
                    let name = KindName::of(&group.name, &resource.kind);
                    for word in [&name.kind, &resource.name].into_iter().chain(resource.short_names.iter().flatten()) {
                        for suffix in
                            [String::new(), format!(".{}", group.name), format!(".{}.{}", kind.version, group.name)]
                        {
                            // The built-in groups come first, and keep their words.
                            self.aliases.entry(format!("{word}{suffix}")).or_insert_with(|| name.clone());
                        }
                    }
                    self.kinds.insert(name, Arc::new(found));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn a_kind_may_be_named_either_way(#[values("CloneSet.apps.kruise.io", " apps.kruise.io/cloneset")] text: &str) {
        assert_eq!(text.parse(), Ok(KindName::of("apps.kruise.io", "CloneSet")));
    }

    #[rstest]
    fn a_kind_needs_a_group_and_no_version(
        #[values("CloneSet", "apps.kruise.io/v1/CloneSet", ".io", "a/")] text: &str,
    ) {
        assert!(text.parse::<KindName>().is_err());
    }
}
