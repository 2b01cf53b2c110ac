//! Compressed files and zips. What a file unpacks to is measured, never taken from its own headers.

use std::io::{self, BufReader, Read};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

use super::input::{Input, MOST_BYTES_IN_MEMORY, Spool};
use crate::error::{listed, quoted};
use crate::options::Settings;
use crate::{Error, Limits, Warning};

/// Few tables shrink by more than this.
const USUAL_RATIO: u64 = 20;

type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

#[derive(Clone, Copy)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
}

impl Codec {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
        }
    }

    pub fn decompress(self, input: &Input, settings: &Settings) -> Result<Input, Error> {
        unpack(settings, input.len(), |sink| match (self, input.at(0)) {
            (Self::Gzip, file) => pour(self.name(), MultiGzDecoder::new(file), sink),
            (Self::Zstd, file) => pour(self.name(), zstd::Decoder::new(file)?, sink),
            (Self::Bzip2, file) => pour(self.name(), MultiBzDecoder::new(file), sink),
        })
    }
}

/// Keeps the result as it comes, while it is no larger than real data of `packed_bytes` gives. Past
/// that it is first only measured, so that a bomb is refused before it costs much disk.
fn unpack(
    settings: &Settings,
    packed_bytes: u64,
    mut pour: impl FnMut(Sink) -> Result<(), Error>,
) -> Result<Input, Error> {
    let plausible = packed_bytes.saturating_mul(USUAL_RATIO).max(MOST_BYTES_IN_MEMORY as u64);
    let (mut spool, mut total) = (Spool::new(settings), 0);
    pour(&mut |bytes| {
        total += bytes.len() as u64;
        if total <= plausible {
            spool.push(bytes)
        } else {
            settings.limits.check_decompressed(total)
        }
    })?;
    if total > plausible {
        spool = Spool::new(settings);
        pour(&mut |bytes| spool.push(bytes))?;
    }
    Ok(spool.finish()?)
}

fn pour(format: &str, mut reader: impl Read, sink: Sink) -> Result<(), Error> {
    let mut block = vec![0; 1 << 17];
    loop {
        match reader.read(&mut block).map_err(|cause| Error::undecodable(format, &cause))? {
            0 => return Ok(()),
            count => sink(&block[..count])?,
        }
    }
}

pub struct Zip {
    archive: ZipArchive<BufReader<Input>>,
    packed_bytes: u64,
    /// Its files, without folders and what an operating system hides there.
    pub names: Vec<String>,
}

pub enum Contents {
    Xlsx,
    Ods,
    Arrays,
    Images,
    Files,
}

/// The file to read from a zip.
pub struct Member {
    pub name: String,
    pub was_asked_for: bool,
    pub warning: Option<Warning>,
}

/// Why a file cannot be taken out.
fn damaged(cause: ZipError) -> Error {
    match cause {
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => {
            Error::unsupported("a zip with a password; zip it again without one")
        }
        ZipError::CompressionMethodNotSupported(_) | ZipError::UnsupportedArchive(_) => {
            Error::unsupported(
                "a zip in parts, or packed by a rare method such as LZMA; zip it again with the usual settings",
            )
        }
        ZipError::Io(cause) => Error::undecodable("zip", &cause),
        _ => Error::corrupt("zip"),
    }
}

pub fn base_name(name: &str) -> &str {
    name.rsplit(['/', '\\']).next().unwrap_or(name)
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| extensions.iter().any(|one| one.eq_ignore_ascii_case(last)))
}

pub fn is_table_name(name: &str) -> bool {
    const TABLES: &[&str] = &[
        "csv", "tsv", "tab", "data", "dat", "json", "jsonl", "ndjson", "xlsx", "xls", "ods",
        "parquet", "npz", "arff", "libsvm", "svm", "gz", "zst", "bz2",
    ];
    has_extension(name, TABLES)
}

/// Those that cannot be read count too, so that a warning names them.
pub fn is_image_name(name: &str) -> bool {
    has_extension(
        name,
        &["png", "jpg", "jpeg", "jfif", "gif", "bmp", "webp", "tif", "tiff", "heic"],
    )
}

impl Zip {
    pub fn open(input: &Input) -> Result<Self, Error> {
        let archive =
            ZipArchive::new(BufReader::new(input.at(0))).map_err(|cause| match cause {
                // Its list of files comes last.
                ZipError::InvalidArchive(_) => Error::cut_short("zip"),
                cause => damaged(cause),
            })?;
        let is_hidden = |name: &str| {
            let is_hidden = |part: &str| part.starts_with('.') && !matches!(part, "." | "..");
            name.split(['/', '\\']).any(|part| part == "__MACOSX" || is_hidden(part))
                || matches!(base_name(name), "" | "Thumbs.db" | "desktop.ini")
        };
        let names = archive.file_names().map(|name| Ok(name.map_err(damaged)?.into_owned()));
        let mut names = names.collect::<Result<Vec<String>, Error>>()?;
        names.retain(|name| !is_hidden(name));
        Ok(Self { archive, packed_bytes: input.len(), names })
    }

