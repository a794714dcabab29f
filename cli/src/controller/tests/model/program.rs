//! What a pod's image asks of the values that it reads.

use super::{Content, Setting};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Plain,
    /// An image such as `broken:2` exits at once.
    Broken,
    /// `needs:2` exits unless it reads `Good(2)`.
    Needs(Setting),
    /// `pair:1` exits unless all the values that it reads are equal, as a user and its password must match.
    Pair,
}

impl Program {
    pub fn of(image: &str) -> Self {
        match image.split_once(':').unwrap() {
            ("broken", _) => Self::Broken,
            ("needs", number) => Self::Needs(Setting::Good(number.parse().unwrap())),
            ("pair", _) => Self::Pair,
            _ => Self::Plain,
        }
    }

    pub fn exits_on(self, content: &Content) -> bool {
        match self {
            Self::Plain => false,
            Self::Broken => true,
            Self::Needs(value) => content.iter().all(|entry| entry.2 != value),
            Self::Pair => content.iter().any(|entry| entry.2 != content[0].2),
        }
    }
}
