//! A file whose every block is checked against a hash when it is read. Integers are little-endian.
//!
//! ```text
//! the content   the XXH3 of each 4 KiB of it: u64   the XXH3 of those hashes: u128
//! ```

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_128};

const BLOCK_BYTES: usize = 4096;
/// So much is checked at a time, while it is in the cache.
const PIECE_BYTES: usize = 32 * BLOCK_BYTES;
const DIGEST_BYTES: u64 = size_of::<u128>() as u64;

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a stored table is damaged")
}

pub struct Writer<'a> {
    to: &'a mut dyn Write,
    /// The start of the block that is being written.
    partial: Vec<u8>,
    hashes: Vec<u64>,
}

impl<'a> Writer<'a> {
    pub fn new(to: &'a mut dyn Write) -> Self {
        Self { to, partial: Vec::new(), hashes: Vec::new() }
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(4 * PIECE_BYTES) {
            let (head, rest) = piece.split_at(piece.len().min(BLOCK_BYTES - self.partial.len()));
            self.partial.extend_from_slice(head);
            if self.partial.len() == BLOCK_BYTES {
                let (blocks, tail) = rest.as_chunks::<BLOCK_BYTES>();
                self.hashes.push(xxh3_64(&self.partial));
                self.hashes.extend(blocks.iter().map(|block| xxh3_64(block)));
                tail.clone_into(&mut self.partial);
            }
            self.to.write_all(piece)?;
        }
        Ok(())
    }

    /// Returns the digest.
    pub fn finish(mut self) -> io::Result<u128> {
        self.hashes.extend(self.partial.chunks(BLOCK_BYTES).map(xxh3_64));
        let hashes = bytemuck::cast_slice(&self.hashes);
        let digest = xxh3_128(hashes);
        self.to.write_all(hashes)?;
        self.to.write_all(&digest.to_le_bytes())?;
        self.to.flush().map(|()| digest)
    }
}

#[derive(Debug)]
pub struct Reader {
    file: File,
    hashes: Vec<u64>,
    /// Of the content.
    pub len: u64,
    pub digest: u128,
}

impl Reader {
    pub fn open(file: File) -> io::Result<Self> {
        let (end, digest) = ending(&file)?;
        let mut hashes = vec![0; end.div_ceil((BLOCK_BYTES + size_of::<u64>()) as u64) as usize];
        let bytes = bytemuck::cast_slice_mut(&mut hashes);
        let len = end.checked_sub(bytes.len() as u64).ok_or_else(damaged)?;
        file.read_exact_at(bytes, len)?;
        (xxh3_128(bytes) == digest)
            .then_some(Self { file, hashes, len, digest })
            .ok_or_else(damaged)
    }

    /// For a file that has only the XXH3 of its content after that, and so must be read whole.
    pub fn open_unhashed(file: File) -> io::Result<Self> {
        let (len, digest) = ending(&file)?;
        let (mut whole, mut hashes) = (Xxh3Default::new(), Vec::new());
        let mut buffer = vec![0; PIECE_BYTES];
        for start in (0..len).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min((len - start) as usize)];
            file.read_exact_at(piece, start)?;
            whole.update(piece);
            hashes.extend(piece.chunks(BLOCK_BYTES).map(xxh3_64));
        }
        let is_intact = whole.digest128() == digest;
        is_intact.then_some(Self { file, hashes, len, digest }).ok_or_else(damaged)
    }

    /// Gives `take` the `count` bytes from `offset` on, piece by piece.
    pub fn read(&self, offset: u64, count: u64, mut take: impl FnMut(&[u8])) -> io::Result<()> {
        let end = offset.checked_add(count).filter(|&end| end <= self.len).ok_or_else(damaged)?;
        let block = BLOCK_BYTES as u64;
        let span = offset / block * block..end.next_multiple_of(block).min(self.len);
        let mut buffer = vec![0; PIECE_BYTES.min((span.end - span.start) as usize)];
        for start in span.clone().step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min((span.end - start) as usize)];
            self.file.read_exact_at(piece, start)?;
            let mut blocks =
                piece.chunks(BLOCK_BYTES).zip(&self.hashes[(start / block) as usize..]);
            if !blocks.all(|(bytes, &hash)| xxh3_64(bytes) == hash) {
                return Err(damaged());
            }
            take(
                &piece[offset.saturating_sub(start) as usize
                    ..piece.len().min((end - start) as usize)],
            );
        }
        Ok(())
    }
}

/// Where the digest starts, and its value.
fn ending(file: &File) -> io::Result<(u64, u128)> {
    let end = file.metadata()?.len().checked_sub(DIGEST_BYTES).ok_or_else(damaged)?;
    let mut digest = [0; DIGEST_BYTES as usize];
    file.read_exact_at(&mut digest, end)?;
    Ok((end, u128::from_le_bytes(digest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_reads_back_and_any_flipped_byte_is_found() {
        for len in [1, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, 5 * PIECE_BYTES + 77] {
            let content: Vec<u8> = (0..len).map(|at| (at * at % 251) as u8).collect();
            let mut file = tempfile::tempfile().unwrap();
            let mut writer = Writer::new(&mut file);
            let (first, second) = content.split_at(len / 7);
            [first, second].iter().for_each(|part| writer.write_all(part).unwrap());
            writer.finish().unwrap();
            let read = |from: usize, to: usize| {
                let mut bytes = Vec::<u8>::new();
                let reader = Reader::open(file.try_clone()?)?;
                reader
                    .read(from as u64, (to - from) as u64, |piece| bytes.extend(piece))
                    .map(|()| bytes)
            };
            for (from, to) in [(0, len), (len / 3, len / 2), (len - 1, len), (len, len)] {
                assert_eq!(read(from, to).unwrap(), content[from..to]);
            }
            let file_len = file.metadata().unwrap().len();
            for at in [0, len as u64 / 2, len as u64 - 1, len as u64, file_len - 1] {
                let mut byte = [0];
                file.read_exact_at(&mut byte, at).unwrap();
                file.write_all_at(&[byte[0] ^ 1], at).unwrap();
                assert!(read(0, len).is_err(), "{at} of {len}");
                file.write_all_at(&byte, at).unwrap();
            }
        }
    }
}