    pub fn contents(&self, is_file_named: bool) -> Result<Contents, Error> {
        let has = |wanted: &str| self.names.iter().any(|name| name == wanted);
        let count =
            |extensions| self.names.iter().filter(|name| has_extension(name, extensions)).count();
        let images = self.names.iter().filter(|name| is_image_name(name)).count();
        // Some sets have a note beside each image, and some tables come with a figure or two.
        let holds_images = images > (self.names.len() / 3).max(2).min(self.names.len() / 2);
        if has("xl/workbook.xml") {
            Ok(Contents::Xlsx)
        } else if has("mimetype") && has("content.xml") {
            Ok(Contents::Ods)
        } else if has("xl/workbook.bin") {
            Err(Error::unsupported("a binary .xlsb workbook; save it as .xlsx or CSV"))
        } else if has("[Content_Types].xml") {
            Err(Error::unsupported(
                "an office document, but no workbook; save the table as .xlsx or CSV",
            ))
        } else if has("indptr.npy") && has("format.npy") {
            Err(Error::unsupported(
                "a SciPy sparse matrix; save it as LIBSVM, or `x` and `y` with numpy.savez",
            ))
        } else if self.names.iter().any(|name| base_name(name) == "data.pkl")
            && self.names.iter().any(|name| base_name(name) == "version")
        {
            Err(Error::unsupported("a PyTorch file; save `x` and `y` with numpy.savez"))
        } else if self.names.is_empty() {
            Err(Error::invalid("empty_file", "the zip holds no files"))
        } else if count(&["npy"]) == self.names.len() {
            Ok(Contents::Arrays)
        } else if holds_images && !is_file_named {
            Ok(Contents::Images)
        } else {
            Ok(Contents::Files)
        }
    }

    /// The file that was asked for, or else the only one that looks like a table.
    pub fn choose(&self, asked: Option<&str>) -> Result<Member, Error> {
        let is_asked =
            |name: &&String| asked.is_some_and(|asked| *name == asked || base_name(name) == asked);
        if let Some(name) = self.names.iter().find(is_asked) {
            return Ok(Member { name: name.clone(), was_asked_for: true, warning: None });
        }
        let is_note = |name: &str| {
            ["readme", "licen"]
                .iter()
                .any(|start| base_name(name).to_lowercase().starts_with(start))
        };
        let mut candidates: Vec<&String> =
            self.names.iter().filter(|name| is_table_name(name)).collect();
        if candidates.is_empty() {
            candidates =
                self.names.iter().filter(|name| self.names.len() == 1 || !is_note(name)).collect();
        }
        let [name] = candidates[..] else {
            let all = listed(self.names.iter().map(|name| quoted(name)), self.names.len());
            let detail =
                format!("the zip holds several files ({all}); name the table with `sheet`");
            return Err(Error::invalid("ambiguous_archive", detail).on("sheet"));
        };
        let others = self.names.iter().filter(|other| *other != name).map(|other| quoted(other));
        let warning = (self.names.len() > 1).then(|| {
            let others = listed(others, self.names.len() - 1);
            Warning::new(
                "other_files",
                format!("{} was read from the zip, and not {others}.", quoted(name)),
            )
        });
        Ok(Member { name: name.clone(), was_asked_for: false, warning })
    }

    pub fn unpack(&mut self, name: &str, settings: &Settings) -> Result<Input, Error> {
        unpack(settings, self.packed_bytes, |sink| {
            pour("zip", self.archive.by_name(name).map_err(damaged)?, sink)
        })
    }

    pub fn image_file(&mut self, name: &str, limits: &Limits) -> Result<Vec<u8>, Error> {
        let member = self.archive.by_name(name).map_err(damaged)?;
        // The size that the zip claims gives a quick refusal, and no more than that is read.
        let (size, mut file) = (member.size(), Vec::new());
        limits.check_image_file(&quoted(name), size)?;
        member
            .take(size + 1)
            .read_to_end(&mut file)
            .map_err(|cause: io::Error| Error::undecodable("zip", &cause))?;
        Ok(file)
    }

    /// Measures a workbook before its library unpacks it. That holds each run of text whole, and
    /// every part but an xlsx's sheets. `inspect` sees the XML go by.
    pub fn check_workbook(
        &mut self,
        limits: &Limits,
        inspect: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        /// XML may take ten bytes to write one character.
        const BYTES_PER_CHARACTER: usize = 10;
        let (mut total, mut held) = (0, 0);
        for index in 0..self.archive.len() {
            let member = self.archive.by_index(index).map_err(damaged)?;
            let name = member.name().map_err(damaged)?.into_owned();
            let is_xml = has_extension(&name, &["xml", "rels"]);
            let is_held = is_xml && !name.starts_with("xl/worksheets/");
            let mut run = 0;
            pour("zip", member, &mut |bytes| {
                total += bytes.len() as u64;
                held += if is_held { bytes.len() as u64 } else { 0 };
                run = if is_xml && memchr::memchr(b'<', bytes).is_none() {
                    run + bytes.len()
                } else {
                    0
                };
                if is_xml {
                    inspect(bytes);
                }
                limits.check_decompressed(total)?;
                limits.check_table(held)?;
                limits.check_cell(run / BYTES_PER_CHARACTER, || quoted(&name))
            })?;
        }
        Ok(())
    }
}
