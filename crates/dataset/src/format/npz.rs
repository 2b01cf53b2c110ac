//! NumPy's `.npz`: the array `x` gives the columns `x0`, `x1`, …, and `y` the column `y`. Any other
//! array with as many rows gives columns in the same way. An `x` of more dimensions holds images.

use std::io::BufReader;

use npyz::{DType, Deserialize, NpyFile, Order, TimeUnits, TypeChar, TypeStr};

use super::archive::Zip;
use super::native::{Native, Value};
use super::{Input, images};
use crate::cell::date;
use crate::cell::duration::DAY_S;
use crate::error::{listed, quoted};
use crate::grid::Grid;
use crate::grid::names::{DeclaredKind, Name, NameOrigin, name_columns};
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

pub type Array = NpyFile<BufReader<Input>>;

pub fn damaged<Cause>(_: Cause) -> Error {
    Error::corrupt("npz")
}

pub fn read(zip: &mut Zip, settings: &Settings) -> Result<Parsed, Error> {
    let mut members = zip.names.clone();
    members.sort_by_key(|member| !member.eq_ignore_ascii_case("x.npy"));
    let first = zip.unpack(&members[0], settings)?;
    if members[0].eq_ignore_ascii_case("x.npy") && open(&first, "x")?.shape().len() > 2 {
        return images::arrays::read(zip, &first, settings);
    }
    read_table(zip, members, Some(first), settings)
}

/// `first` is the first of `members`, if that is already unpacked.
pub fn read_table(
    zip: &mut Zip,
    members: Vec<String>,
    mut first: Option<Input>,
    settings: &Settings,
) -> Result<Parsed, Error> {
    let limits = settings.limits;
    let (mut headings, mut columns, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    let (mut table_rows, mut unpacked_bytes, mut strings) = (None, 0, Vec::new());
    for member in &members {
        let name = &member[..member.len() - ".npy".len()];
        let name = if name == "X" || name == "Y" { &name.to_lowercase() } else { name };
        let input = first.take().map_or_else(|| zip.unpack(member, settings), Ok)?;
        unpacked_bytes += input.len();
        limits.check_decompressed(unpacked_bytes)?;
        let array = open(&input, name)?;
        let (rows, width) = match *array.shape() {
            [] => (0, 0),
            [rows] => (rows, 1),
            [rows, width] => (rows, width),
            ref shape => {
                let what = format!(
                    "an .npz whose {} has the shape {shape:?}; a table has two dimensions, and images belong in `x`",
                    quoted(name)
                );
                return Err(Error::unsupported(&what));
            }
        };
        if width == 0 || *table_rows.get_or_insert(rows) != rows {
            if name == "y" || !members[0].eq_ignore_ascii_case("x.npy") && width > 0 {
                let detail = format!(
                    "array {} has {rows} rows, but {} has {}; save `x` and `y` with one row for each example",
                    quoted(name),
                    quoted(&members[0]),
                    table_rows.unwrap_or(0)
                );
                return Err(Error::invalid("ragged_row", detail));
            }
            skipped.push(quoted(name));
            continue;
        }
        let all_columns = width.saturating_add(columns.len() as u64);
        limits.check_columns(all_columns.try_into().unwrap_or(usize::MAX))?;
        limits.check_table(rows.saturating_mul(all_columns).saturating_mul(8))?;
        let is_single = array.shape().len() == 1 || (width == 1 && name != "x");
        let first = columns.len();
        headings.extend(
            (0..width).map(|at| if is_single { name.to_owned() } else { format!("{name}{at}") }),
        );
        let native = |heading: &String| {
            Native::new(&Name::new(heading.clone(), NameOrigin::Given), settings)
        };
        columns.extend(headings[first..].iter().map(native));
        // NumPy makes strings of a whole matrix if one of its columns has any.
        let kind = plain_type(&array, input.len(), name)?.type_char();
        strings.extend(
            (width == 1 && matches!(kind, TypeChar::UnicodeStr | TypeChar::ByteStr))
                .then_some(first),
        );
        read_array(array, input.len(), name, &mut columns[first..])?;
    }
    let mut grid = Grid::new(name_columns(&headings, settings.expected), "row");
    strings.into_iter().for_each(|at| grid.names[at].declared.kind = DeclaredKind::Strings);
    grid.rows = table_rows.unwrap_or(0) as usize;
    grid.columns = columns.into_iter().map(Native::finish).collect();
    if let count @ 1.. = skipped.len() {
        let detail =
            format!("{} left out, not having one row for each example.", listed(skipped, count));
        grid.warnings.push(Warning::new("other_arrays", detail));
    }
    infer::finish(grid, settings, Format::of("npz"))
}

pub fn open(input: &Input, name: &str) -> Result<Array, Error> {
    check_header(input, name)?;
    NpyFile::new(BufReader::new(input.at(0))).map_err(damaged)
}

/// The header is a Python literal, whose parser recurses without a limit. That of a plain array is
/// one short line with two pairs of brackets, and a third around a time's unit.
fn check_header(input: &Input, name: &str) -> Result<(), Error> {
    const MOST_BYTES: usize = 1024;
    let start = input.bytes(0, MOST_BYTES)?;
    let (first, length) = match start.get(6..12) {
        Some(&[1, _, low, high, ..]) => (10, usize::from(u16::from_le_bytes([low, high]))),
        Some(&[_, _, low, high, 0, 0]) => (12, usize::from(u16::from_le_bytes([low, high]))),
        _ => (0, MOST_BYTES + 1),
    };
    let brackets = |header: &[u8]| header.iter().filter(|byte| b"([{".contains(byte)).count();
    match start.get(first..first + length) {
        Some(header) if brackets(header) <= 3 => Ok(()),
        _ => Err(not_plain(name, "records, or has a damaged header")),
    }
}

fn not_plain(name: &str, what: &str) -> Error {
    let name = quoted(name);
    Error::unsupported(&format!(
        "an .npz whose {name} holds {what}; save plain arrays of numbers or strings"
    ))
}

pub fn plain_type(array: &Array, file_bytes: u64, name: &str) -> Result<TypeStr, Error> {
    let DType::Plain(dtype) = array.dtype() else { return Err(not_plain(name, "records")) };
    // An item's buffer is allocated before it is read, so its stated size must be true.
    if dtype
        .num_bytes()
        .is_some_and(|bytes| (bytes as u64).saturating_mul(array.len()) > file_bytes)
    {
        return Err(Error::damaged("npz", &format!("array {} is cut short", quoted(name))));
    }
    Ok(dtype)
}

fn read_array(
    array: Array,
    file_bytes: u64,
    name: &str,
    columns: &mut [Native],
) -> Result<(), Error> {
    let refuse = |what: &str| Err(not_plain(name, what));
    let dtype = plain_type(&array, file_bytes, name)?;
    match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Bool, _) => pour(array, columns, Value::truth),
        (TypeChar::Float, 2) => pour(array, columns, |x: half::f16| Value::Float(x.into())),
        (TypeChar::Float, 4) => pour(array, columns, |x: f32| Value::Float(x.into())),
        (TypeChar::Float, 8) => pour(array, columns, Value::Float),
        (TypeChar::Int, 1) => pour(array, columns, integer::<i8>),
        (TypeChar::Int, 2) => pour(array, columns, integer::<i16>),
        (TypeChar::Int, 4) => pour(array, columns, integer::<i32>),
        (TypeChar::Int, 8) => pour(array, columns, integer::<i64>),
        (TypeChar::Uint, 1) => pour(array, columns, integer::<u8>),
        (TypeChar::Uint, 2) => pour(array, columns, integer::<u16>),
        (TypeChar::Uint, 4) => pour(array, columns, integer::<u32>),
        (TypeChar::Uint, 8) => pour(array, columns, integer::<u64>),
        (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
            pour(array, columns, |text: String| Value::Text(text.into()))
        }
        (kind @ (TypeChar::DateTime | TypeChar::TimeDelta), _) => {
            let unit = dtype.time_units().ok_or_else(|| not_plain(name, "times with no unit"))?;
            pour(array, columns, |count: i64| time(count, unit, kind == TypeChar::DateTime))
        }
        (TypeChar::Object, _) => refuse("pickled Python objects, which are never loaded"),
        _ => refuse(&format!("the type `{dtype}`")),
    }
}

