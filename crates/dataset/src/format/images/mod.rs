//! Image sets: a zip of PNG and JPEG files, one such file, or the arrays of an `.npz`.
//!
//! Each becomes a table with a column of images, all of one shape, and a column of labels.

pub mod arrays;
pub mod files;
mod folders;

use crate::options::Settings;
use crate::table::{Cells, IMAGE_COLUMN, Notation, PixelFormat};
use crate::{ColumnType, Reading, Table, Values};

/// Files with a longer side than this are scaled down to it.
const LONGEST_SIDE: usize = 128;

/// The format of the images that the model being asked was trained on.
fn expected(settings: &Settings) -> Option<PixelFormat> {
    settings.expected.iter().find_map(Reading::pixel_format)
}

fn table(format: PixelFormat, pixels: Vec<u8>, others: Vec<(&str, Values)>) -> Table {
    let rows = pixels.len() / format.bytes();
    let notation = Notation::Pixels(format);
    let images = Reading { notation, ..Reading::new(IMAGE_COLUMN, ColumnType::Image) };
    let others = others.into_iter().map(|(name, values)| values.into_column(name.to_owned()));
    Table::new(rows, [(images, Cells::Pixels(pixels))].into_iter().chain(others).collect())
}
