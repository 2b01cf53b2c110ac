//! gzip and zip. What a file unpacks to is measured, never taken from its own headers.

use std::io::{BufReader, Read};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::input::{Input, MOST_BYTES_IN_MEMORY, Spool};
use super::unsupported;
use crate::error::{listed, quoted};
use crate::options::Settings;
use crate::{Error, Limits, Warning};

/// Few tables shrink by more than this.
const USUAL_RATIO: u64 = 20;

type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

pub fn gunzip(input: &Input, settings: &Settings) -> Result<Input, Error> {
    unpack(settings, input.len(), |sink| pour("gzip", MultiGzDecoder::new(input.at(0)), sink))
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
        match reader.read(&mut block).map_err(|cause| Error::damaged(format, cause))? {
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
    Workbook,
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

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::damaged("zip", cause)
}

fn base_name(name: &str) -> &str {
    name.rsplit(['/', '\\']).next().unwrap_or(name)
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| extensions.iter().any(|one| one.eq_ignore_ascii_case(last)))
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
        let archive = ZipArchive::new(BufReader::new(input.at(0))).map_err(damaged)?;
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
            Ok(Contents::Workbook)
        } else if has("[Content_Types].xml") || (has("mimetype") && has("content.xml")) {
            Err(unsupported("an office document, but no .xlsx workbook; save it as .xlsx or CSV"))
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
        const TABLES: &[&str] = &[
            "csv", "tsv", "tab", "data", "dat", "json", "jsonl", "ndjson", "xlsx", "parquet",
            "npz", "gz",
        ];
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
            self.names.iter().filter(|name| has_extension(name, TABLES)).collect();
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
        member.take(size + 1).read_to_end(&mut file).map_err(damaged)?;
        Ok(file)
    }

    /// Measures a workbook before its library unpacks it. That holds each run of text whole, and
    /// every part but the sheets.
    pub fn check_workbook(&mut self, limits: &Limits) -> Result<(), Error> {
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
                limits.check_decompressed(total)?;
                limits.check_table(held)?;
                limits.check_cell(run / BYTES_PER_CHARACTER, || quoted(&name))
            })?;
        }
        Ok(())
    }
}
