//! Images as bytes, and their change from one size, colour or range of values to another.

use std::borrow::Cow;

use image::codecs::png::PngEncoder;
use image::imageops::{FilterType, resize};
use image::{DynamicImage, ExtendedColorType, GrayImage, ImageEncoder, RgbImage};
use serde::{Deserialize, Serialize};

/// The names of an image set's columns.
pub const IMAGE_COLUMN: &str = "image";
pub const LABEL_COLUMN: &str = "label";
/// The path in a zip.
pub const FILE_COLUMN: &str = "file";
/// `train`, `validation` or `test`, where a zip has such folders.
pub const SPLIT_COLUMN: &str = "split";

/// What the bytes of an image mean. They run by row, then column, then channel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PixelFormat {
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// The file's values that the bytes 0 and 255 stand for.
    pub range: [f32; 2],
}

impl PixelFormat {
    pub const BYTES: [f32; 2] = [0.0, 255.0];
    const UNIT: [f32; 2] = [0.0, 1.0];

    /// For values from `lowest` to `highest`. Those within a usual range keep it, so that every file
    /// of them is read alike.
    pub fn spanning(shape: [usize; 3], lowest: f32, highest: f32, are_whole: bool) -> Self {
        let range = match (lowest >= 0.0, are_whole) {
            (true, false) if highest <= 1.0 => Self::UNIT,
            // Fractions that only just pass 1 would be left with a level or two.
            (true, _) if highest <= 255.0 && (are_whole || highest > 127.0) => Self::BYTES,
            _ if lowest < highest => [lowest, highest],
            _ => Self::BYTES,
        };
        Self { shape, range }
    }

    /// Of one image.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes for each unit of the file's values.
    pub fn factor(&self) -> f32 {
        255.0 / (self.range[1] - self.range[0])
    }

    /// A missing value is 0.
    #[inline]
    pub fn byte_of(&self, value: f32) -> u8 {
        ((value - self.range[0]) * self.factor()).round_ties_even() as u8
    }

    /// Whether its range is black to white, whatever numbers the file had for those.
    pub(crate) fn has_usual_range(&self) -> bool {
        [Self::BYTES, Self::UNIT].contains(&self.range)
    }

    /// An image in this format, as `other` has it. Both have 1 or 3 channels, if they differ.
    pub(crate) fn convert<'a>(&self, bytes: &'a [u8], other: &Self) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        if self.shape != other.shape {
            bytes = fitted(self.decoded(bytes.into_owned()), other.shape).into();
        }
        if self.range != other.range && !(self.has_usual_range() && other.has_usual_range()) {
            let value = |byte: u8| self.range[0] + f32::from(byte) / self.factor();
            bytes.to_mut().iter_mut().for_each(|byte| *byte = other.byte_of(value(*byte)));
        }
        bytes
    }

    fn decoded(&self, bytes: Vec<u8>) -> DynamicImage {
        let [height, width, channels] = self.shape.map(|count| count as u32);
        let image = match channels {
            1 => GrayImage::from_raw(width, height, bytes).map(DynamicImage::from),
            _ => RgbImage::from_raw(width, height, bytes).map(DynamicImage::from),
        };
        image.expect("the bytes have the format's shape")
    }
}

/// `image` stretched to `shape`, which has 1 or 3 channels. What is transparent shows as white.
pub(crate) fn fitted(mut image: DynamicImage, shape: [usize; 3]) -> Vec<u8> {
    if image.has_alpha() {
        image = on_white(image);
    }
    let [height, width, channels] = shape.map(|count| count as u32);
    if (image.width(), image.height()) != (width, height) {
        // Averaging whole pixels first is many times faster, and the filter then hides its edges.
        if image.width() > 4 * width && image.height() > 4 * height {
            image = image.thumbnail_exact(2 * width, 2 * height);
        }
        image = match channels {
            1 => resize(&image.into_luma8(), width, height, FilterType::Triangle).into(),
            _ => resize(&image.into_rgb8(), width, height, FilterType::Triangle).into(),
        };
    }
    if channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() }
}

fn on_white(image: DynamicImage) -> DynamicImage {
    let clear = image.into_rgba8();
    let opaque = RgbImage::from_fn(clear.width(), clear.height(), |x, y| {
        let [red, green, blue, alpha] = clear[(x, y)].0.map(u32::from);
        [red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8).into()
    });
    opaque.into()
}

/// A PNG file of an image with 1 or 3 channels.
pub fn png(shape: [usize; 3], bytes: &[u8]) -> Vec<u8> {
    let [height, width, channels] = shape.map(|count| count as u32);
    let color = if channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let mut file = Vec::new();
    let written = PngEncoder::new(&mut file).write_image(bytes, width, height, color);
    written.expect("the bytes have the shape");
    file
}
