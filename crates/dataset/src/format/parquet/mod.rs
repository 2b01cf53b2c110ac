//! Parquet, read a column at a time. Its types are taken as they are.

mod meaning;
mod metadata;

use std::io::{self, BufReader};
use std::panic::resume_unwind;
use std::thread;

use bytes::Bytes;
use meaning::Meaning;
use metadata::Notes;
use parquet::basic::{LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::Input;
use super::native::{Native, Value};
use crate::cell::zone::Zone;
use crate::error::quoted;
use crate::grid::Grid;
use crate::grid::lists::{self, Lists};
use crate::grid::names::{Declared, DeclaredKind, name_columns};
use crate::options::Settings;
use crate::{Error, Format, Parsed, Reading, infer};

const BATCH_ROWS: usize = 8192;
const LIST_BATCH_ROWS: usize = 64;

impl Length for Input {
    fn len(&self) -> u64 {
        Input::len(self)
    }
}

impl ChunkReader for Input {
    type T = BufReader<Input>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.bytes(start, length)?;
        if bytes.len() < length {
            return Err(ParquetError::EOF("the file ends too soon".to_owned()));
        }
        Ok(bytes.into())
    }
}

pub fn read(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    // The library recurses once for each level of a schema, with no limit, and a stack overflow
    // would end the process. A list takes three nodes to describe.
    const STACK_BYTES_PER_NODE: usize = 8 << 10;
    let nodes = schema_nodes(input)?.ok_or_else(|| Error::cut_short("Parquet"))?;
    settings.limits.check_columns(nodes / 3)?;
    let reader = thread::Builder::new().stack_size((1 << 20) + nodes * STACK_BYTES_PER_NODE);
    thread::scope(|scope| {
        let reading = reader.spawn_scoped(scope, || read_columns(input, nodes, settings))?;
        reading.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// The footer, in Thrift's compact form, opens with a version and then the schema as a flat list.
fn schema_nodes(input: &Input) -> io::Result<Option<usize>> {
    let end = input.len().saturating_sub(8);
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = input.bytes(end, 8)?[..] else { return Ok(None) };
    let start = end.saturating_sub(u32::from_le_bytes([a, b, c, d]).into());
    Ok(match &input.bytes(start, 8)?[..] {
        [0x15, _, 0x19, 0xfc, count @ ..] => {
            count.iter().position(|&byte| byte < 0x80).map(|last| {
                count[..=last].iter().rfold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f))
            })
        }
        [0x15, _, 0x19, short, ..] => Some(usize::from(short >> 4)),
        _ => None,
    })
}

fn read_columns(input: &Input, nodes: usize, settings: &Settings) -> Result<Parsed, Error> {
    let limits = settings.limits;
    let file = SerializedFileReader::new(input.at(0)).map_err(|_| Error::corrupt("Parquet"))?;
    let (groups, schema) =
        (file.metadata().row_groups(), file.metadata().file_metadata().schema_descr());
    limits.check_columns(schema.num_columns())?;
    let total = |counts: &mut dyn Iterator<Item = i64>| {
        counts.fold(0u64, |sum, count| sum.saturating_add(count.unsigned_abs()))
    };
    let rows = total(&mut groups.iter().map(|group| group.num_rows()));
    limits.check_decompressed(total(
        &mut groups.iter().flat_map(|group| group.columns()).map(|chunk| chunk.uncompressed_size()),
    ))?;
    limits.check_table(rows.saturating_mul(4 * schema.num_columns().max(1) as u64))?;
    // A few bytes can describe a list of any length, and one list is unpacked whole.
    let chunks = groups.iter().flat_map(|group| group.columns());
    limits.check_table(
        chunks.map(|chunk| chunk.num_values().unsigned_abs()).max().unwrap_or(0).saturating_mul(4),
    )?;

    let written = file.metadata().file_metadata().key_value_metadata();
    let notes = metadata::read(written.map_or(&[], Vec::as_slice), nodes)
        .ok_or_else(|| Error::corrupt("Parquet"))?;

    let headings: Vec<String> = schema.columns().iter().map(|column| heading(column)).collect();
    let (mut grid, mut unread) = (Grid::new(Vec::new(), "row"), Vec::new());
    grid.rows = rows as usize;
    for (leaf, mut name) in name_columns(&headings, settings.expected).into_iter().enumerate() {
        let (descriptor, own) =
            (schema.column(leaf), notes.get(&headings[leaf]).cloned().unwrap_or_default());
        let meaning = match (Meaning::of(&descriptor), own.parts) {
            _ if settings.trained(&name.text).is_some_and(Reading::is_of_first_release) => {
                Meaning::in_first_release(&descriptor)
            }
            (Meaning::Moment(parts), _) | (Meaning::Itself, Some(parts)) if own.is_duration => {
                Meaning::Duration(parts)
            }
            (meaning, _) => meaning,
        };
        let leaf = Leaf { file: &file, index: leaf, meaning, rows: grid.rows };
        if descriptor.max_rep_level() == 0 {
            name.declared = declared(&descriptor, meaning, own);
            let mut column = Native::new(&name, settings);
            leaf.read(&mut |_, value| column.push(value).map(|()| true))?;
            grid.columns.push(column.finish());
            grid.names.push(name);
        } else {
            let is_list = headings[leaf.index] != descriptor.path().string()
                || descriptor.path().parts().len() == 1;
            let items = if is_list && descriptor.max_rep_level() == 1 {
                leaf.read_lists(Lists::new(&name.text, settings))?
            } else {
                None
            };
            let (names, columns): (Vec<_>, Vec<_>) =
                items.map(Lists::into_columns).into_iter().flatten().unzip();
            unread.extend(names.is_empty().then(|| descriptor.path().parts()[0].clone()));
            grid.names.extend(names);
            grid.columns.extend(columns);
            limits.check_columns(grid.names.len())?;
        }
        if leaf.index.is_power_of_two()
            || leaf.index.is_multiple_of(64)
            || descriptor.max_rep_level() > 0
        {
            grid.check_size(limits)?;
        }
    }
    grid.check_size(limits)?;
    unread.dedup();
    grid.warnings.extend(lists::left_out(&unread));
    infer::finish(grid, settings, Format::of("parquet"))
}

/// A column's path, without the levels that only say that it is a list of plain values.
fn heading(column: &ColumnDescriptor) -> String {
    match column.path().parts() {
        [name @ .., list, _]
            if column.max_rep_level() > 0
                && !name.is_empty()
                && ["list", "bag"].contains(&&**list) =>
        {
            name.join(".")
        }
        [name @ .., array]
            if column.max_rep_level() > 0 && !name.is_empty() && array == "array" =>
        {
            name.join(".")
        }
        parts => parts.join("."),
    }
}

fn declared(column: &ColumnDescriptor, meaning: Meaning, notes: Notes) -> Declared {
    let is_utc = match column.logical_type_ref() {
        Some(LogicalType::Timestamp(time)) => time.is_adjusted_to_u_t_c,
        _ => column.physical_type() == Type::INT96,
    };
    let kind = match (column.physical_type(), meaning) {
        _ if notes.is_categorical => DeclaredKind::Categories,
        (Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY, Meaning::Itself) => DeclaredKind::Strings,
        _ => DeclaredKind::Unknown,
    };
    Declared {
        kind,
        zone: notes.zone.or(is_utc.then_some(Zone::UTC)),
        is_index: notes.is_index,
        ..Declared::default()
    }
}

/// Is told whether a value starts a row, and answers whether to go on.
type Take<'a> = &'a mut dyn FnMut(bool, Value) -> Result<bool, Error>;

/// One column of the file.
struct Leaf<'a> {
    file: &'a SerializedFileReader<Input>,
    index: usize,
    meaning: Meaning,
    rows: usize,
}

