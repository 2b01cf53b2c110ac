//! Excel's old `.xls`: a stream of BIFF records in a compound file.

use std::io::{BufReader, Read};

use calamine::{Reader, Xls, XlsError};

use super::book::{BYTES_PER_PLACE, WholeBook};
use crate::format::Input;
use crate::{Error, Limits};

pub fn open(input: &Input, limits: &Limits) -> Result<WholeBook<Xls<BufReader<Input>>>, Error> {
    limits.check_table(input.len())?;
    limits.check_table(count_places(&records(input)?).saturating_mul(BYTES_PER_PLACE))?;
    let reader = Xls::new(BufReader::new(input.at(0))).map_err(|cause| match cause {
        XlsError::Password => has_password(),
        _ => Error::corrupt("xls"),
    })?;
    let merged_in =
        |name: String| Some((name.clone(), reader.merge_cells_by_sheet_name(&name).ok()?));
    let merged = reader.sheet_names().into_iter().filter_map(merged_in).collect();
    Ok(WholeBook { reader, kind: "xls", merged })
}

fn has_password() -> Error {
    Error::unsupported("a workbook with a password; save it without one")
}

fn records(input: &Input) -> Result<Vec<u8>, Error> {
    let unreadable =
        |_| Error::damaged("xls", "it is cut short or corrupt; save or download it again");
    let mut file = cfb::CompoundFile::open(BufReader::new(input.at(0))).map_err(unreadable)?;
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name)) else {
        return Err(match file.is_stream("EncryptedPackage") {
            true => has_password(),
            false => Error::unsupported(
                "an old office document, but no workbook; save the table as .xlsx or CSV",
            ),
        });
    };
    let mut records = Vec::new();
    file.open_stream(name)
        .and_then(|stream| stream.take(input.len()).read_to_end(&mut records))
        .map_err(unreadable)?;
    Ok(records)
}

/// The area of the sheets up to their last cells, which a few bytes can make huge.
fn count_places(mut records: &[u8]) -> u64 {
    const START_OF_SHEET: u16 = 0x809;
    const PASSWORD: u16 = 0x2f;
    const RUN_OF_NUMBERS: u16 = 0xbd;
    /// Each begins with its row and its column.
    const CELLS: [u16; 8] = [0x06, RUN_OF_NUMBERS, 0xd6, 0xfd, 0x203, 0x204, 0x205, 0x27e];
    let word = |bytes: &[u8], at: usize| {
        bytes.get(at..at + 2).map_or(0, |two| u16::from_le_bytes([two[0], two[1]]))
    };
    let (mut places, mut rows, mut columns) = (0, 0, 0);
    while let Some((body, rest)) =
        records.get(4..).and_then(|rest| rest.split_at_checked(word(records, 2).into()))
    {
        match word(records, 0) {
            PASSWORD => return 0,
            START_OF_SHEET => (places, rows, columns) = (places + rows * columns, 0, 0),
            kind if CELLS.contains(&kind) => {
                let run = if kind == RUN_OF_NUMBERS { body.len() as u64 / 6 } else { 0 };
                rows = u64::max(rows, u64::from(word(body, 0)) + 1);
                columns = u64::max(columns, u64::from(word(body, 2)) + 1 + run);
            }
            _ => {}
        }
        records = rest;
    }
    places + rows * columns
}
