//! Images as bytes, and their change from one size, colour or range of values to another.

use std::borrow::Cow;

use image::codecs::png::PngEncoder;
use image::imageops::{FilterType, resize};
use image::{DynamicImage, ExtendedColorType, GrayImage, ImageEncoder, RgbImage, Rgba};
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
    pub fn has_usual_range(&self) -> bool {
        [Self::BYTES, Self::UNIT].contains(&self.range)
    }

    /// An image in this format, as `other` has it. Both have 1 or 3 channels, if they differ.
    pub(crate) fn convert<'a>(&self, bytes: &'a [u8], other: &Self) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        if self.shape != other.shape {
            bytes = fitted(self.decoded(bytes.into_owned()), other.shape, Backdrop::White).into();
        }
        // A usual range says nothing of the other's values, so it is black to white in both.
        if self.range != other.range && !self.has_usual_range() && !other.has_usual_range() {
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

/// The extent of the values of some pixels, without a few wild ones such as 9999 for "no data".
pub struct Span {
    /// By the exponent of the values.
    octaves: [Extent; 256],
}

#[derive(Clone, Copy)]
struct Extent {
    count: u64,
    lowest: f32,
    highest: f32,
    are_whole: bool,
}

impl Extent {
    const EMPTY: Self =
        Self { count: 0, lowest: f32::INFINITY, highest: f32::NEG_INFINITY, are_whole: true };

    #[inline]
    fn with(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            lowest: self.lowest.min(other.lowest),
            highest: self.highest.max(other.highest),
            are_whole: self.are_whole & other.are_whole,
        }
    }
}

impl Span {
    pub const EMPTY: Self = Self { octaves: [Extent::EMPTY; 256] };
    /// Values are wild if they are under a hundredth of those above 0, and this many empty octaves
    /// lie below them.
    const GAP: usize = 4;

    #[inline]
    pub fn add(&mut self, value: f32) {
        let octave = &mut self.octaves[usize::from((value.to_bits() >> 23) as u8)];
        let are_whole = value as i32 as f32 == value;
        *octave = octave.with(Extent { count: 1, lowest: value, highest: value, are_whole });
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.octaves.iter_mut().zip(other.octaves).for_each(|(own, other)| *own = own.with(other));
    }

    fn extent(&self) -> Extent {
        // The first octave has the zeros, and the last what is not finite.
        let octaves = &self.octaves[..255];
        let count = |octaves: &[Extent]| octaves.iter().map(|octave| octave.count).sum::<u64>();
        let n_lit = count(&octaves[1..]);
        let starts_the_wild = |&at: &usize| {
            count(&octaves[at..at + Self::GAP]) == 0 && 100 * count(&octaves[at..]) < n_lit
        };
        let end = (1..octaves.len() - Self::GAP).find(starts_the_wild).unwrap_or(octaves.len());
        octaves[..end].iter().copied().fold(Extent::EMPTY, Extent::with)
    }

    /// Values within a usual range keep it, so that every file of them is read alike.
    pub fn range(&self) -> [f32; 2] {
        let Extent { lowest, highest, are_whole, .. } = self.extent();
        match lowest >= 0.0 {
            true if highest <= 1.0 => PixelFormat::UNIT,
            // Fractions that only just pass 1 would be left with a level or two.
            true if highest <= 255.0 && (are_whole || highest > 127.0) => PixelFormat::BYTES,
            _ if lowest < highest => [lowest, highest],
            _ => PixelFormat::BYTES,
        }
    }

    /// Whether the values are fractions of 1 or bytes, beyond doubt.
    pub fn is_plainly_usual(&self) -> bool {
        let range = self.range();
        range == PixelFormat::UNIT || (range == PixelFormat::BYTES && self.extent().are_whole)
    }

    /// Whether values like these could have been read with `range`, give or take half of it.
    pub fn suits(&self, [low, high]: [f32; 2]) -> bool {
        let (Extent { lowest, highest, are_whole, .. }, slack) =
            (self.extent(), (high - low) / 2.0);
        let looks_unit = !are_whole && self.range() == PixelFormat::UNIT && slack > 100.0;
        let looks_signed = low >= 0.0 && lowest < -0.25 * highest;
        lowest >= low - slack && highest <= high + slack && !looks_unit && !looks_signed
    }
}

/// What shows where an image is transparent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backdrop {
    White,
    /// White, or black behind a drawing that is too light to show on it.
    Contrasting,
}

/// `image` stretched to `shape`, which has 1 or 3 channels.
pub(crate) fn fitted(mut image: DynamicImage, shape: [usize; 3], backdrop: Backdrop) -> Vec<u8> {
    if image.has_alpha() {
        image = opaque(image, backdrop);
    }
    let [height, width, channels] = shape.map(|count| count as u32);
    if (image.width(), image.height()) != (width, height) {
        // Averaging whole pixels first is many times faster, and the filter then hides its edges.
        if image.width() > 4 * width || image.height() > 4 * height {
            image =
                image.thumbnail_exact(image.width().min(2 * width), image.height().min(2 * height));
        }
        image = match channels {
            1 => resize(&image.into_luma8(), width, height, FilterType::Triangle).into(),
            _ => resize(&image.into_rgb8(), width, height, FilterType::Triangle).into(),
        };
    }
    if channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() }
}

fn opaque(image: DynamicImage, backdrop: Backdrop) -> DynamicImage {
    const LIGHT: u32 = 200;
    let clear = image.into_rgba8();
    let over = |pixel: &Rgba<u8>, ground: u32| {
        let [red, green, blue, alpha] = pixel.0.map(u32::from);
        [red, green, blue].map(|value| (value * alpha + ground * (255 - alpha) + 127) / 255)
    };
    let is_light =
        || clear.pixels().all(|pixel| over(pixel, 255).iter().all(|&value| value > LIGHT));
    let has_drawing = || clear.pixels().any(|pixel| pixel[3] > 0);
    let ground =
        if backdrop == Backdrop::Contrasting && is_light() && has_drawing() { 0 } else { 255 };
    RgbImage::from_fn(clear.width(), clear.height(), |x, y| {
        over(&clear[(x, y)], ground).map(|value| value as u8).into()
    })
    .into()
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
