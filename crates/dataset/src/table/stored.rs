//! The stored form of a table. All integers and floats are little-endian.
//!
//! ```text
//! "fitwellT"  version: u64  header length: u64  header: JSON  the columns, back to back
//!     then the XXH3 of all that: u128
//! a column of numbers:  f64 per row
//! a scaled column:      i32 per row, to be divided by a power of ten
//! a coded column:       u32 per row   u64 per level (where it ends)   the levels in UTF-8
//! a column of images:   the bytes of each
//! ```

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Body, Cells, ColumnProfile, MISSING, Reading, Strings, Table, scaled};
use crate::Error;

const MAGIC: [u8; 8] = *b"fitwellT";
/// 2 added zones, durations and codes for missing values to the readings.
const VERSION: u64 = 2;
const PREFIX_BYTES: u64 = 24;
const BLOCK_ROWS: usize = 1 << 16;

#[cfg(target_endian = "big")]
compile_error!("stored tables are written straight from memory, which must be little-endian");

#[derive(Serialize, Deserialize)]
struct Header {
    rows: usize,
    profiles: Vec<ColumnProfile>,
    readings: Vec<Reading>,
    layouts: Vec<Layout>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    Numbers,
    Scaled { decimals: u8 },
    Coded { levels: usize, text_bytes: usize },
    Pixels { bytes_each: usize },
    Empty,
}

impl Layout {
    fn of(cells: &Cells, rows: usize) -> Self {
        match cells {
            Cells::Numbers(values) => {
                scaled::decimals(values).map_or(Self::Numbers, |decimals| Self::Scaled { decimals })
            }
            Cells::Coded { levels, .. } => {
                Self::Coded { levels: levels.len(), text_bytes: levels.text.len() }
            }
            Cells::Pixels(pixels) => Self::Pixels { bytes_each: pixels.len() / rows },
            Cells::Empty => Self::Empty,
        }
    }

    /// Wide enough that no damaged header can overflow it.
    fn bytes(self, rows: usize) -> u128 {
        match self {
            Self::Numbers => 8 * rows as u128,
            Self::Scaled { .. } => 4 * rows as u128,
            Self::Coded { levels, text_bytes } => {
                4 * rows as u128 + 8 * levels as u128 + text_bytes as u128
            }
            Self::Pixels { bytes_each } => bytes_each as u128 * rows as u128,
            Self::Empty => 0,
        }
    }
}

/// Writes to a file and to its digest.
struct Digesting<'a>(&'a mut dyn Write, Xxh3Default);

impl Digesting<'_> {
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.1.update(bytes);
        self.0.write_all(bytes)
    }
}

/// Returns the digest.
pub fn save(table: &Table, to: &mut dyn Write) -> Result<u128, Error> {
    let mut to = Digesting(to, Xxh3Default::new());
    let layouts = match &table.body {
        Body::Memory(columns) => {
            columns.iter().map(|cells| Layout::of(cells, table.rows)).collect()
        }
        Body::Stored(stored) => stored.columns.iter().map(|&(_, layout)| layout).collect(),
    };
    let (profiles, readings) = (table.profiles.clone(), table.readings.clone());
    let header = Header { rows: table.rows, profiles, readings, layouts };
    let json = serde_json::to_vec(&header).map_err(io::Error::from)?;
    to.write_all([MAGIC, VERSION.to_le_bytes(), (json.len() as u64).to_le_bytes()].as_flattened())?;
    to.write_all(&json)?;
    for (column, layout) in header.layouts.into_iter().enumerate() {
        match table.cells(column)?.as_ref() {
            Cells::Numbers(values) => match layout {
                Layout::Scaled { decimals } => {
                    for block in values.chunks(BLOCK_ROWS) {
                        to.write_all(bytemuck::cast_slice(&scaled::pack(block, decimals)))?;
                    }
                }
                _ => to.write_all(bytemuck::cast_slice(values))?,
            },
            Cells::Coded { levels, codes } => {
                to.write_all(bytemuck::cast_slice(codes))?;
                to.write_all(bytemuck::cast_slice(&levels.ends))?;
                to.write_all(levels.text.as_bytes())?;
            }
            Cells::Pixels(pixels) => to.write_all(pixels)?,
            Cells::Empty => {}
        }
    }
    let Digesting(file, digest) = to;
    file.write_all(&digest.digest128().to_le_bytes())?;
    file.flush()?;
    Ok(digest.digest128())
}

