//! PNG and JPEG files. Their headers are read first, so that too many pixels are refused at once and
//! each image is resized only once.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::{LONGEST_SIDE, expected, folders};
use crate::error::{counted, listed, quoted};
use crate::format::Input;
use crate::format::archive::{Zip, is_image_name};
use crate::options::Settings;
use crate::table::{FILE_COLUMN, LABEL_COLUMN, PixelFormat, SPLIT_COLUMN, fitted};
use crate::{Error, Format, Parsed, Values, Warning};

/// Files are unpacked one after another, and decoded side by side once this much is waiting.
const BATCH_BYTES: usize = 16 << 20;
/// JPEG's own limit. Resizing costs memory by the longer side.
const LONGEST_FILE_SIDE: usize = 65_535;

/// A file's bytes, or why they cannot be had.
type Fetched = Result<Vec<u8>, String>;
type Fetch<'a> = &'a mut dyn FnMut(&str) -> Result<Fetched, Error>;
/// Is given each image's path, and its pixels or why it has none.
type Take<'a> = &'a mut dyn FnMut(&str, Fetched);

struct Entry<'a> {
    path: &'a str,
    /// Once it is upright.
    height: usize,
    width: usize,
    has_color: bool,
    /// The memory that decoding it takes.
    peak_bytes: u64,
}

pub fn read_one(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    settings.limits.check_image_file("the image", input.len())?;
    let mut fetch = |_: &str| Ok(Ok(input.bytes(0, usize::MAX)?));
    read(&["image"], &mut fetch, settings, false)
}

pub fn read_zip(zip: &mut Zip, settings: &Settings) -> Result<Parsed, Error> {
    let (mut paths, others): (Vec<_>, Vec<_>) =
        zip.names.iter().cloned().partition(|name| is_image_name(name));
    settings.limits.check_images(paths.len())?;
    // The same folder must give the same dataset whatever zipped it; predictions keep the zip's order.
    if settings.expected.is_empty() {
        paths.sort_by_cached_key(|path| normalized(path));
    }
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    let mut fetch = |path: &str| match zip.image_file(path, settings.limits) {
        Err(error) if error.kind == crate::ErrorKind::Invalid => Ok(Err(error.detail)),
        fetched => fetched.map(Ok),
    };
    let mut parsed = read(&paths, &mut fetch, settings, true)?;
    parsed.format.compression = Some("zip".to_owned());
    if !others.is_empty() {
        let others = listed(others.iter().map(|name| quoted(name)), others.len());
        let detail = format!("Only the images were read from the zip, and not {others}.");
        parsed.warnings.push(Warning::new("other_files", detail));
    }
    Ok(parsed)
}

/// macOS spells an accent as two characters, and some Windows tools write backslashes.
fn normalized(path: &str) -> String {
    let printable = path.nfc().filter(|character| !character.is_control());
    printable.map(|character| if character == '\\' { '/' } else { character }).collect()
}

fn read(paths: &[&str], fetch: Fetch, settings: &Settings, is_zip: bool) -> Result<Parsed, Error> {
    let mut unreadable = Vec::new();
    let entries = survey(paths, fetch, settings, &mut unreadable)?;
    let (mut format, mut pixels, mut read) = (None, Vec::new(), Vec::new());
    if !entries.is_empty() {
        let shape = expected(settings).map_or_else(|| common_shape(&entries), |known| known.shape);
        let format = format.insert(PixelFormat { shape, range: PixelFormat::BYTES });
        settings.limits.check_table(entries.len() as u64 * format.bytes() as u64)?;
        pixels.reserve_exact(entries.len() * format.bytes());
        decode_all(&entries, fetch, shape, settings.limits.table_bytes, &mut |path, image| {
            match image {
                Ok(bytes) => {
                    pixels.extend(bytes);
                    read.push(normalized(path));
                }
                Err(cause) => unreadable.push(format!("{} ({cause})", quoted(path))),
            }
        })?;
    }
    let (count, named) = (unreadable.len(), listed(unreadable.iter().cloned(), unreadable.len()));
    let Some(format) = format.filter(|_| !read.is_empty()) else {
        return Err(Error::invalid("damaged_file", format!("no image can be read: {named}")));
    };
    let mut warnings = Vec::new();
    if count > 0 {
        let detail = format!("Left out {} that cannot be read: {named}.", counted(count, "image"));
        warnings.push(Warning::new("unreadable_images", detail));
    }
    let placement = folders::place(&read.iter().map(String::as_str).collect::<Vec<_>>());
    if settings.expected.is_empty() {
        let strays: Vec<_> =
            (0..read.len()).filter(|&row| placement.labels.get(row).is_none()).collect();
        if !strays.is_empty() {
            let detail = format!(
                "No class was found for {}: {}. To train on an image, put it in the folder of its class.",
                counted(strays.len(), "image"),
                listed(strays.iter().map(|&row| quoted(&read[row])), strays.len())
            );
            warnings.push(Warning::new("no_labels", detail));
        }
        warnings.extend(placement.doubt);
    }
    let mut columns = vec![(LABEL_COLUMN, Values::Category(placement.labels))];
    columns.extend(placement.sides.map(|sides| (SPLIT_COLUMN, Values::Category(sides))));
    columns.extend(is_zip.then(|| (FILE_COLUMN, Values::Text(read.iter().collect()))));
    let table = super::table(format, pixels, columns);
    Ok(Parsed { table, warnings, format: Format::of("images") })
}

