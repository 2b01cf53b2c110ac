//! Hands each value to the records as serde finds it, by what it is to the table.

use std::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::loose::Progress;
use super::records::Records;
use crate::Error;
use crate::error::quoted;

pub fn not_rows() -> Error {
    let detail = "the JSON must hold one object for each row, such as {\"rows\": [{\"column\": 1}]}; from pandas, write it with orient=\"records\"";
    Error::invalid("invalid_json", detail)
}

/// What a value is to the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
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
pub struct Found {
    pub is_object: bool,
    pub has_rows: bool,
    /// It has a plain value, as a row would.
    pub has_cell: bool,
    pub has_empty_list: bool,
    pub other_keys: Vec<String>,
}

pub struct Reader<'a, 'p> {
    pub records: Records<'a>,
    progress: &'p Progress,
    /// Our own error, which serde could carry only as text.
    pub failure: Option<Error>,
    pub found: Found,
}

impl<'a, 'p> Reader<'a, 'p> {
    pub fn new(records: Records<'a>, progress: &'p Progress) -> Self {
        Self { records, progress, failure: None, found: Found::default() }
    }

    /// Takes the next value.
    pub fn value(&mut self, role: Role) -> Value<'_, 'a, 'p> {
        Value { reader: self, role }
    }
}

pub struct Value<'r, 'a, 'p> {
    reader: &'r mut Reader<'a, 'p>,
    role: Role,
}

impl Value<'_, '_, '_> {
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
                _ => map.next_value_seed(self.reader.value(Role::Member))?,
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
            map.next_value_seed(self.reader.value(Role::Cell))?;
            self.reader.records.path.truncate(outer);
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_, '_> {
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
            Role::Cell => {
                let text = list_of_numbers(&mut items, self.reader.records.most_items())?;
                return self.apply(|records, line| {
                    records.push_list(text.as_deref().unwrap_or("[…]"), line)
                });
            }
            Role::Member => {
                let first = items.next_element_seed(self.reader.value(Role::FirstItem))?;
                self.reader.found.has_empty_list |= first.is_none();
            }
            Role::Wrapper | Role::Rows | Role::FirstItem => {}
        }
        if matches!(self.role, Role::Wrapper | Role::Rows)
            || (self.role == Role::Member && self.reader.found.has_rows)
        {
            while items.next_element_seed(self.reader.value(Role::Row))?.is_some() {}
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

/// Reads all the items, and writes them in brackets if they are at most `most` numbers and nulls.
fn list_of_numbers<'de, A: SeqAccess<'de>>(
    items: &mut A,
    most: usize,
) -> Result<Option<String>, A::Error> {
    let (mut text, mut count) = (Some("[".to_owned()), 0);
    while let Some(Item(item)) = items.next_element()? {
        count += 1;
        match (&mut text, item) {
            (Some(text), Some(number)) if count <= most => _ = write!(text, "{number:?} "),
            _ => text = None,
        }
    }
    Ok(text.map(|text| text + "]"))
}

/// An item of a list, if it is a number. Null is NaN.
struct Item(Option<f64>);

impl<'de> de::Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Self(None))
    }
}

impl<'de> Visitor<'de> for Item {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self, E> {
        Ok(Self(Some(value)))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self, E> {
        self.visit_f64(value as f64)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        self.visit_f64(f64::NAN)
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        // The stream has put `NaN` and `Infinity` in quotes.
        Ok(Self(text.parse().ok().filter(|number: &f64| !number.is_finite())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(map).map(|_| self)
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
