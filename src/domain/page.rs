//! One page of a list, and where the next begins.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize)]
pub struct Page<T, C> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. `null` on the last.
    pub next: Option<C>,
}

impl<T, C> Page<T, C> {
    /// From up to `limit + 1` items with their cursors: the extra one shows that there are more.
    pub fn of(mut found: Vec<(C, T)>, limit: usize) -> Self {
        let has_more = found.len() > limit;
        found.truncate(limit);
        let (mut cursors, items): (Vec<C>, Vec<T>) = found.into_iter().unzip();
        Self { items, next: cursors.pop().filter(|_| has_more) }
    }
}

/// The place of an item in a list. It stays valid when the item is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    pub seq: i64,
    /// The item's sort key, in a list that is sorted by score.
    pub score: Option<f64>,
}

impl From<Cursor> for String {
    fn from(Cursor { seq, score }: Cursor) -> String {
        score.map_or_else(|| seq.to_string(), |score| format!("{seq}_{score:e}"))
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || match text.split_once('_') {
            Some((seq, score)) => Some((seq.parse().ok()?, Some(score.parse().ok()?))),
            None => Some((text.parse().ok()?, None)),
        };
        let (seq, score) = parse().ok_or("expected the `next` of an earlier page")?;
        Ok(Self { seq, score })
    }
}