/// Reads each header, and checks the limits.
fn survey<'a>(
    paths: &[&'a str],
    fetch: Fetch,
    settings: &Settings,
    unreadable: &mut Vec<String>,
) -> Result<Vec<Entry<'a>>, Error> {
    let (mut entries, mut file_bytes, mut all_pixels) = (Vec::new(), 0, 0);
    for &path in paths {
        let file = fetch(path)?;
        file_bytes += file.as_ref().map_or(0, |file| file.len() as u64);
        settings.limits.check_decompressed(file_bytes)?;
        match file.and_then(|file| attempt(|| header(path, &file))) {
            Ok(entry) => {
                all_pixels += entry.pixels();
                settings.limits.check_pixels(&quoted(path), entry.pixels(), all_pixels)?;
                if entry.height.max(entry.width) > LONGEST_FILE_SIDE {
                    let detail =
                        format!("{} has a side of over {LONGEST_FILE_SIDE} pixels", quoted(path));
                    return Err(Error::too_large("too_many_pixels", detail));
                }
                settings.limits.check_table(entry.peak_bytes)?;
                entries.push(entry);
            }
            Err(cause) => unreadable.push(format!("{} ({cause})", quoted(path))),
        }
    }
    Ok(entries)
}

impl Entry<'_> {
    fn pixels(&self) -> u64 {
        self.height as u64 * self.width as u64
    }
}

fn decoder(file: &[u8]) -> Result<impl ImageDecoder, ImageError> {
    ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()
}

fn header<'a>(path: &'a str, file: &[u8]) -> Result<Entry<'a>, ImageError> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};

    let mut decoder = decoder(file)?;
    let (mut width, mut height) = decoder.dimensions();
    if matches!(decoder.orientation()?, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) {
        (width, height) = (height, width);
    }
    // Turning it copies it, and laying it on white makes two more images.
    let white_bytes = if decoder.color_type().has_alpha() { 7 } else { 0 };
    let peak_bytes = (u64::from(width) * u64::from(height))
        .saturating_mul(2 * u64::from(decoder.color_type().bytes_per_pixel()) + white_bytes);
    let has_color = decoder.color_type().has_color();
    Ok(Entry { path, height: height as usize, width: width as usize, has_color, peak_bytes })
}

fn decode(file: &[u8], shape: [usize; 3]) -> Result<Vec<u8>, ImageError> {
    let mut decoder = decoder(file)?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(fitted(image, shape))
}

/// One damaged file must not cost the rest, even if it makes a decoder panic.
fn attempt<T>(read: impl FnOnce() -> Result<T, ImageError>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(read)) => Ok(read),
        Ok(Err(ImageError::Unsupported(_))) => Err("it is neither a PNG nor a JPEG".to_owned()),
        Ok(Err(_)) | Err(_) => Err("it is damaged".to_owned()),
    }
}

/// The median height and width, scaled down to the longest side allowed.
fn common_shape(entries: &[Entry]) -> [usize; 3] {
    let median = |side: fn(&Entry) -> usize| {
        *entries.iter().map(side).collect::<Vec<_>>().select_nth_unstable(entries.len() / 2).1
    };
    let (height, width) = (median(|entry| entry.height), median(|entry| entry.width));
    let longest = height.max(width).max(LONGEST_SIDE);
    let [height, width] = [height, width].map(|side| (side * LONGEST_SIDE / longest).max(1));
    [height, width, if entries.iter().any(|entry| entry.has_color) { 3 } else { 1 }]
}

fn decode_all(
    entries: &[Entry],
    fetch: Fetch,
    shape: [usize; 3],
    max_bytes: u64,
    take: Take,
) -> Result<(), Error> {
    let mut entries = entries.iter().peekable();
    while entries.peek().is_some() {
        let (mut batch, mut bytes, mut peak_bytes) = (Vec::new(), 0, 0);
        while let Some(entry) = entries.next_if(|entry| {
            batch.is_empty() || (bytes < BATCH_BYTES && peak_bytes + entry.peak_bytes <= max_bytes)
        }) {
            let file = fetch(entry.path)?;
            bytes += file.as_ref().map_or(0, Vec::len) + shape.iter().product::<usize>();
            peak_bytes += entry.peak_bytes;
            batch.push((entry.path, file));
        }
        let images = batch
            .into_par_iter()
            .map(|(path, file)| (path, file.and_then(|file| attempt(|| decode(&file, shape)))));
        images.collect::<Vec<_>>().into_iter().for_each(|(path, image)| take(path, image));
    }
    Ok(())
}
