//! An `.npz` whose `x` is `[image, row, column]`, with or without an axis of channels last or second.

use npyz::{Deserialize, Order, TypeChar};

use super::expected;
use crate::format::Input;
use crate::format::archive::Zip;
use crate::format::npz::{self, damaged};
use crate::options::Settings;
use crate::table::{LABEL_COLUMN, PixelFormat, Span};
use crate::{Error, Format, Parsed, Values, Warning};

const LONGEST_SIDE: u64 = 1024;

pub fn read(zip: &mut Zip, x: &Input, settings: &Settings) -> Result<Parsed, Error> {
    let array = npz::open(x, "x")?;
    let is_color_axis = |axis: u64| matches!(axis, 1 | 3);
    // Which of the image, row, column and channel each of the array's axes is.
    let (sizes, axes) = match *array.shape() {
        [images, height, width] => ([images, height, width, 1], [0, 1, 2, 3]),
        [images, height, width, last] if is_color_axis(last) => {
            ([images, height, width, last], [0, 1, 2, 3])
        }
        [images, first, height, width] if is_color_axis(first) => {
            ([images, height, width, first], [0, 3, 1, 2])
        }
        ref shape => {
            return Err(Error::unsupported(&format!(
                "an .npz whose `x` has the shape {shape:?}; images are [n, height, width], with an \
                 axis of 1 or 3 channels last or second"
            )));
        }
    };
    if sizes.contains(&0) {
        return Err(Error::invalid("empty_file", "array `x` holds no pixels"));
    }
    if sizes[1].max(sizes[2]) > LONGEST_SIDE {
        let [_, height, width, _] = sizes;
        let detail =
            format!("the images are {height} × {width}; the limit is {LONGEST_SIDE} a side");
        return Err(Error::too_large("too_many_pixels", detail));
    }
    settings.limits.check_images(sizes[0] as usize)?;
    settings.limits.check_table(array.len())?;

    let [rows, height, width, channels] = sizes.map(|size| size as usize);
    let format = pixel_format(x, [height, width, channels], settings)?;
    let mut pixels = Vec::with_capacity(rows * format.bytes());
    each_value(x, &mut |values| pixels.extend(values.iter().map(|&value| format.byte_of(value))))?;
    let mut axes = axes.to_vec();
    if array.order() == Order::Fortran {
        axes.reverse();
    }
    if !axes.is_sorted() {
        pixels = reordered(&pixels, [rows, height, width, channels], &axes);
    }
    let (labels, warnings) = labels(zip, rows, settings)?;
    let table = super::table(format, pixels, vec![(LABEL_COLUMN, labels)]);
    Ok(Parsed { table, warnings, format: Format::of("npz") })
}

fn pixel_format(x: &Input, shape: [usize; 3], settings: &Settings) -> Result<PixelFormat, Error> {
    let mut span = Span::EMPTY;
    each_value(x, &mut |values| values.iter().for_each(|&value| span.add(value)))?;
    let known = expected(settings).map(|known| known.range).filter(|&range| span.suits(range));
    Ok(PixelFormat { shape, range: known.unwrap_or(span.range()) })
}

/// Hands `take` all the values, in the file's order, some at a time.
fn each_value(x: &Input, take: &mut dyn FnMut(&[f32])) -> Result<(), Error> {
    fn pour<T: Deserialize>(
        array: npz::Array,
        take: &mut dyn FnMut(&[f32]),
        convert: impl Fn(T) -> f32,
    ) -> Result<(), Error> {
        let mut block = Vec::with_capacity(4096);
        for item in array.data::<T>().map_err(damaged)? {
            block.push(convert(item.map_err(damaged)?));
            if block.len() == block.capacity() {
                take(&block);
                block.clear();
            }
        }
        take(&block);
        Ok(())
    }
    let array = npz::open(x, "x")?;
    let kind = npz::plain_type(&array, x.len(), "x")?;
    match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, _) => pour(array, take, |truth: bool| truth.into()),
        (TypeChar::Float, 2) => pour(array, take, half::f16::to_f32),
        (TypeChar::Float, 4) => pour(array, take, |value: f32| value),
        (TypeChar::Float, 8) => pour(array, take, |value: f64| value as f32),
        (TypeChar::Int, 1) => pour(array, take, |value: i8| value.into()),
        (TypeChar::Int, 2) => pour(array, take, |value: i16| value.into()),
        (TypeChar::Int, 4) => pour(array, take, |value: i32| value as f32),
        (TypeChar::Int, 8) => pour(array, take, |value: i64| value as f32),
        (TypeChar::Uint, 1) => pour(array, take, |value: u8| value.into()),
        (TypeChar::Uint, 2) => pour(array, take, |value: u16| value.into()),
        (TypeChar::Uint, 4) => pour(array, take, |value: u32| value as f32),
        (TypeChar::Uint, 8) => pour(array, take, |value: u64| value as f32),
        _ => Err(Error::unsupported(&format!(
            "an .npz whose `x` holds the type `{kind}`, not pixels"
        ))),
    }
}

/// `axes` lists, slowest first, the order in which `stored` runs through the four `sizes`.
fn reordered(stored: &[u8], sizes: [usize; 4], axes: &[usize]) -> Vec<u8> {
    let (mut strides, mut stride) = ([0; 4], 1);
    for &axis in axes.iter().rev() {
        strides[axis] = stride;
        stride *= sizes[axis];
    }
    let along =
        |axis: usize, start: usize| (0..sizes[axis]).map(move |at| start + at * strides[axis]);
    let mut pixels = Vec::with_capacity(stored.len());
    for line in along(0, 0).flat_map(|image| along(1, image)) {
        along(2, line).for_each(|pixel| pixels.extend(along(3, pixel).map(|at| stored[at])));
    }
    pixels
}

/// `y` holds a class or a number for each image, or else a 1 in the column of each image's class.
fn labels(
    zip: &mut Zip,
    rows: usize,
    settings: &Settings,
) -> Result<(Values, Vec<Warning>), Error> {
    let unlabelled = || Values::Category(std::iter::repeat_n("", rows).collect());
    let Some(member) = zip.names.iter().find(|name| name.eq_ignore_ascii_case("y.npy")).cloned()
    else {
        let warning = Warning::new("no_labels", "No image has a label. To train, save `y` too.");
        return Ok((unlabelled(), Vec::from_iter(settings.expected.is_empty().then_some(warning))));
    };
    let Parsed { table, warnings, .. } = npz::read_table(zip, vec![member], None, settings)?;
    if table.rows() != rows {
        let detail = format!(
            "array `y` has {} rows, but `x` has {rows}; save one row for each image",
            table.rows()
        );
        return Err(Error::invalid("ragged_row", detail));
    }
    if table.columns().len() == 1 {
        return Ok((super::label_values(table.labels(0)?.into_owned()), warnings));
    }
    let what =
        "an .npz whose `y` has several columns that are not one-hot; save one label for each image";
    let columns: Vec<usize> = (0..table.columns().len()).collect();
    let classes = super::one_hot(&table, &columns, |column| column.to_string())?;
    Ok((Values::Category(classes.ok_or_else(|| Error::unsupported(what))?), Vec::new()))
}
