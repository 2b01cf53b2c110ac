//! Tells a file's format from its bytes, and hands it to the reader of that format.

mod archive;
mod csv;
mod images;
mod input;
mod json;
mod native;
mod npz;
mod parallel;
mod parquet;
mod text;
mod xlsx;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use csv::Delimiter;
pub use input::Input;
pub use json::clean::{Cell, read_clean_rows};
use text::TextInput;

use crate::options::Settings;
use crate::{Error, Parsed};

/// Layers of gzip and zip that are opened: enough for a gzip in a zip, too few for a quine.
const MOST_LAYERS: usize = 3;

/// The starts of files that hold no table we can read.
const UNREADABLE: &[(&[u8], &str)] = &[
    (b"GIF89a", "a GIF; save it as PNG or JPEG"),
    (b"%PDF-", "a PDF; export the table as CSV"),
    (b"\xd0\xcf\x11\xe0", "an old or password-protected Excel file; save it as plain .xlsx or CSV"),
    (b"\x93NUMPY", "a single .npy array; save `x` and `y` with numpy.savez"),
    (b"ARROW1", "an Arrow or Feather file; save it as Parquet"),
    (b"SQLite format 3", "a SQLite database; export the table as CSV"),
    (b"\x89HDF", "an HDF5 file; save the table as Parquet or CSV"),
    (b"\x80\x04\x95", "a Python pickle; save the table as Parquet or CSV"),
    (b"\x80\x05\x95", "a Python pickle; save the table as Parquet or CSV"),
    (b"BZh91AY", "compressed with bzip2; use gzip or zip"),
    (b"\xfd7zXZ", "compressed with xz; use gzip or zip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; use gzip or zip"),
    (b"7z\xbc\xaf", "a 7z archive; use gzip or zip"),
    (b"Rar!\x1a", "a RAR archive; use gzip or zip"),
    (b"version https://git-lfs", "a Git LFS pointer, not the data that it points to"),
];

pub fn read(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    read_layer(input, settings, 0)
}

fn read_layer(input: &Input, settings: &Settings, layer: usize) -> Result<Parsed, Error> {
    let start = input.bytes(0, 512)?;
    let inside = |compression: &str, unpacked: Input, settings: &Settings| {
        if layer == MOST_LAYERS {
            return Err(unsupported(&format!("compressed more than {MOST_LAYERS} times over")));
        }
        let mut parsed = read_layer(&unpacked, settings, layer + 1)?;
        parsed.format.compression = Some(compression.to_owned());
        Ok(parsed)
    };
    if start.starts_with(b"\x1f\x8b") {
        return inside("gzip", archive::gunzip(input, settings)?, settings);
    }
    if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
        let mut zip = archive::Zip::open(input)?;
        return match zip.contents(settings.sheet.is_some())? {
            archive::Contents::Workbook => {
                zip.check_workbook(settings.limits)?;
                guarded("xlsx", || xlsx::read(input, settings))
            }
            archive::Contents::Arrays => guarded("npz", || npz::read(&mut zip, settings)),
            archive::Contents::Images => images::files::read_zip(&mut zip, settings),
            archive::Contents::Files => {
                let member = zip.choose(settings.sheet)?;
                let settings = Settings {
                    sheet: settings.sheet.filter(|_| !member.was_asked_for),
                    ..settings.clone()
                };
                let mut parsed = inside("zip", zip.unpack(&member.name, &settings)?, &settings)?;
                parsed.warnings.extend(member.warning);
                Ok(parsed)
            }
        };
    }
    if start.starts_with(b"\x89PNG") || start.starts_with(b"\xff\xd8\xff") {
        return images::files::read_one(input, settings);
    }
    // A header may begin with the same letters, but not with the control byte that follows them.
    if start.starts_with(b"PAR1")
        && start.get(4).is_some_and(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
    {
        return guarded("Parquet", || parquet::read(input, settings));
    }
    if let Some((_, what)) = UNREADABLE.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(unsupported(what));
    }
    if start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP") {
        return Err(unsupported("a WebP image; save it as PNG or JPEG"));
    }
    if start.get(257..262) == Some(b"ustar") && start.contains(&0) {
        return Err(unsupported("a tar archive; send the table itself, or in a zip"));
    }
    read_text(&TextInput::new(input, settings.encoding)?, settings)
}

fn read_text(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    let mut start = Vec::new();
    text.reader()?.take(4096).read_to_end(&mut start)?;
    let is_binary = |byte: &&u8| {
        matches!(byte, 0..=8 | 14..=25) && settings.delimiter != Some(Delimiter::Byte(**byte))
    };
    // Text has the odd control character too: fixed-width exports pad their cells with NULs.
    let has_lone_nuls =
        start.windows(3).filter(|bytes| matches!(bytes, [1..=255, 0, 1..=255])).count() * 4
            > start.len();
    let controls = start.iter().filter(is_binary).filter(|&&byte| byte != 0).count();
    if has_lone_nuls
        || controls * 32 > start.len()
        || (start.len() > 8 && start.iter().all(|&byte| byte == 0))
    {
        let what = "not text, nor any format that can be read; if it is UTF-16 without a byte order mark, set `encoding=utf-16le` or `encoding=utf-16be`";
        return Err(unsupported(what).on("encoding"));
    }
    let start = String::from_utf8_lossy(&start).trim_start().to_lowercase();
    if ["<!doctype", "<html", "<?xml", "<table"].iter().any(|tag| start.starts_with(tag)) {
        return Err(unsupported(
            "a web page or XML, not a table; if it was downloaded, fetch the raw file",
        ));
    }
    let mut parsed = match settings.delimiter.is_none() && json::is_json(&start) {
        true => json::read(text, settings)?,
        false => csv::read(text, settings)?,
    };
    parsed.format.encoding = Some(text.encoding.name().to_lowercase());
    Ok(parsed)
}

fn unsupported(what: &str) -> Error {
    Error::invalid("unsupported_format", format!("the file is {what}"))
}

/// The libraries for binary formats can panic on a damaged file.
fn guarded(format: &str, read: impl FnOnce() -> Result<Parsed, Error>) -> Result<Parsed, Error> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(Error::damaged(format, "its contents are inconsistent")))
}
