//! Sources and workloads as kubectl names them: `deploy/web`, `deployment web api`, `deploy,sts` and `-l`.

use anyhow::{Context, Result, bail, ensure};
use restamp_policy::source::{SourceId, SourceKind};

#[derive(clap::Args, Default)]
pub(crate) struct Selection {
    /// Workloads, such as deploy/web, or a kind and then names
    #[arg(value_name = "WORKLOAD")]
    pub words: Vec<String>,
    /// Only workloads with these labels, such as app=web,tier!=db
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

/// One workload, or all of a kind.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    /// As typed.
    pub kind: String,
    pub name: Option<String>,
}

impl Selection {
    /// None means every kind.
    pub fn targets(&self) -> Result<Vec<Target>> {
        targets(&self.words)
    }

    /// Whether it picks workloads out, rather than all of some kinds. An unset variable picks none out.
    pub fn is_narrow(&self) -> Result<bool> {
        Ok(self.has_selector() || self.has_names()?)
    }

    pub fn has_names(&self) -> Result<bool> {
        Ok(self.targets()?.iter().any(|target| target.name.is_some()))
    }

    pub fn is_everything(&self) -> bool {
        self.words.is_empty() && !self.has_selector()
    }

    fn has_selector(&self) -> bool {
        self.selector.as_ref().is_some_and(|selector| !selector.trim().is_empty())
    }
}

fn targets(words: &[String]) -> Result<Vec<Target>> {
    let target = |kind: &str, name: Option<&str>| {
        // A name goes into a field selector, where a comma would start another condition.
        let is_valid = |name: &str| !name.is_empty() && !name.contains([',', '=', '/', '\\', ' ']);
        ensure!(name.is_none_or(is_valid), "{:?} is not a valid name", name.unwrap_or_default());
        Ok(Target { kind: kind.to_lowercase(), name: name.map(String::from) })
    };
    let words: Vec<&str> = words.iter().map(|word| word.trim()).collect();
    let pairs: Vec<(&str, &str)> = words.iter().filter_map(|word| word.split_once('/')).collect();
    match words.as_slice() {
        _ if pairs.len() == words.len() => pairs.into_iter().map(|(kind, name)| target(kind, Some(name))).collect(),
        [kinds] => kinds.split(',').map(|kind| target(kind, None)).collect(),
        [kinds, names @ ..] if pairs.is_empty() => {
            kinds.split(',').flat_map(|kind| names.iter().map(move |name| target(kind, Some(name)))).collect()
        }
        _ => bail!("write each as KIND/NAME, or one KIND and then names"),
    }
}

/// Such as `cm/app`, `secret db` or `infra/secret/ca`.
pub(crate) fn source(words: &[String]) -> Result<SourceId> {
    let text = Vec::from_iter(words.iter().map(|word| word.trim())).join("/");
    let expected = || format!("{text:?} is not a ConfigMap or Secret; write configmap/NAME or secret/NAME");
    let (namespace, kind, name) = match Vec::from_iter(text.split('/'))[..] {
        [kind, name] => (None, kind, name),
        [namespace, kind, name] if words.len() == 1 => (Some(namespace), kind, name),
        _ => bail!(expected()),
    };
    let kind = match kind.to_lowercase().as_str() {
        "cm" | "configmap" | "configmaps" => SourceKind::ConfigMap,
        "secret" | "secrets" => SourceKind::Secret,
        _ => bail!(expected()),
    };
    SourceId::new(namespace, kind, name).ok().with_context(expected)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn parse(text: &str) -> Result<Vec<Target>> {
        targets(&text.split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    #[rstest]
    #[case("", &[])]
    #[case("Deploy/web sts/db", &[("deploy", Some("web")), ("sts", Some("db"))])]
    #[case("deployment web api", &[("deployment", Some("web")), ("deployment", Some("api"))])]
    #[case("deploy,ds", &[("deploy", None), ("ds", None)])]
    fn workloads_are_named_as_for_kubectl(#[case] text: &str, #[case] expected: &[(&str, Option<&str>)]) {
        let found = parse(text).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|target| (&*target.kind, target.name.as_deref()))), expected);
    }

    #[rstest]
    fn a_mix_or_an_invalid_name_is_refused(
        #[values("deploy/web api", "deploy sts/db", "deploy/", "deploy/a,b", "shop/deploy/web")] text: &str,
    ) {
        assert!(parse(text).is_err());
    }

    #[rstest]
    #[case(&[], Some(" "), false)]
    #[case(&["deploy"], None, false)]
    #[case(&["deploy"], Some("app=web"), true)]
    #[case(&["deploy/web"], None, true)]
    fn only_names_or_labels_narrow(#[case] words: &[&str], #[case] selector: Option<&str>, #[case] expected: bool) {
        let words = words.iter().copied().map(String::from).collect();
        assert_eq!(Selection { words, selector: selector.map(String::from) }.is_narrow().unwrap(), expected);
    }

    #[rstest]
    #[case("cm/app", Some("configmap/app"))]
    #[case("Secrets db", Some("secret/db"))]
    #[case("infra/secret/ca", Some("infra/secret/ca"))]
    #[case("db", None)]
    #[case("deploy/web", None)]
    #[case("secret/a secret/b", None)]
    #[case("secret secret/b", None)]
    #[case("secret/a?b", None)]
    fn a_source_is_named_as_for_kubectl(#[case] text: &str, #[case] expected: Option<&str>) {
        let found = source(&Vec::from_iter(text.split(' ').map(String::from))).ok();
        assert_eq!(found.as_ref().map(SourceId::as_str), expected);
    }
}
