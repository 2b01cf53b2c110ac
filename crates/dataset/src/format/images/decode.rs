//! One PNG or JPEG file: its header, and its pixels as bytes.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageReader, Rgba};

use crate::table::{Backdrop, PixelFormat, Span, fitted};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub path: &'a str,
    /// Once it is upright.
    pub height: usize,
    pub width: usize,
    pub has_color: bool,
    pub has_16_bits: bool,
    /// The memory that decoding it takes.
    pub peak_bytes: u64,
}

impl Entry<'_> {
    pub fn pixels(&self) -> u64 {
        self.height as u64 * self.width as u64
    }
}

fn decoder(file: &[u8]) -> Result<impl ImageDecoder, ImageError> {
    ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()
}

/// Or why it cannot be read.
pub fn header<'a>(path: &'a str, file: &[u8]) -> Result<Entry<'a>, String> {
    let entry = attempt(|| read_header(path, file))?;
    if is_cut_jpeg(file) { Err("it is cut short".to_owned()) } else { Ok(entry) }
}

/// The decoder fills what is missing with grey, and does not say so.
fn is_cut_jpeg(file: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let Some(mut rest) = file.strip_prefix(b"\xff\xd8") else { return false };
    // The segments before the pixels may hold a thumbnail, with an end of its own.
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length =
            if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xff\xd9").is_none()
}

fn read_header<'a>(path: &'a str, file: &[u8]) -> Result<Entry<'a>, ImageError> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};

    let mut decoder = decoder(file)?;
    let (mut width, mut height) = decoder.dimensions();
    if matches!(decoder.orientation()?, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) {
        (width, height) = (height, width);
    }
    // Turning it copies it, and laying it on white makes two more images.
    let has_16_bits = decoder.color_type().bytes_per_pixel() > decoder.color_type().channel_count();
    let white_bytes = if decoder.color_type().has_alpha() || has_16_bits { 8 } else { 0 };
    let peak_bytes = (u64::from(width) * u64::from(height))
        .saturating_mul(2 * u64::from(decoder.color_type().bytes_per_pixel()) + white_bytes);
    let has_color = decoder.color_type().has_color();
    Ok(Entry {
        path,
        height: height as usize,
        width: width as usize,
        has_color,
        has_16_bits,
        peak_bytes,
    })
}

/// The values of a file of 16 bits, without its transparency.
pub fn span(file: &[u8]) -> Result<Span, String> {
    let (image, mut span) = (attempt(|| DynamicImage::from_decoder(decoder(file)?))?, Span::EMPTY);
    let values = if image.color().has_color() {
        image.into_rgb16().into_raw()
    } else {
        image.into_luma16().into_raw()
    };
    values.into_iter().for_each(|value| span.add(value.into()));
    Ok(span)
}

/// `deep_range` is the values of a 16-bit file that become 0 and 255, if not all that it could have.
pub fn pixels(
    file: &[u8],
    shape: [usize; 3],
    deep_range: Option<[f32; 2]>,
    backdrop: Backdrop,
) -> Result<Vec<u8>, String> {
    attempt(|| {
        let mut decoder = decoder(file)?;
        let (orientation, color) = (decoder.orientation()?, decoder.color_type());
        let mut image = DynamicImage::from_decoder(decoder)?;
        if let Some(range) = deep_range.filter(|_| color.bytes_per_pixel() > color.channel_count())
        {
            let (deep, format) = (image.into_rgba16(), PixelFormat { shape, range });
            let bytes =
                DynamicImage::from(ImageBuffer::from_fn(deep.width(), deep.height(), |x, y| {
                    let [red, green, blue, alpha] = deep[(x, y)].0;
                    let byte = |value: u16| format.byte_of(value.into());
                    Rgba([byte(red), byte(green), byte(blue), (alpha / 257) as u8])
                }));
            image = if color.has_alpha() { bytes } else { bytes.into_rgb8().into() };
        }
        image.apply_orientation(orientation);
        Ok(fitted(image, shape, backdrop))
    })
}

/// One damaged file must not cost the rest, even if it makes a decoder panic.
fn attempt<T>(read: impl FnOnce() -> Result<T, ImageError>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(read)) => Ok(read),
        Ok(Err(ImageError::Unsupported(_))) => Err("it is neither a PNG nor a JPEG".to_owned()),
        Ok(Err(_)) | Err(_) => Err("it is damaged".to_owned()),
    }
}
