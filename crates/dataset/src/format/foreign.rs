//! Files that hold no table we can read, so that each is refused by name.

use crate::Error;

/// The bytes that a kind of file has at an offset.
const SIGNATURES: &[(usize, &[&[u8]], &str)] = &[
    (0, &[b"GIF87a", b"GIF89a"], "a GIF; save it as PNG or JPEG"),
    (0, &[b"II*\0", b"MM\0*"], "a TIFF image; save it as PNG or JPEG"),
    (8, &[b"WEBPVP8"], "a WebP image; save it as PNG or JPEG"),
    (128, &[b"DICM\x02\0"], "a DICOM image; save it as PNG"),
    (8, &[b"WAVEfmt "], "a sound recording"),
    (3, &[b"\x14ftyp", b"\x18ftyp", b"\x1cftyp", b"\x20ftyp"], "a video, or a HEIC or AVIF image"),
    (0, &[b"%PDF-"], "a PDF; export the table as CSV"),
    (0, &[b"{\\rtf"], "a text document in RTF; export the table as CSV"),
    (0, &[b"<stata_dta>"], STATA),
    (1, &[b"\x01\x01\0", b"\x02\x01\0"], STATA),
    (12, &[b"\xc2\xea\x81\x60"], "a SAS data set; export it as CSV"),
    (0, &[b"HEADER RECORD*******"], "a SAS transport file; export it as CSV"),
    (0, &[b"$FL2@", b"$FL3@"], "an SPSS file; export it as CSV"),
    (
        0,
        &[b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n", b"X\n\0\0\0"],
        "R's own data; save the table with write.csv",
    ),
    (0, &[b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"], "a MATLAB file; save the table as CSV"),
    (0, &[b"\x93NUMPY"], "a single .npy array; save `x` and `y` with numpy.savez"),
    (
        0,
        &[b"ARROW1", b"FEA1\0", b"\xff\xff\xff\xff"],
        "an Arrow or Feather file; save it as Parquet",
    ),
    (0, &[b"PARE\x15"], "an encrypted Parquet file; save it without encryption"),
    (0, &[b"Obj\x01"], "an Avro file; save it as Parquet"),
    (0, &[b"\x89HDF"], "an HDF5 file; save the table as Parquet or CSV"),
    (0, &[b"CDF\x01", b"CDF\x02", b"CDF\x05"], "a NetCDF file; save the table as Parquet or CSV"),
    (0, &[b"SQLite format 3"], "a SQLite database; export the table as CSV"),
    (8, &[b"DUCK@\0"], "a DuckDB database; export the table as Parquet"),
    (4, &[b"Standard Jet DB", b"Standard ACE DB"], "an Access database; export the table as CSV"),
    (
        0,
        &[b"PGDMP", b"-- MySQL dump", b"--\n-- PostgreSQL database dump"],
        "a database's dump; export the table as CSV",
    ),
    (
        0,
        &[b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"],
        "a Python pickle; save the table as Parquet or CSV",
    ),
    (0, &[b"\xfd7zXZ"], "compressed with xz; use gzip, zstd or zip"),
    (0, &[b"\x04\x22\x4d\x18"], "compressed with LZ4; use gzip, zstd or zip"),
    (0, &[b"7z\xbc\xaf"], "a 7z archive; use gzip, zstd or zip"),
    (0, &[b"Rar!\x1a"], "a RAR archive; use gzip, zstd or zip"),
    (257, &[b"ustar\0", b"ustar  \0"], "a tar archive; send the table itself, or in a zip"),
    (0, &[b"version https://git-lfs"], "a Git LFS pointer, not the data that it points to"),
];
const STATA: &str = "a Stata file; export it as CSV";

/// `start` is the first bytes of a file, and `end` its last.
pub fn check_signature(start: &[u8], end: &[u8]) -> Result<(), Error> {
    let has = |offset: usize, magic: &&[u8]| {
        start.get(offset..).is_some_and(|rest| rest.starts_with(magic))
    };
    let known = SIGNATURES
        .iter()
        .find(|(offset, magics, _)| magics.iter().any(|magic| has(*offset, magic)));
    // A header may begin with these letters too.
    let is_orc = start.starts_with(b"ORC") && matches!(end, [.., b'O', b'R', b'C', _]);
    let what =
        known.map(|&(.., what)| what).or(is_orc.then_some("an ORC file; save it as Parquet"));
    what.map_or(Ok(()), |what| Err(Error::unsupported(what)))
}

/// `start` is decoded, and `delimiter` is a byte that the user named.
pub fn check_text(start: &[u8], delimiter: Option<u8>) -> Result<(), Error> {
    let is_control = |byte: &&u8| matches!(byte, 1..=8 | 14..=25) && delimiter != Some(**byte);
    // Text has the odd control character too: fixed-width exports pad their cells with NULs.
    let lone_nuls = start.windows(3).filter(|bytes| matches!(bytes, [1..=255, 0, 1..=255]));
    if lone_nuls.count() * 4 > start.len()
        || start.iter().filter(is_control).count() * 32 > start.len()
        || (start.len() > 8 && start.iter().all(|&byte| byte == 0))
    {
        let what = "not text, nor any format that can be read; if it is UTF-16 without a byte order mark, set `encoding=utf-16le` or `encoding=utf-16be`";
        return Err(Error::unsupported(what).on("encoding"));
    }
    let start = start.trim_ascii_start().to_ascii_lowercase();
    if ["<!doctype", "<html", "<?xml", "<table"].iter().any(|tag| start.starts_with(tag.as_bytes()))
    {
        return Err(Error::unsupported(
            "a web page or XML, not a table; if it was downloaded, fetch the raw file",
        ));
    }
    Ok(())
}

/// Refuses a letter or a read-me: mostly sentences, and hardly a line that is divided as rows are.
pub fn check_not_prose(start: &str) -> Result<(), Error> {
    let lines: Vec<&str> = start.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let n_words =
        |line: &str| line.split(' ').filter(|word| word.starts_with(char::is_alphabetic)).count();
    let is_row = |line: &&&str| {
        let n_parts = line.split_whitespace().count();
        let has_bare = |mark: char| {
            line.trim_end_matches(mark).split(mark).skip(1).any(|after| !after.starts_with(' '))
        };
        line.contains(['\t', '|'])
            || has_bare(',')
            || has_bare(';')
            || n_parts >= 2 * n_words(line) + 2
    };
    let is_sentence = |line: &&&str| n_words(line) >= 6 && !line.starts_with('"') && !is_row(line);
    // `a, b, c` is a table if the commas, or semicolons, line up.
    let lines_up = |mark: char| {
        let count = |line: &str| line.matches(mark).count();
        let usual = lines.get(lines.len() / 2).map_or(0, |line| count(line));
        usual > 0
            && lines.len() > 2
            && 10 * lines.iter().filter(|line| count(line) == usual).count() >= 8 * lines.len()
    };
    let sentence_bytes: usize = lines.iter().filter(is_sentence).map(|line| line.len()).sum();
    if 2 * sentence_bytes <= start.len()
        || lines.iter().filter(is_row).count() > (lines.len() / 20).max(1)
        || lines_up(',')
        || lines_up(';')
    {
        return Ok(());
    }
    let what = "running text, not a table; if it is one, set `delimiter`, which is `none` for a single column";
    Err(Error::unsupported(what).on("delimiter"))
}
