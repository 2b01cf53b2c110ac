//! What stands between two cells.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delimiter {
    /// An ASCII character.
    Byte(u8),
    /// Runs of spaces and tabs.
    Spaces,
    /// The file has one column.
    None,
}

impl Delimiter {
    pub fn named(name: &str) -> Option<Self> {
        match name.as_bytes() {
            b"comma" => Some(Self::Byte(b',')),
            b"semicolon" => Some(Self::Byte(b';')),
            b"tab" | b"\\t" => Some(Self::Byte(b'\t')),
            b"pipe" => Some(Self::Byte(b'|')),
            b"space" | b"spaces" | b"whitespace" | b" " => Some(Self::Spaces),
            b"none" => Some(Self::None),
            &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Some(Self::Byte(byte)),
            _ => None,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Byte(byte) => char::from(byte).to_string(),
            Self::Spaces => "space".to_owned(),
            Self::None => "none".to_owned(),
        }
    }
}
