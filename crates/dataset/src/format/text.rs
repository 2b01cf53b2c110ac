//! Bytes to UTF-8: chardetng guesses the encoding, and encoding_rs decodes.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Input;

const BLOCK_BYTES: usize = 1 << 16;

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
