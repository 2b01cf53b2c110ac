//! Bytes to UTF-8: chardetng guesses the encoding, and encoding_rs decodes.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Input;
use crate::Error;

const BLOCK_BYTES: usize = 1 << 16;
/// The longest line.
pub const LINE_BYTES: usize = 16 << 20;

pub struct TextInput {
    pub input: Input,
    pub encoding: &'static Encoding,
}

impl TextInput {
    pub fn new(input: &Input, given: Option<&'static Encoding>) -> io::Result<Self> {
        let marked = Encoding::for_bom(&input.bytes(0, 3)?).map(|(encoding, _)| encoding);
        Ok(Self {
            input: input.at(0),
            encoding: marked.or(given).map_or_else(|| guess(input), Ok)?,
        })
    }

    /// The whole text, from its start.
    pub fn reader(&self) -> io::Result<impl Read + Send + use<>> {
        let buffer = vec![0; self.input.len().clamp(16, BLOCK_BYTES as u64) as usize];
        let mut builder = DecodeReaderBytesBuilder::new();
        builder
            .encoding(Some(self.encoding))
            .bom_override(true)
            .build_with_buffer(self.input.clone(), buffer)
    }

    /// Gives `take` each line that is not empty, trimmed, with its number.
    pub fn each_line(
        &self,
        mut take: impl FnMut(&str, u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut reader, mut line) = (BufReader::new(self.reader()?), Vec::new());
        for number in 1.. {
            line.clear();
            match reader.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line)? {
                0 => break,
                LINE_BYTES => return Err(Error::line_too_long(number, LINE_BYTES)),
                _ if line.trim_ascii().is_empty() => {}
                _ => take(String::from_utf8_lossy(&line).trim(), number)?,
            }
        }
        Ok(())
    }
}

/// The detector skips ASCII quickly and is slow after it, so it sees two blocks from there on.
fn guess(input: &Input) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut position, mut telling_blocks) = (0, 0);
    while position < input.len() && telling_blocks < 2 {
        let block = input.bytes(position, BLOCK_BYTES)?;
        position += block.len() as u64;
        telling_blocks += usize::from(detector.feed(&block, position == input.len()));
    }
    Ok(detector.guess(None, Utf8Detection::Allow))
}
