//! Parquet, read a column at a time. Its numbers and dates are taken as they are; its strings get
//! the same reading as cells of text.

use std::io::{self, BufReader};
use std::panic::resume_unwind;
use std::thread;

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::Input;
use super::native::{Native, Value};
use crate::error::{listed, quoted};
use crate::grid::Grid;
use crate::grid::names::name_columns;
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

const BATCH_ROWS: usize = 8192;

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

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::damaged("Parquet", cause)
}

pub fn read(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    // The library recurses once for each level of a schema, with no limit, and a stack overflow
    // would end the process. A list takes three nodes to describe.
    const STACK_BYTES_PER_NODE: usize = 8 << 10;
    let nodes =
        schema_nodes(input)?.ok_or_else(|| damaged("its footer is missing or malformed"))?;
    settings.limits.check_columns(nodes / 3)?;
    let reader = thread::Builder::new().stack_size((1 << 20) + nodes * STACK_BYTES_PER_NODE);
    thread::scope(|scope| {
        let reading = reader.spawn_scoped(scope, || read_columns(input, settings))?;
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

fn read_columns(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    let limits = settings.limits;
    let file = SerializedFileReader::new(input.at(0)).map_err(damaged)?;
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

    let (flat, lists): (Vec<_>, Vec<_>) =
        schema.columns().iter().enumerate().partition(|(_, column)| column.max_rep_level() == 0);
    let headings: Vec<String> = flat.iter().map(|(_, column)| column.path().string()).collect();
    let mut grid = Grid::new(name_columns(&headings, settings.expected), "row");
    grid.rows = rows as usize;
    for (at, &(leaf, descriptor)) in flat.iter().enumerate() {
        let mut column = Native::new(&grid.names[at].text, settings);
        for group in 0..groups.len() {
            let reader = file.get_row_group(group).and_then(|group| group.get_column_reader(leaf));
            read_chunk(reader.map_err(damaged)?, descriptor, &mut column, grid.rows)?;
        }
        grid.columns[at] = column.finish();
        if grid.columns[at].len() != grid.rows {
            return Err(damaged(format!(
                "column {} does not have {rows} rows",
                quoted(&headings[at])
            )));
        }
        if at.is_power_of_two() || at + 1 == flat.len() || at % 64 == 0 {
            grid.check_size(limits)?;
        }
    }
    if !lists.is_empty() {
        let names =
            listed(lists.iter().map(|(_, column)| quoted(&column.path().parts()[0])), lists.len());
        let detail = format!("{names}: a list is no cell of a table, so these were left out.");
        grid.warnings.push(Warning::new("nested_values", detail));
    }
    infer::finish(grid, settings, Format::of("parquet"))
}

/// What the integers or bytes of a column stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Itself,
    Unsigned,
    /// Days since 1970.
    Date,
    /// Since 1970 or since midnight, in this many parts of a second.
    Moment(f64),
    /// A number with this many decimal places.
    Decimal(i32),
    Half,
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType::*;
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => {
                Self::Moment(match time.unit {
                    TimeUnit::MILLIS => 1e3,
                    TimeUnit::MICROS => 1e6,
                    TimeUnit::NANOS => 1e9,
                })
            }
            (Some(LogicalType::Float16), _) => Self::Half,
            (_, TIMESTAMP_MILLIS | TIME_MILLIS) => Self::Moment(1e3),
            (_, TIMESTAMP_MICROS | TIME_MICROS) => Self::Moment(1e6),
            (_, DATE) => Self::Date,
            (_, DECIMAL) => Self::Decimal(column.type_scale()),
            (_, UINT_8 | UINT_16 | UINT_32 | UINT_64) => Self::Unsigned,
            _ => Self::Itself,
        }
    }

    fn integer(self, signed: i64, unsigned: u64) -> Value<'static> {
        match self {
            Self::Unsigned => Value::Integer(unsigned.into()),
            Self::Date => Value::Moment(signed as f64 * 86_400.0),
            Self::Moment(parts) => Value::Moment(signed as f64 / parts),
            Self::Decimal(places) => Value::Float(signed as f64 / 10f64.powi(places)),
            Self::Itself | Self::Half => Value::Integer(signed.into()),
        }
    }

    fn bytes(self, bytes: &[u8]) -> Value<'_> {
        match (self, bytes) {
            (Self::Half, &[low, high]) => {
                Value::Float(half::f16::from_le_bytes([low, high]).into())
            }
            // Big-endian two's complement.
            (Self::Decimal(places), [first, ..]) if bytes.len() <= 16 => {
                let digits = bytes
                    .iter()
                    .fold(-i128::from(first >> 7), |sum, &byte| sum << 8 | i128::from(byte));
                Value::Float(digits as f64 / 10f64.powi(places))
            }
            _ => Value::Text(str::from_utf8(bytes).map_or_else(
                |_| bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
                Into::into,
            )),
        }
    }
}

fn read_chunk(
    reader: ColumnReader,
    descriptor: &ColumnDescriptor,
    column: &mut Native,
    most_rows: usize,
) -> Result<(), Error> {
    let meaning = Meaning::of(descriptor);
    let mut chunk = Chunk { column, most_rows, present: descriptor.max_def_level() };
    match reader {
        ColumnReader::BoolColumnReader(reader) => chunk.read(reader, |&truth| Value::truth(truth)),
        ColumnReader::Int32ColumnReader(reader) => {
            chunk.read(reader, |&x| meaning.integer(x.into(), x.cast_unsigned().into()))
        }
        ColumnReader::Int64ColumnReader(reader) => {
            chunk.read(reader, |&x| meaning.integer(x, x.cast_unsigned()))
        }
        ColumnReader::Int96ColumnReader(reader) => {
            chunk.read(reader, |x| Value::Moment(x.to_micros() as f64 / 1e6))
        }
        ColumnReader::FloatColumnReader(reader) => chunk.read(reader, |&x| Value::Float(x.into())),
        ColumnReader::DoubleColumnReader(reader) => chunk.read(reader, |&x| Value::Float(x)),
        ColumnReader::ByteArrayColumnReader(reader) => {
            chunk.read(reader, |x| meaning.bytes(x.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            chunk.read(reader, |x| meaning.bytes(x.data()))
        }
    }
}

/// One column of one row group.
struct Chunk<'c, 'a> {
    column: &'c mut Native<'a>,
    most_rows: usize,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Chunk<'_, '_> {
    fn read<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Value,
    ) -> Result<(), Error> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        while self.column.len() <= self.most_rows {
            levels.clear();
            values.clear();
            let (rows, _, _) = reader
                .read_records(BATCH_ROWS, Some(&mut levels), None, &mut values)
                .map_err(damaged)?;
            if rows == 0 {
                break;
            }
            // A column that cannot be null has no levels.
            levels.resize(rows, self.present);
            let mut values = values.iter();
            for &level in &levels {
                let value = if level == self.present { values.next() } else { None };
                self.column.push(value.map_or(Value::Missing, &convert))?;
            }
        }
        Ok(())
    }
}
