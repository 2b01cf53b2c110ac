//! Tells a file's format from its bytes, and hands it to the reader of that format.

mod archive;
mod arff;
mod csv;
mod foreign;
mod images;
mod input;
mod json;
mod libsvm;
mod native;
mod npz;
mod parallel;
mod parquet;
mod text;
mod workbook;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use archive::{Codec, Contents, Zip};
pub use input::Input;
pub use json::clean::{Cell, read_clean_rows};
use text::TextInput;

use crate::delimiter::Delimiter;
use crate::options::Settings;
use crate::{Error, Parsed};

/// Layers of compression that are opened: enough for a gzip in a zip, too few for a quine.
const MOST_LAYERS: usize = 3;

/// Of a text, this much tells its format, and that much more the keywords behind long comments.
const START_BYTES: usize = 4096;
const HEAD_BYTES: u64 = 1 << 16;

pub fn read(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    read_layer(input, settings, 0)
}

fn read_layer(input: &Input, settings: &Settings, layer: usize) -> Result<Parsed, Error> {
    let start = input.bytes(0, 512)?;
    let inside = |compression: &str, unpacked: Input, settings: &Settings| {
        if layer == MOST_LAYERS {
            return Err(Error::unsupported(&format!(
                "compressed more than {MOST_LAYERS} times over"
            )));
        }
        let mut parsed = read_layer(&unpacked, settings, layer + 1)?;
        parsed.format.compression = Some(compression.to_owned());
        Ok(parsed)
    };
    if let Some(codec) = Codec::of(&start) {
        return inside(codec.name(), codec.decompress(input, settings)?, settings);
    }
    if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
        let mut zip = Zip::open(input)?;
        return match zip.contents(settings.sheet.is_some())? {
            Contents::Xlsx => guarded("xlsx", || workbook::read_xlsx(input, &mut zip, settings)),
            Contents::Ods => guarded("ods", || workbook::read_ods(input, &mut zip, settings)),
            Contents::Arrays => guarded("npz", || npz::read(&mut zip, settings)),
            Contents::Images => {
                let read_table =
                    |file: &Input, settings: &Settings| inside("zip", file.clone(), settings);
                images::files::read_zip(&mut zip, settings, &read_table)
            }
            Contents::Files => {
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
    if start.starts_with(b"\xd0\xcf\x11\xe0") {
        return guarded("xls", || workbook::read_xls(input, settings));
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
    foreign::check_signature(&start, &input.bytes(input.len().saturating_sub(4), 4)?)?;
    read_text(&TextInput::new(input, settings.encoding)?, settings)
}

fn read_text(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    let mut head = Vec::new();
    text.reader()?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let start = &head[..head.len().min(START_BYTES)];
    let named =
        if let Some(Delimiter::Byte(byte)) = settings.delimiter { Some(byte) } else { None };
    foreign::check_text(start, named)?;
    let (start, head) = (String::from_utf8_lossy(start), String::from_utf8_lossy(&head));
    let mut parsed = match settings.delimiter {
        None if json::is_json(&start) => json::read(text, settings)?,
        None if arff::is_arff(&head) => arff::read(text, settings)?,
        None if libsvm::is_libsvm(&start) => libsvm::read(text, settings)?,
        None if !settings.is_predicting() && settings.header.is_none() => {
            foreign::check_not_prose(&head).and_then(|()| csv::read(text, settings))?
        }
        _ => csv::read(text, settings)?,
    };
    parsed.format.encoding = Some(text.encoding.name().to_lowercase());
    Ok(parsed)
}

/// The libraries for binary formats can panic on a damaged file.
fn guarded(format: &str, read: impl FnOnce() -> Result<Parsed, Error>) -> Result<Parsed, Error> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(Error::corrupt(format)))
}