pub fn open(path: &Path) -> Result<Table, Error> {
    let file = File::open(path)?;
    let file_bytes = file.metadata()?.len();
    let mut stored = Stored { file: Mutex::new(file), rows: 0, columns: Vec::new(), digest: 0 };
    let prefix: Vec<u64> = stored.read(0, 0..3)?;
    let (version, header_bytes) = (prefix[1], prefix[2]);
    if prefix[0].to_le_bytes() != MAGIC || header_bytes > file_bytes {
        return Err(damaged());
    }
    if !(1..=VERSION).contains(&version) {
        let detail =
            format!("the stored table has version {version}; this build reads up to {VERSION}");
        return Err(io::Error::new(io::ErrorKind::Unsupported, detail).into());
    }
    let header = stored.read(PREFIX_BYTES, 0..header_bytes as usize)?;
    let Header { rows, profiles, readings, layouts } =
        serde_json::from_slice(&header).map_err(|_| damaged())?;
    let mut offset = u128::from(PREFIX_BYTES + header_bytes);
    for &layout in &layouts {
        stored.columns.push((offset as u64, layout));
        offset += layout.bytes(rows);
    }
    if offset + size_of::<u128>() as u128 != file_bytes.into()
        || [profiles.len(), readings.len()] != [layouts.len(); 2]
    {
        return Err(damaged());
    }
    (stored.rows, stored.digest) = (rows, stored.read(offset as u64, 0..1)?[0]);
    Ok(Table { rows, profiles, readings, body: Body::Stored(stored) })
}

fn damaged() -> Error {
    io::Error::new(io::ErrorKind::InvalidData, "the stored table is damaged").into()
}

#[derive(Debug)]
pub struct Stored {
    file: Mutex<File>,
    rows: usize,
    /// Where each column starts in the file.
    columns: Vec<(u64, Layout)>,
    pub digest: u128,
}

impl Stored {
    pub fn column(&self, column: usize) -> Result<Cells, Error> {
        self.slice(column, 0..self.rows)
    }

    /// Some rows of a column. Of a long list of levels, only those that the rows use are read.
    pub fn slice(&self, column: usize, rows: Range<usize>) -> Result<Cells, Error> {
        let (offset, layout) = self.columns[column];
        let (n_levels, text_bytes) = match layout {
            Layout::Numbers => return self.read(offset, rows).map(Cells::Numbers),
            Layout::Scaled { decimals } => {
                let values = scaled::unpack(&self.read(offset, rows)?, decimals);
                return values.map(Cells::Numbers).ok_or_else(damaged);
            }
            Layout::Pixels { bytes_each } => {
                let bytes = rows.start * bytes_each..rows.end * bytes_each;
                return self.read(offset, bytes).map(Cells::Pixels);
            }
            Layout::Empty => return Ok(Cells::Empty),
            Layout::Coded { levels, text_bytes } => (levels, text_bytes),
        };
        let is_whole_column = rows.len() == self.rows;
        let mut codes: Vec<u32> = self.read(offset, rows)?;
        if codes.iter().any(|&code| code != MISSING && code as usize >= n_levels) {
            return Err(damaged());
        }
        let read_levels =
            |levels| self.levels(offset + 4 * self.rows as u64, n_levels, text_bytes, levels);
        if is_whole_column || n_levels <= codes.len() {
            return Ok(Cells::Coded { levels: read_levels(0..n_levels)?, codes });
        }
        let mut levels = Strings::default();
        for code in codes.iter_mut().filter(|code| **code != MISSING) {
            *code = levels.push(read_levels(*code as usize..*code as usize + 1)?.get(0));
        }
        Ok(Cells::Coded { levels, codes })
    }

    fn levels(
        &self,
        offset: u64,
        n_levels: usize,
        text_bytes: usize,
        wanted: Range<usize>,
    ) -> Result<Strings, Error> {
        let mut ends: Vec<u64> = self.read(offset, wanted.start.saturating_sub(1)..wanted.end)?;
        let end = ends.last().copied().unwrap_or(0);
        if !ends.is_sorted() || end > text_bytes as u64 {
            return Err(damaged());
        }
        let start = if wanted.start > 0 { ends.remove(0) } else { 0 };
        let text = self.read(offset + 8 * n_levels as u64, start as usize..end as usize)?;
        let text = String::from_utf8(text).map_err(|_| damaged())?;
        ends.iter_mut().for_each(|end| *end -= start);
        let is_intact = ends.iter().all(|&end| text.is_char_boundary(end as usize));
        if is_intact { Ok(Strings { text, ends }) } else { Err(damaged()) }
    }

    /// Some items of the array that starts at `offset`.
    fn read<T: Pod>(&self, offset: u64, items: Range<usize>) -> Result<Vec<T>, Error> {
        let mut values = vec![T::zeroed(); items.len()];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset + (items.start * size_of::<T>()) as u64))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}
