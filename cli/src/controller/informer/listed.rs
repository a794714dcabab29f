//! The objects of one list, so that the next list shows what was written meanwhile.

use std::collections::HashMap;

use super::kinds::{Item, Subject};

struct Known {
    subject: Subject,
    state: u64,
    /// Unset when a list starts, so that what it lacks can be told at its end.
    is_listed: bool,
}

#[derive(Default)]
pub struct Listed(HashMap<u64, Known>);

impl Listed {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Notes an object's state, and gives its subject if that is news.
    pub fn see(&mut self, item: &Item) -> Option<Subject> {
        let Some(known) = self.0.get_mut(&item.address) else {
            self.0.insert(item.address, Known { subject: item.subject.clone(), state: item.state, is_listed: true });
            return Some(item.subject.clone());
        };
        known.is_listed = true;
        (std::mem::replace(&mut known.state, item.state) != item.state).then(|| known.subject.clone())
    }

    pub fn remove(&mut self, item: &Item) -> Option<Subject> {
        self.0.remove(&item.address).map(|known| known.subject)
    }

    pub fn start_list(&mut self) {
        self.0.values_mut().for_each(|known| known.is_listed = false);
    }

    /// The subjects of the objects that the list lacked.
    pub fn end_list(&mut self) -> Vec<Subject> {
        self.0.extract_if(|_, known| !known.is_listed).map(|(_, known)| known.subject).collect()
    }
}
