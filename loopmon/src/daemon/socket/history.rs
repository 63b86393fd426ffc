//! Answers from the store, in pieces that are read as they are sent, so that none takes memory in proportion to
//! the store. Joined, the pieces are the line that `serde_json` would make of `Ok(answer)`.

use std::iter::once;
use std::mem;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::peer::Right;
use crate::model::Incident;
use crate::store::Reader;

/// Taking a piece may block on the store. A failure cuts the answer short, which its client sees.
pub type Pieces = Box<dyn Iterator<Item = Result<String>> + Send>;

/// What a client makes of [`incidents`].
#[derive(Deserialize)]
pub struct History {
    /// Oldest first.
    pub incidents: Vec<Incident>,
    /// The ids of incidents that could not be decoded. One of those must not hide the rest.
    pub undecodable: Vec<u64>,
}

pub fn incidents(store: &Reader, since: SystemTime, right: Right) -> Result<Pieces> {
    let (mut undecodable, mut items) = (Vec::new(), Items::default());
    let rows = store.incidents(since)?.map(Some).chain([None]).map(move |row| {
        let Some(stored) = row.transpose()? else {
            return Ok(format!(r#"],"undecodable":{}}}"#, serde_json::to_string(&undecodable)?));
        };
        match stored.decode() {
            Ok(incident) if right == Right::Change => items.next(&incident),
            Ok(incident) => items.next(&right.view(serde_json::to_value(incident)?)),
            Err(_) => {
                undecodable.push(stored.id);
                Ok(String::new())
            }
        }
    });
    Ok(answer(once(Ok(r#"{"incidents":["#.into())).chain(rows)))
}

pub fn incident(store: &Reader, id: u64, right: Right) -> Result<Pieces> {
    let Some((incident, evidence)) = store.incident(id)? else { return Ok(answer(once(Ok("null".into())))) };
    if right != Right::Change {
        let evidence: serde_json::Value = serde_json::from_str(evidence.as_deref().unwrap_or("null"))?;
        return Ok(answer(once(Ok(right.view(serde_json::json!([incident, evidence])).to_string()))));
    }
    let pieces =
        [format!("[{},", serde_json::to_string(&incident)?), evidence.unwrap_or("null".into()), "]".into()];
    Ok(answer(pieces.into_iter().map(Ok)))
}

pub fn statistics(store: &Reader) -> Result<Pieces> {
    let mut items = Items::default();
    let rows = store.statistics()?.map(move |row| items.next(&row?));
    Ok(answer(once(Ok("[".into())).chain(rows).chain([Ok("]".into())])))
}

fn answer(content: impl Iterator<Item = Result<String>> + Send + 'static) -> Pieces {
    Box::new(once(Ok(r#"{"Ok":"#.into())).chain(content).chain([Ok("}\n".into())]))
}

/// Puts the commas between an array's items.
#[derive(Default)]
struct Items {
    separator: &'static str,
}

impl Items {
    fn next(&mut self, item: &impl Serialize) -> Result<String> {
        Ok(format!("{}{}", mem::replace(&mut self.separator, ","), serde_json::to_string(item)?))
    }
}
