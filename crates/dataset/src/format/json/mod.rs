//! JSON Lines, an array of objects, or an object that holds such an array, as `{"rows": […]}` does.
//! The text is streamed: no tree of it is built.

pub mod clean;
mod loose;
mod records;

use std::fmt;
use std::io::{self, BufReader};

use loose::{Progress, Strict};
use records::Records;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::text::TextInput;
use crate::error::{listed, quoted};
use crate::grid::Grid;
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

/// Whether text starts as JSON does, rather than as a header such as `[id],[name]`.
pub fn is_json(start: &str) -> bool {
    let lines = start.split(['\n', '\r']).map(str::trim_start);
    let lines = lines
        .skip_while(|line| line.is_empty() || line.starts_with("//") || line.starts_with("```"));
    let start: Vec<u8> = lines.flat_map(str::bytes).filter(|&byte| byte != b' ').take(64).collect();
    match start.as_slice() {
        [b'{' | b'['] | [b'{', b'"' | b'}' | b'/', ..] | [b'[', b'{' | b'[' | b']' | b'/', ..] => {
            true
        }
        [b'{', rest @ ..] => {
            rest.iter().find(|byte| b":,}".contains(byte)).is_none_or(|&byte| byte == b':')
        }
        [b'[', b'0'..=b'9' | b'"', rest @ ..] => {
            rest.iter().find(|byte| b",]".contains(byte)) == Some(&b',')
        }
        _ => false,
    }
}

pub fn read(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    infer::read_table(settings, Format::of("json"), |keep_as_text| {
        // Whether a first object holds the rows or is one shows only at its end.
        match scan(text, Role::Wrapper, Records::new(settings, keep_as_text), settings)? {
            Some(grid) => Ok(grid),
            None => scan(text, Role::Row, Records::new(settings, keep_as_text), settings)?
                .ok_or_else(not_rows),
        }
    })
}

fn not_rows() -> Error {
    let detail = "the JSON must hold one object for each row, such as {\"rows\": [{\"column\": 1}]}; from pandas, write it with orient=\"records\"";
    Error::invalid("invalid_json", detail)
}

/// Reads with the first value in the given role. `None` if that was `Wrapper`, but it is a row.
fn scan(
    text: &TextInput,
    first: Role,
    records: Records,
    settings: &Settings,
) -> Result<Option<Grid>, Error> {
    let progress = Progress::default();
    let stream = Strict::new(BufReader::new(text.reader()?), &progress, settings.limits);
    let mut parser = serde_json::Deserializer::from_reader(stream);
    let mut reader =
        Reader { records, progress: &progress, failure: None, found: Found::default() };
    let mut role = first;
    loop {
        let first_line = progress.line();
        if let Err(cause) = (Value { reader: &mut reader, role }).deserialize(&mut parser) {
            return Err(reader.failure.unwrap_or_else(|| match cause.is_io() {
                true => io::Error::from(cause).into(),
                false => Error::invalid(
                    "invalid_json",
                    format!("the JSON that starts on line {first_line} is broken: {cause}"),
                ),
            }));
        }
        // `end` only peeks, and fails if another value follows.
        let is_last = match parser.end() {
            Err(cause) if cause.is_io() => return Err(io::Error::from(cause).into()),
            end => end.is_ok(),
        };
        let Found { is_object, has_rows, has_cell, has_empty_list, .. } = reader.found;
        match role {
            Role::Wrapper if is_last && has_empty_list && !has_cell => break,
            Role::Wrapper if is_object && is_last && !has_rows && !has_cell => {
                return Err(not_rows());
            }
            Role::Wrapper if is_object && !(is_last && has_rows) => return Ok(None),
            _ if is_last => break,
            Role::Wrapper => role = Role::Rows,
            _ => {}
        }
    }
    let mut grid = reader.records.finish()?;
    grid.repairs = progress.repairs.take();
    let ignored = reader.found.other_keys;
    if let count @ 1.. = ignored.len() {
        let detail = format!("Only the rows were read, and not {}.", listed(ignored, count));
        grid.warnings.push(Warning::new("ignored_keys", detail));
    }
    Ok(Some(grid))
}

/// What a value is to the table.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The first value: an array of rows, or an object that may hold one.
    Wrapper,
    /// A value in that object.
    Member,
    /// An item of an array in that object, before it is known to hold the rows.
    FirstItem,
    Rows,
    Row,
    Cell,
}