/// A `datetime64`, which counts from 1970, or a `timedelta64`.
fn time(count: i64, unit: TimeUnits, is_moment: bool) -> Value<'static> {
    /// As NumPy has it for a duration.
    const MONTH_S: f64 = 365.2425 * DAY_S / 12.0;
    let (unit_s, parts) = match unit {
        _ if count == i64::MIN => return Value::Missing,
        TimeUnits::Year | TimeUnits::Month if is_moment => {
            let months = count.saturating_mul(if unit == TimeUnits::Year { 12 } else { 1 });
            return date::start_of_month(months).map_or(Value::Missing, Value::Moment);
        }
        TimeUnits::Year => (12.0 * MONTH_S, 1.0),
        TimeUnits::Month => (MONTH_S, 1.0),
        TimeUnits::Week => (7.0 * DAY_S, 1.0),
        TimeUnits::Day => (DAY_S, 1.0),
        TimeUnits::Hour => (3600.0, 1.0),
        TimeUnits::Minute => (60.0, 1.0),
        TimeUnits::Second => (1.0, 1.0),
        TimeUnits::Millisecond => (1.0, 1e3),
        TimeUnits::Microsecond => (1.0, 1e6),
        TimeUnits::Nanosecond => (1.0, 1e9),
        TimeUnits::Picosecond => (1.0, 1e12),
        TimeUnits::Femtosecond => (1.0, 1e15),
        // Attoseconds, the last that NumPy has.
        _ => (1.0, 1e18),
    };
    let seconds = count as f64 * unit_s / parts;
    if is_moment { Value::Moment(seconds) } else { Value::Duration(seconds) }
}

fn integer<T: Into<i128>>(value: T) -> Value<'static> {
    Value::Integer(value.into())
}

fn pour<T: Deserialize>(
    array: Array,
    columns: &mut [Native],
    convert: impl Fn(T) -> Value<'static>,
) -> Result<(), Error> {
    let (rows, order) = (array.shape()[0] as usize, array.order());
    for (at, item) in array.data::<T>().map_err(damaged)?.enumerate() {
        let column = if order == Order::C { at % columns.len() } else { at / rows };
        columns[column].push(convert(item.map_err(damaged)?))?;
    }
    Ok(())
}
