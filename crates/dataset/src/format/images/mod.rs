//! Image sets: a zip of PNG and JPEG files, one such file, or the arrays of an `.npz`.
//!
//! Each becomes a table with a column of images, all of one shape, and a column of labels.

pub mod arrays;
mod decode;
pub mod files;
mod folders;
mod listed;

use crate::options::Settings;
use crate::table::{Cells, IMAGE_COLUMN, Notation, PixelFormat, expand};
use crate::{ColumnType, Error, Labels, Reading, Table, Values};

/// Files with a longer side than this are scaled down to it.
const LONGEST_SIDE: usize = 128;

/// The format of the images that the model being asked was trained on.
fn expected(settings: &Settings) -> Option<PixelFormat> {
    settings.expected.iter().find_map(Reading::pixel_format)
}

fn table(format: PixelFormat, pixels: Vec<u8>, others: Vec<(&str, Values)>) -> Table {
    let rows = pixels.len() / format.bytes();
    let images = Reading::written(IMAGE_COLUMN, ColumnType::Image, Notation::Pixels(format));
    let others = others.into_iter().map(|(name, values)| values.into_column(name.to_owned()));
    Table::new(rows, [(images, Cells::Pixels(pixels))].into_iter().chain(others).collect())
}

/// Numbers that are not all whole are a quantity, and any other labels are classes.
fn label_values(labels: Labels) -> Values {
    let numbers: Result<Vec<f64>, _> = labels.levels.iter().map(|level| level.parse()).collect();
    match numbers {
        Ok(numbers) if numbers.iter().any(|number| number.fract() != 0.0) => {
            Values::Number(expand(&numbers, &labels.codes))
        }
        _ => Values::Category(labels),
    }
}

/// The `name` of the column in which each row has a 1, if it has only zeros in the others.
fn one_hot(
    table: &Table,
    columns: &[usize],
    name: impl Fn(usize) -> String,
) -> Result<Option<Labels>, Error> {
    let mut classes = vec![String::new(); table.rows()];
    for &column in columns {
        for (class, &value) in classes.iter_mut().zip(table.numbers(column)?.iter()) {
            if value == 1.0 && class.is_empty() {
                *class = name(column);
            } else if value != 0.0 {
                return Ok(None);
            }
        }
    }
    Ok(Some(classes.iter().collect()))
}