/// What the first value turned out to be.
#[derive(Default)]
struct Found {
    is_object: bool,
    has_rows: bool,
    /// It has a plain value, as a row would.
    has_cell: bool,
    has_empty_list: bool,
    other_keys: Vec<String>,
}

struct Reader<'a> {
    records: Records<'a>,
    progress: &'a Progress,
    /// Our own error, which serde could carry only as text.
    failure: Option<Error>,
    found: Found,
}

struct Value<'r, 'a> {
    reader: &'r mut Reader<'a>,
    role: Role,
}

impl<'a> Value<'_, 'a> {
    fn child(&mut self, role: Role) -> Value<'_, 'a> {
        Value { reader: self.reader, role }
    }

    fn apply<E: de::Error>(
        &mut self,
        step: impl FnOnce(&mut Records, u64) -> Result<(), Error>,
    ) -> Result<(), E> {
        step(&mut self.reader.records, self.reader.progress.line()).map_err(|error| {
            self.reader.failure = Some(error);
            E::custom("refused")
        })
    }

    fn scalar<E: de::Error>(
        mut self,
        push: impl FnOnce(&mut Records, u64) -> Result<(), Error>,
    ) -> Result<(), E> {
        match self.role {
            Role::Cell => return self.apply(push),
            Role::Member => self.reader.found.has_cell = true,
            Role::FirstItem => {}
            Role::Wrapper | Role::Rows | Role::Row => return self.refuse(),
        }
        Ok(())
    }

    fn refuse<E: de::Error>(&mut self) -> Result<(), E> {
        self.apply(|_, line| {
            let detail = format!("line {line} has a row that is no object; {}", not_rows().detail);
            Err(Error { detail, ..not_rows() })
        })
    }

    fn read_wrapper<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        self.reader.found.is_object = true;
        while let Some(key) = map.next_key::<String>()? {
            let had_rows = self.reader.found.has_rows;
            match key.as_str() {
                _ if had_rows => _ = map.next_value::<IgnoredAny>()?,
                _ => map.next_value_seed(self.child(Role::Member))?,
            }
            let found = &mut self.reader.found;
            if found.has_rows == had_rows && found.other_keys.len() < 100 {
                found.other_keys.push(quoted(&key));
            }
        }
        Ok(())
    }

    fn read_fields<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        let outer = self.reader.records.path.len();
        while map.next_key_seed(Key(&mut self.reader.records.path))?.is_some() {
            map.next_value_seed(self.child(Role::Cell))?;
            self.reader.records.path.truncate(outer);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.visit_str("")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.visit_str(if value { "true" } else { "false" })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(|records, line| records.push_text(text, line))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(|records, line| {
            records.push_number(value as f64, format_args!("{value}"), line)
        })
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(|records, line| {
            records.push_number(value as f64, format_args!("{value}"), line)
        })
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.scalar(|records, line| records.push_number(value, format_args!("{value:?}"), line))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        match self.role {
            Role::Row => return self.refuse(),
            Role::Cell => self.apply(|records, line| records.push_list(line))?,
            Role::Member => {
                let first = items.next_element_seed(self.child(Role::FirstItem))?;
                self.reader.found.has_empty_list |= first.is_none();
            }
            Role::Wrapper | Role::Rows | Role::FirstItem => {}
        }
        if matches!(self.role, Role::Wrapper | Role::Rows)
            || (self.role == Role::Member && self.reader.found.has_rows)
        {
            while items.next_element_seed(self.child(Role::Row))?.is_some() {}
        } else {
            while items.next_element::<IgnoredAny>()?.is_some() {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<(), A::Error> {
        match self.role {
            Role::Wrapper => self.read_wrapper(map),
            Role::Member => IgnoredAny.visit_map(map).map(drop),
            Role::Cell => {
                self.reader.records.path.push('.');
                self.read_fields(map)
            }
            Role::FirstItem | Role::Rows | Role::Row => {
                self.reader.found.has_rows = true;
                let first_line = self.reader.progress.line();
                self.read_fields(map)?;
                self.apply(|records, _| records.end_row(first_line))
            }
        }
    }
}

/// Appends a key to the path, with no allocation of its own.
struct Key<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<(), E> {
        self.0.push_str(key);
        Ok(())
    }
}
