//! The stored form of a table, which is the content of a [`checked`] file. All integers and floats are
//! little-endian.
//!
//! ```text
//! "fitwellT"  version: u64  header length: u64  header: JSON  the columns, back to back
//! a column of numbers:  f64 per row
//! a scaled column:      i32 per row, to be divided by a power of ten
//! a coded column:       u32 per row   u64 per level (where it ends)   the levels in UTF-8
//! a column of images:   the bytes of each
//! ```

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::{Cells, ColumnProfile, MISSING, Reading, Strings, checked, scaled};
use crate::Error;

const MAGIC: [u8; 8] = *b"fitwellT";
/// 2 added the blocks' hashes, and zones, durations and codes for missing values to the readings.
const VERSION: u64 = 2;
const PREFIX_BYTES: u64 = 24;
const BLOCK_ROWS: usize = 1 << 16;

#[cfg(target_endian = "big")]
compile_error!("stored tables are written straight from memory, which must be little-endian");

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub rows: usize,
    pub profiles: Vec<ColumnProfile>,
    pub readings: Vec<Reading>,
    pub layouts: Vec<Layout>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Numbers,
    Scaled { decimals: u8 },
    Coded { levels: usize, text_bytes: usize },
    Pixels { bytes_each: usize },
    Empty,
}

impl Layout {
    pub fn of(cells: &Cells, rows: usize) -> Self {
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

/// Returns the digest.
pub fn save<'a>(
    header: Header,
    cells: impl Fn(usize) -> Result<Cow<'a, Cells>, Error>,
    to: &mut dyn Write,
) -> Result<u128, Error> {
    let mut to = checked::Writer::new(to);
    let json = serde_json::to_vec(&header).map_err(io::Error::from)?;
    to.write_all([MAGIC, VERSION.to_le_bytes(), (json.len() as u64).to_le_bytes()].as_flattened())?;
    to.write_all(&json)?;
    for (column, layout) in header.layouts.into_iter().enumerate() {
        match cells(column)?.as_ref() {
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
    Ok(to.finish()?)
}

pub fn open(path: &Path) -> Result<(Header, Stored), Error> {
    let (file, mut prefix) = (File::open(path)?, [0u64; 3]);
    file.read_exact_at(bytemuck::cast_slice_mut(&mut prefix), 0)?;
    let (version, header_bytes) = (prefix[1], prefix[2]);
    let file = match version {
        _ if prefix[0].to_le_bytes() != MAGIC => return Err(damaged()),
        1 => checked::Reader::open_unhashed(file)?,
        VERSION => checked::Reader::open(file)?,
        _ => {
            let detail = format!("a stored table is damaged, or has the newer version {version}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, detail).into());
        }
    };
    let mut header = Vec::new();
    file.read(PREFIX_BYTES, header_bytes, |piece| header.extend_from_slice(piece))?;
    let Header { rows, profiles, readings, layouts } =
        serde_json::from_slice(&header).map_err(|_| damaged())?;
    let (mut offset, mut columns) = (u128::from(PREFIX_BYTES + header_bytes), Vec::new());
    for &layout in &layouts {
        columns.push((offset as u64, layout));
        offset += layout.bytes(rows);
    }
    if offset != file.len.into() || [profiles.len(), readings.len()] != [layouts.len(); 2] {
        return Err(damaged());
    }
    Ok((Header { rows, profiles, readings, layouts }, Stored { file, rows, columns }))
}

fn damaged() -> Error {
    checked::damaged().into()
}

#[derive(Debug)]
pub struct Stored {
    file: checked::Reader,
    rows: usize,
    /// Where each column starts in the file.
    columns: Vec<(u64, Layout)>,
}

impl Stored {
    pub fn layouts(&self) -> Vec<Layout> {
        self.columns.iter().map(|&(_, layout)| layout).collect()
    }

    pub fn digest(&self) -> u128 {
        self.file.digest
    }

    pub fn check(&self) -> Result<(), Error> {
        Ok(self.file.read(0, self.file.len, |_| ())?)
    }

    pub fn bytes(&self) -> u64 {
        self.file.len
    }

    /// The most memory that one column takes to read, as numbers or as labels.
    pub fn column_bytes(&self) -> usize {
        const BYTES_PER_LEVEL: usize = 56;
        let of = |&(_, layout): &(u64, Layout)| match layout {
            Layout::Coded { levels, text_bytes } => BYTES_PER_LEVEL * levels + 2 * text_bytes,
            _ => 0,
        };
        12 * self.rows + self.columns.iter().map(of).max().unwrap_or(0)
    }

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
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        let start = offset + (items.start * size_of::<T>()) as u64;
        self.file.read(start, rest.len() as u64, |piece| {
            rest.split_off_mut(..piece.len()).expect("it was asked for").copy_from_slice(piece);
        })?;
        Ok(values)
    }
}
