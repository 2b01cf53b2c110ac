//! What Arrow and pandas note beside a Parquet schema, which has no durations, zones, categories or
//! index of its own.

use base64::prelude::*;
use foldhash::HashMap;
use parquet::file::metadata::KeyValue;
use polars_arrow_format::ipc::planus::{self, ReadAsRoot};
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef};
use serde_json::Value;

use crate::cell::zone::Zone;

/// Structs are followed no deeper than this, in bytes.
const LONGEST_PATH: usize = 1024;

#[derive(Clone, Default)]
pub struct Notes {
    pub is_duration: bool,
    /// Of a duration that is stored as a bare integer, the parts of a second.
    pub parts: Option<f64>,
    pub zone: Option<Zone>,
    pub is_categorical: bool,
    pub is_index: bool,
}

/// By the column's path. `None` if the metadata is corrupt.
pub fn read(metadata: &[KeyValue], n_nodes: usize) -> Option<HashMap<String, Notes>> {
    let value = |key: &str| metadata.iter().find(|pair| pair.key == key)?.value.as_deref();
    let mut notes = HashMap::default();
    if let Some(schema) = value("ARROW:schema") {
        read_arrow(&BASE64_STANDARD.decode(schema).ok()?, n_nodes, &mut notes).ok()?;
    }
    // A frame's own attributes may hold a NaN, which is no JSON.
    if let Some(Ok(pandas)) = value("pandas").map(serde_json::from_str) {
        read_pandas(&pandas, &mut notes);
    }
    Some(notes)
}

/// A field may point back to its parent, so no more are read than the file's own schema has nodes.
fn read_arrow(
    bytes: &[u8],
    n_nodes: usize,
    notes: &mut HashMap<String, Notes>,
) -> planus::Result<()> {
    let message = if bytes.starts_with(&[0xff; 4]) { bytes.get(8..) } else { bytes.get(4..) };
    let Some(MessageHeaderRef::Schema(schema)) =
        MessageRef::read_as_root(message.unwrap_or_default())?.header()?
    else {
        return Ok(());
    };
    let mut pending: Vec<(String, FieldRef)> = Vec::new();
    for field in schema.fields()?.into_iter().flatten().take(n_nodes) {
        pending.push((String::new(), field?));
    }
    let mut n_left = n_nodes - pending.len();
    while let Some((parents, field)) = pending.pop() {
        let path = parents + field.name()?.unwrap_or_default();
        let mut own = Notes { is_categorical: field.dictionary()?.is_some(), ..Notes::default() };
        match field.type_()? {
            Some(TypeRef::Duration(duration)) => {
                own.is_duration = true;
                own.parts = Some(match duration.unit()? {
                    TimeUnit::Second => 1.0,
                    TimeUnit::Millisecond => 1e3,
                    TimeUnit::Microsecond => 1e6,
                    TimeUnit::Nanosecond => 1e9,
                });
            }
            Some(TypeRef::Timestamp(timestamp)) => {
                own.zone = timestamp.timezone()?.and_then(Zone::named)
            }
            Some(TypeRef::Struct(_)) if path.len() < LONGEST_PATH => {
                for child in field.children()?.into_iter().flatten().take(n_left) {
                    pending.push((format!("{path}."), child?));
                    n_left -= 1;
                }
            }
            _ => {}
        }
        notes.insert(path, own);
    }
    Ok(())
}

fn read_pandas(pandas: &Value, notes: &mut HashMap<String, Notes>) {
    let list = |key: &str| pandas[key].as_array().into_iter().flatten();
    // An index that merely counts is described here, and not stored.
    for name in list("index_columns").filter_map(Value::as_str) {
        notes.entry(name.to_owned()).or_default().is_index = true;
    }
    for column in list("columns") {
        let Some(name) = column["field_name"].as_str() else { continue };
        let own = notes.entry(name.to_owned()).or_default();
        own.is_categorical |= column["pandas_type"] == "categorical";
        own.is_duration |=
            column["numpy_type"].as_str().is_some_and(|kind| kind.starts_with("timedelta"));
        own.zone =
            own.zone.take().or_else(|| Zone::named(column["metadata"]["timezone"].as_str()?));
    }
}