impl Leaf<'_> {
    /// `None` unless they are lists of numbers, all of one length.
    fn read_lists<'a>(&self, mut lists: Lists<'a>) -> Result<Option<Lists<'a>>, Error> {
        let mut list: Vec<f64> = Vec::new();
        // A null, an empty list and a list of one null all leave one value that is missing.
        let mut end_row = |list: &[f64]| {
            lists.push(if matches!(list, [only] if only.is_nan()) { &[] } else { list })
        };
        let is_whole = self.read(&mut |starts_row, value| {
            let fits = !starts_row || list.is_empty() || end_row(&list)?;
            list.truncate(if starts_row { 0 } else { list.len() });
            list.push(match value {
                Value::Missing => f64::NAN,
                Value::Float(number) => number,
                Value::Integer(number) => number as f64,
                _ => return Ok(false),
            });
            Ok(fits)
        })?;
        Ok((is_whole && end_row(&list)?).then_some(lists))
    }

    /// False if `take` stopped it.
    fn read(&self, take: Take) -> Result<bool, Error> {
        let (meaning, mut chunk) = (self.meaning, Chunk { leaf: self, take, rows: 0 });
        for group in 0..self.file.num_row_groups() {
            let reader = self
                .file
                .get_row_group(group)
                .and_then(|group| group.get_column_reader(self.index));
            let goes_on = match reader.map_err(|cause| self.damaged(&cause))? {
                ColumnReader::BoolColumnReader(reader) => {
                    chunk.read(reader, |&truth| Value::truth(truth))
                }
                ColumnReader::Int32ColumnReader(reader) => {
                    chunk.read(reader, |&x| meaning.integer(x.into(), x.cast_unsigned().into()))
                }
                ColumnReader::Int64ColumnReader(reader) => {
                    chunk.read(reader, |&x| meaning.integer(x, x.cast_unsigned()))
                }
                ColumnReader::Int96ColumnReader(reader) => {
                    chunk.read(reader, |x| Value::Moment(x.to_micros() as f64 / 1e6))
                }
                ColumnReader::FloatColumnReader(reader) => {
                    chunk.read(reader, |&x| Value::Float(x.into()))
                }
                ColumnReader::DoubleColumnReader(reader) => {
                    chunk.read(reader, |&x| Value::Float(x))
                }
                ColumnReader::ByteArrayColumnReader(reader) => {
                    chunk.read(reader, |x| meaning.bytes(x.data()))
                }
                ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                    chunk.read(reader, |x| meaning.bytes(x.data()))
                }
            };
            if !goes_on? {
                return Ok(false);
            }
        }
        if chunk.rows == self.rows { Ok(true) } else { Err(self.corrupt()) }
    }

    fn descriptor(&self) -> &ColumnDescriptor {
        &self.file.metadata().file_metadata().schema_descr().columns()[self.index]
    }

    fn corrupt(&self) -> Error {
        let column = quoted(&heading(self.descriptor()));
        Error::damaged(
            "Parquet",
            &format!("column {column} is corrupt; save or download the file again"),
        )
    }

    fn damaged(&self, cause: &ParquetError) -> Error {
        match cause {
            ParquetError::NYI(_) => Error::unsupported(
                "Parquet with a rare compression or encoding, such as LZO; save it with Snappy or zstd",
            ),
            _ => self.corrupt(),
        }
    }
}

