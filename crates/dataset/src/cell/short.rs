//! The usual number, quickly: a minus at most, then up to 15 digits with the mark at most once.
//!
//! The digits are an exact integer and so is the power of ten, so one division gives the correctly
//! rounded value.

pub const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// A word with this in each of its bytes.
const fn each_byte(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

#[inline(always)]
pub fn parse(text: &str, mark: u8) -> Option<f64> {
    let is_negative = *text.as_bytes().first()? == b'-';
    let bytes = &text.as_bytes()[usize::from(is_negative)..];
    let (digits, decimals) = match bytes.len() {
        4..=8 => digits_in_word(bytes, mark)?,
        1..=15 => digits_one_by_one(bytes, mark)?,
        _ => return None,
    };
    let magnitude = digits as f64 / POWERS_OF_TEN[decimals];
    // Signs come at random, so a branch here would be mispredicted half the time.
    Some(f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63))
}

/// The digits as one integer, and how many of them follow the mark.
#[inline]
fn digits_one_by_one(bytes: &[u8], mark: u8) -> Option<(i64, usize)> {
    let (mut digits, mut decimals) = (0, None);
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            _ if byte == mark && decimals.is_none() && bytes.len() > 1 => {
                decimals = Some(bytes.len() - at - 1)
            }
            _ => return None,
        }
    }
    Some((digits, decimals.unwrap_or(0)))
}

/// The same for four to eight bytes at once, with no branch that depends on their number.
#[inline]
fn digits_in_word(bytes: &[u8], mark: u8) -> Option<(i64, usize)> {
    let values = |four: &[u8; 4]| u64::from(u32::from_le_bytes(*four) ^ each_byte(b'0') as u32);
    // The two halves overlap. The last digit lands in the top byte, and zeros pad the bottom.
    let mut word =
        values(bytes.last_chunk()?) << 32 | values(bytes.first_chunk()?) << (64 - 8 * bytes.len());
    let others = (((word & each_byte(0x7f)) + each_byte(0x80 - 10)) | word) & each_byte(0x80);
    let mut decimals = 0;
    if others != 0 {
        let shift = others.trailing_zeros() - 7;
        if others & (others - 1) != 0 || (word >> shift) as u8 != mark ^ b'0' {
            return None;
        }
        let before_mark = (1 << shift) - 1;
        word = (word & before_mark) << 8 | (word & (!before_mark << 8));
        decimals = 7 - shift as usize / 8;
    }
    // Neighbours join into pairs, fours, and all eight.
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((i64::from((fours * 10_000 + (fours >> 32)) as u32), decimals))
}

#[cfg(test)]
mod tests {
    /// Every text of up to eight characters from a small alphabet, against the standard library.
    #[test]
    fn agrees_with_the_standard_library() {
        let alphabet = ["", "0", "9", ".", "-", ":"];
        for mut choice in 0..alphabet.len().pow(8) {
            let mut text = String::new();
            while choice > 0 {
                text += alphabet[choice % alphabet.len()];
                choice /= alphabet.len();
            }
            let expected = text.parse::<f64>().ok();
            assert_eq!(
                super::parse(&text, b'.').map(f64::to_bits),
                expected.map(f64::to_bits),
                "{text}"
            );
        }
    }
}
