//! The version of each object of one list, so that the next list shows what was written meanwhile.

use std::collections::HashMap;

use super::items::{Item, Referent};

struct LedgerLine {
    referent: Referent,
    version: u64,
    /// Unset when a list starts, so that what it lacks can be told at its end.
    is_listed: bool,
}

#[derive(Default)]
pub struct Ledger(HashMap<u64, LedgerLine>);

impl Ledger {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Notes an object's version, and gives its referent if that is news.
    pub fn see(&mut self, item: &Item) -> Option<Referent> {
        let Some(line) = self.0.get_mut(&item.address) else {
            self.0.insert(
                item.address,
                LedgerLine { referent: item.referent.clone(), version: item.version, is_listed: true },
            );
            return Some(item.referent.clone());
        };
        line.is_listed = true;
        (std::mem::replace(&mut line.version, item.version) != item.version).then(|| line.referent.clone())
    }

    pub fn remove(&mut self, item: &Item) -> Option<Referent> {
        self.0.remove(&item.address).map(|line| line.referent)
    }

    pub fn start_list(&mut self) {
        self.0.values_mut().for_each(|line| line.is_listed = false);
    }

    /// The referents of the objects that the list lacked.
    pub fn end_list(&mut self) -> Vec<Referent> {
        self.0.extract_if(|_, line| !line.is_listed).map(|(_, line)| line.referent).collect()
    }
}