/// Goes through the column's part of each row group.
struct Chunk<'a, 't> {
    leaf: &'a Leaf<'a>,
    take: Take<'t>,
    /// So far.
    rows: usize,
}

impl Chunk<'_, '_> {
    fn read<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Value,
    ) -> Result<bool, Error> {
        let (present, is_nested) =
            (self.leaf.descriptor().max_def_level(), self.leaf.descriptor().max_rep_level() > 0);
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while self.rows <= self.leaf.rows {
            definitions.clear();
            repetitions.clear();
            values.clear();
            let batch = if is_nested { LIST_BATCH_ROWS } else { BATCH_ROWS };
            let (rows, _, n_levels) = reader
                .read_records(batch, Some(&mut definitions), Some(&mut repetitions), &mut values)
                .map_err(|cause| self.leaf.damaged(&cause))?;
            if n_levels == 0 {
                break;
            }
            self.rows += rows;
            // A column that cannot be null or repeat has no such levels.
            definitions.resize(n_levels, present);
            repetitions.resize(n_levels, 0);
            let mut values = values.iter();
            for (&definition, &repetition) in definitions.iter().zip(&repetitions) {
                let value = if definition == present { values.next() } else { None };
                if !(self.take)(repetition == 0, value.map_or(Value::Missing, &convert))? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
