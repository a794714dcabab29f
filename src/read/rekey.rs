//! Takes a Secret's plain digests out of a record, and leaves it saying the same.
//!
//! A record has them if it was written under `secretDigest: plain`, or before that setting. A digest of what the
//! Secret holds now becomes the keyed one. Earlier content is gone, so its digests are sealed.

use std::collections::BTreeMap;

use crate::{
    model::{
        content::Content,
        fingerprint::{DigestKey, Fingerprint, Method, short},
        keys::{KeyFilter, Selection},
        record::{Record, Seen, Versions},
        source::SourceId,
        stamps::names::COMBINED,
    },
    track::Tracked,
};

pub struct Rekeying<'a> {
    pub source: &'a SourceId,
    pub tracked: &'a Tracked,
    pub filter: &'a KeyFilter,
    pub content: &'a Content,
    pub key: &'a DigestKey,
}

impl Rekeying<'_> {
    /// `None` if the record is right as it is.
    pub fn apply_to(&self, record: &Record) -> Option<Record> {
        let seen = record.entry(self.source)?.seen.fingerprint();
        if seen.is_some_and(|seen| seen.is_by(Method::Keyed(self.key))) {
            return None;
        }
        let was_plain = seen.is_some_and(Fingerprint::is_plain_digest);
        let mut rekeyed = record.clone();
        let mut entry = record.entry(self.source)?.clone();
        self.rekey(&mut entry.seen);
        rekeyed.enter(self.source.clone(), entry);
        self.rekey_previous(&mut rekeyed, was_plain);
        self.rename_changes(&mut rekeyed, was_plain);
        (rekeyed != *record).then_some(rekeyed)
    }

    fn rekey(&self, seen: &mut Seen) {
        let Seen::Present(old) = seen else { return };
        let Some(method) = [Method::Content, Method::Sealed(self.key)].into_iter().find(|it| old.is_by(*it)) else {
            return;
        };
        let remade = |method| old.remade(self.content, method, &self.tracked.usage.selection);
        match remade(Method::Keyed(self.key)) {
            Some(keyed) if remade(method).is_some_and(|now| now.agrees_with(old) == Some(true)) => *old = keyed,
            _ if old.is_plain_digest() => *old = old.clone().sealed(self.key),
            _ => {}
        }
    }

    /// The versions that a rollback returns to have their stamps with them.
    fn rekey_previous(&self, record: &mut Record, was_plain: bool) {
        let is_combined = record.stamps.annotations.contains(COMBINED);
        let all = record.versions.iter_mut().map(|(source, versions)| (source, &mut **versions));
        let kept = all.flat_map(|(source, it)| it.good.iter_mut().chain(&mut it.previous).map(move |it| (source, it)));
        for (source, version) in kept {
            if source == self.source {
                self.rekey(&mut version.seen);
            }
            if was_plain && is_combined {
                version.stamp = None;
            } else if was_plain && source == self.source && version.pin.is_some() {
                version.stamp = version.seen.fingerprint().map(|seen| seen.digest().to_owned());
            }
        }
    }

    /// A halt, a pause and an undo each go by the name of the content, so all of its names must move together.
    fn rename_changes(&self, record: &mut Record, was_plain: bool) {
        let keyed_names = self.keyed_names();
        let rename = |name: &mut String| match keyed_names.get(name) {
            Some(keyed) => name.clone_from(keyed),
            None if was_plain && name != Fingerprint::MISSING => *name = short(self.key.seal(name)),
            None => {}
        };
        let Some(versions) = record.versions.get_mut(self.source) else { return };
        let Versions { waiting, trial, taken, rejected, .. } = &mut **versions;
        let (waiting, trial) = (waiting.as_mut().map(|it| &mut it.change), trial.as_mut().map(|it| &mut it.change));
        for change in [waiting, trial, taken.as_mut(), rejected.as_mut().map(|it| &mut it.change)].into_iter().flatten()
        {
            rename(&mut change.id);
            rename(&mut change.seen);
            change.local = change.seen != Fingerprint::MISSING;
        }
    }

    /// The keyed names of the present content, whole and in part, by its plain and its sealed ones.
    fn keyed_names(&self) -> BTreeMap<String, String> {
        let mut names = BTreeMap::new();
        let whole = (&Selection::Whole, &self.filter.without_only());
        for (selection, filter) in [(self.tracked.selection(), self.filter), whole] {
            let name = |method: Method| Some(method.fingerprint(self.content, selection, filter)?.id());
            if let (Some(plain), Some(keyed)) = (name(Method::Content), name(Method::Keyed(self.key))) {
                names.insert(short(self.key.seal(&plain)), keyed.clone());
                names.insert(plain, keyed);
            }
        }
        names
    }
}
