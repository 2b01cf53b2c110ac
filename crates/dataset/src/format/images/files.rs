//! PNG and JPEG files. Their headers are read first, so that too many pixels are refused at once and
//! each image is resized only once.

use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::decode::{self, Entry};
use super::listed::{Listing, ReadTable};
use super::{LONGEST_SIDE, expected, folders};
use crate::error::{counted, listed, quoted};
use crate::format::Input;
use crate::format::archive::{Zip, is_image_name};
use crate::options::Settings;
use crate::table::{Backdrop, FILE_COLUMN, LABEL_COLUMN, PixelFormat, SPLIT_COLUMN, Span};
use crate::{Error, Format, Parsed, Reading, Values, Warning};

/// Files are unpacked one after another, and decoded side by side once this much is waiting.
const BATCH_BYTES: usize = 16 << 20;
/// JPEG's own limit. Resizing costs memory by the longer side.
const LONGEST_FILE_SIDE: usize = 65_535;

/// A file's bytes, or why they cannot be had.
type Fetched = Result<Vec<u8>, String>;
type Fetch<'a> = &'a mut dyn FnMut(&str) -> Result<Fetched, Error>;

pub fn read_one(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    if !settings.is_predicting() {
        return Err(Error::unsupported(
            "a single image; to train, zip the images in a folder for each class",
        ));
    }
    settings.limits.check_image_file("the image", input.len())?;
    let mut fetch = |_: &str| Ok(Ok(input.bytes(0, usize::MAX)?));
    read(&["image"], &mut fetch, settings, None)
}

pub fn read_zip(
    zip: &mut Zip,
    settings: &Settings,
    read_table: ReadTable,
) -> Result<Parsed, Error> {
    let (mut paths, mut others): (Vec<_>, Vec<_>) =
        zip.names.iter().cloned().partition(|name| is_image_name(name));
    settings.limits.check_images(paths.len())?;
    // The same folder must give the same dataset whatever zipped it; predictions keep the zip's order.
    let mut listing = Listing::default();
    if !settings.is_predicting() {
        paths.sort_by_cached_key(|path| normalized(path));
        let all: Vec<String> = paths.iter().map(|path| normalized(path)).collect();
        listing = Listing::find(zip, &all, settings, read_table)?;
        others.retain(|name| !listing.tables.contains(name));
    }
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    let mut fetch = |path: &str| match zip.image_file(path, settings.limits) {
        Err(error) if error.kind == crate::ErrorKind::Invalid => Ok(Err(error.detail)),
        fetched => fetched.map(Ok),
    };
    let mut parsed = read(&paths, &mut fetch, settings, Some(&listing))?;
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

/// A lone file has no `listing`.
fn read(
    paths: &[&str],
    fetch: Fetch,
    settings: &Settings,
    listing: Option<&Listing>,
) -> Result<Parsed, Error> {
    let mut unreadable = Vec::new();
    let entries = survey(paths, fetch, settings, &mut unreadable)?;
    let (mut format, mut pixels, mut read) = (None, Vec::new(), Vec::new());
    if !entries.is_empty() {
        let shape = expected(settings).map_or_else(|| common_shape(&entries), |known| known.shape);
        let is_of_first_release = settings.expected.iter().any(Reading::is_of_first_release);
        let range = if is_of_first_release { None } else { deep_range(&entries, fetch, settings)? };
        let backdrop = if is_of_first_release { Backdrop::White } else { Backdrop::Contrasting };
        let format =
            format.insert(PixelFormat { shape, range: range.unwrap_or(PixelFormat::BYTES) });
        settings.limits.check_table(entries.len() as u64 * format.bytes() as u64)?;
        pixels.reserve_exact(entries.len() * format.bytes());
        let decode = |file: &[u8]| decode::pixels(file, shape, range, backdrop);
        decode_all(&entries, fetch, format.bytes(), settings, decode, |path, image| match image {
            Ok(bytes) => {
                pixels.extend(bytes);
                read.push(normalized(path));
            }
            Err(cause) => unreadable.push(format!("{} ({cause})", quoted(path))),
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
    let read: Vec<&str> = read.iter().map(String::as_str).collect();
    let (placement, advice) = match listing.and_then(|listing| listing.place(&read)) {
        Some(placement) => (placement, "give it a label in the table"),
        None => (folders::place(&read), "put it in the folder of its class"),
    };
    warnings.extend(listing.into_iter().flat_map(|listing| listing.warnings.iter().cloned()));
    if !settings.is_predicting() {
        let strays: Vec<_> =
            (0..read.len()).filter(|&row| placement.labels.get(row).is_none()).collect();
        if !strays.is_empty() {
            let detail = format!(
                "No class was found for {}: {}. To train on an image, {advice}.",
                counted(strays.len(), "image"),
                listed(strays.iter().map(|&row| quoted(read[row])), strays.len())
            );
            warnings.push(Warning::new("no_labels", detail));
        }
        warnings.extend(placement.doubt);
    }
    let mut columns = vec![(
        LABEL_COLUMN,
        if placement.may_be_quantity {
            super::label_values(placement.labels)
        } else {
            Values::Category(placement.labels)
        },
    )];
    columns.extend(placement.sides.map(|sides| (SPLIT_COLUMN, Values::Category(sides))));
    columns.extend(listing.map(|_| (FILE_COLUMN, Values::Text(read.iter().collect()))));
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
        match file.and_then(|file| decode::header(path, &file)) {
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

/// The values that stand for black and white, where most files have 16 bits. A scanner fills only some
/// of them, so all the bits' range would leave a level or two.
fn deep_range(
    entries: &[Entry],
    fetch: Fetch,
    settings: &Settings,
) -> Result<Option<[f32; 2]>, Error> {
    let deep: Vec<Entry> = entries.iter().filter(|entry| entry.has_16_bits).copied().collect();
    let trained = expected(settings);
    if 2 * deep.len() <= entries.len() {
        return Ok(None);
    }
    if let Some(known) = trained.filter(|known| !known.has_usual_range()) {
        return Ok(Some(known.range));
    }
    let mut span = Span::EMPTY;
    decode_all(&deep, fetch, size_of::<Span>(), settings, decode::span, |_, own| {
        own.iter().for_each(|own| span.merge(own));
    })?;
    Ok(trained.map_or(Some(span.range()), |known| span.suits(known.range).then_some(known.range)))
}

/// `take` gets each image's path, and what `decode` made of it, in `bytes_each`, or why it could not.
fn decode_all<T: Send>(
    entries: &[Entry],
    fetch: Fetch,
    bytes_each: usize,
    settings: &Settings,
    decode: impl Fn(&[u8]) -> Result<T, String> + Sync,
    mut take: impl FnMut(&str, Result<T, String>),
) -> Result<(), Error> {
    let (mut entries, limits) = (entries.iter().peekable(), settings.limits);
    while entries.peek().is_some() {
        let (mut batch, mut bytes, mut peak_bytes) = (Vec::new(), 0, 0);
        while let Some(entry) = entries.next_if(|entry| {
            batch.is_empty()
                || (bytes < BATCH_BYTES && limits.has_room(peak_bytes + entry.peak_bytes))
        }) {
            let file = fetch(entry.path)?;
            bytes += file.as_ref().map_or(0, Vec::len) + bytes_each;
            peak_bytes += entry.peak_bytes;
            batch.push((entry.path, file));
        }
        let images =
            batch.into_par_iter().map(|(path, file)| (path, file.and_then(|file| decode(&file))));
        images.collect::<Vec<_>>().into_iter().for_each(|(path, image)| take(path, image));
    }
    Ok(())
}
