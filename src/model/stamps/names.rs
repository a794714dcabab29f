//! The names of stamps: valid for Kubernetes, and never the same for two sources.

use std::collections::BTreeSet;

use crate::model::{
    fingerprint::sha256_hex,
    settings::Style,
    source::{SourceId, SourceKind},
};

pub const COMBINED: &str = "updatedHash";
/// The stamp that counts up when pods must be replaced although their other stamps would stay the same.
pub const ROLL_COUNTER: &str = "restamp/roll";

/// The template annotation that holds the pins. It has the form of a stamp, but no ConfigMap can have this name.
pub const PINS: &str = "checksum/configmap-restamp_pins";

/// No other tool writes these, so they are restamp's even where the record is lost.
pub const ALWAYS_OWNED: [&str; 2] = [ROLL_COUNTER, PINS];

const ANNOTATION_PREFIX: &str = "checksum/";
const VARIABLE_PREFIX: &str = "FABRIC8_";

/// Kubernetes' limit for the part of an annotation's name after the slash.
const ANNOTATION_NAME_LENGTH: usize = 63;

/// Hex digits of the hash that tells names apart; the later ones are for hashes that collide too.
const SHORT_HASH: usize = 8;
const HASH_LENGTHS: [usize; 3] = [SHORT_HASH, 16, 40];

/// Whether a template annotation has the form of a stamp.
pub fn is_annotation_stamp(name: &str) -> bool {
    let kind = name.strip_prefix(ANNOTATION_PREFIX).and_then(|rest| Some(rest.split_once('-')?.0));
    [COMBINED, ROLL_COUNTER].contains(&name) || SourceKind::ALL.iter().any(|known| Some(known.word()) == kind)
}

/// Whether a template annotation is named as charts name a checksum of their configuration.
pub fn is_checksum_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["checksum", "hash", "sha256"].into_iter().any(|word| name.contains(word))
}

/// Whether a container's variable has the form of a stamp.
pub fn is_variable_stamp(name: &str) -> bool {
    name.starts_with(VARIABLE_PREFIX)
}

/// A name for each source, in their order. Under [`Style::Combined`] they share the one.
pub fn assign(style: Style, sources: &[&SourceId]) -> Vec<String> {
    if style == Style::Combined {
        return vec![COMBINED.to_owned(); sources.len()];
    }
    let mut names: Vec<String> = sources.iter().map(|source| name(style, source, None)).collect();
    // A hashed name can meet another source's plain one, so repeat until none is shared.
    for round in 0..=names.len() {
        let mut taken: BTreeSet<&str> = BTreeSet::new();
        let shared: BTreeSet<String> = names.iter().filter(|name| !taken.insert(name)).cloned().collect();
        if shared.is_empty() {
            break;
        }
        let digits = HASH_LENGTHS.get(round).or(HASH_LENGTHS.last()).copied();
        for (source, taken) in sources.iter().zip(&mut names).filter(|(_, name)| shared.contains(*name)) {
            *taken = name(style, source, digits);
        }
    }
    names
}

/// The names that a source's stamp may have had in another style, or among other sources.
pub fn earlier(source: &SourceId) -> impl Iterator<Item = (Style, String)> {
    [Style::Annotation, Style::Env]
        .into_iter()
        .flat_map(move |style| [None, Some(SHORT_HASH)].map(|digits| (style, name(style, source, digits))))
}

fn name(style: Style, source: &SourceId, hash_digits: Option<usize>) -> String {
    match style {
        Style::Env => variable_name(source, hash_digits),
        Style::Annotation | Style::Combined => annotation_name(source, hash_digits),
    }
}

fn annotation_name(source: &SourceId, hash_digits: Option<usize>) -> String {
    let mut name = [source.origin().stamp_word(), source.name()].join("-");
    if let Some(digits) = hash_digits.or((name.len() > ANNOTATION_NAME_LENGTH).then_some(SHORT_HASH)) {
        name.truncate(ANNOTATION_NAME_LENGTH - digits - 1);
        name = [name, hash(source, digits)].join("-");
    }
    [ANNOTATION_PREFIX, &name].concat()
}

fn variable_name(source: &SourceId, hash_digits: Option<usize>) -> String {
    let hash = hash_digits.map(|digits| hash(source, digits));
    let mut words: Vec<&str> = source.name().split(['-', '.']).filter(|word| !word.is_empty()).collect();
    words.extend(hash.as_deref());
    words.push(source.origin().word());
    [VARIABLE_PREFIX, &words.join("_").to_ascii_uppercase()].concat()
}

fn hash(source: &SourceId, digits: usize) -> String {
    let mut hash = sha256_hex([source.as_str()]);
    hash.truncate(digits);
    hash
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn names(style: Style, sources: &[&str]) -> Vec<String> {
        let sources: Vec<SourceId> = sources.iter().map(|source| source.parse().unwrap()).collect();
        assign(style, &Vec::from_iter(&sources))
    }

    #[rstest]
    #[case(Style::Annotation, "configmap/app.v1", "checksum/configmap-app.v1")]
    #[case(Style::Annotation, "infra/secret/ca", "checksum/secret-ca")]
    #[case(Style::Env, "configmap/app--config.v1", "FABRIC8_APP_CONFIG_V1_CONFIGMAP")]
    #[case(Style::Env, "secret/db", "FABRIC8_DB_SECRET")]
    fn a_name_follows_the_source(#[case] style: Style, #[case] source: &str, #[case] expected: &str) {
        assert_eq!(names(style, &[source]), [expected]);
    }

    #[test]
    fn a_long_annotation_name_is_cut_and_given_a_hash() {
        let fits = format!("secret/{}", "a".repeat(56));
        let too_long = format!("secret/{}", "a".repeat(57));
        let names = names(Style::Annotation, &[&fits, &too_long]);
        assert_eq!(names[0], format!("checksum/secret-{}", "a".repeat(56)));
        assert_eq!(names[1], format!("checksum/secret-{}-735b2303", "a".repeat(47)));
    }

    #[test]
    fn colliding_names_are_given_a_hash_and_others_are_not() {
        assert_eq!(
            names(Style::Env, &["configmap/a-b", "configmap/a.b", "configmap/c"]),
            ["FABRIC8_A_B_F9BFA507_CONFIGMAP", "FABRIC8_A_B_D6A9313C_CONFIGMAP", "FABRIC8_C_CONFIGMAP"]
        );
    }

    #[rstest]
    fn a_source_named_after_anothers_hash_still_gets_a_name_of_its_own(
        #[values(Style::Annotation, Style::Env)] style: Style,
    ) {
        let mimic = format!("secret/a-{}", hash(&"secret/a".parse().unwrap(), SHORT_HASH));
        let names = names(style, &["secret/a", "infra/secret/a", &mimic]);
        assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), 3, "{names:?}");
    }
}
