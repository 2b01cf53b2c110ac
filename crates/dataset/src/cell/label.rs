//! Text without the differences that nobody can see.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Trims, makes each run of spaces of any kind one space, drops invisible characters, and composes
/// accents.
pub fn tidy(text: &str) -> Cow<'_, str> {
    let text = text.trim_ascii();
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !text.contains("  ") {
        return Cow::Borrowed(text);
    }
    let is_invisible = |character: char| {
        (character.is_control() && !character.is_whitespace())
            || matches!(character, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
    };
    let visible: String = text.nfc().filter(|&character| !is_invisible(character)).collect();
    Cow::Owned(visible.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// What is left of a label without its case, its width, its spaces and a closing full stop.
pub fn fold(label: &str) -> String {
    let letters = label.trim_end_matches('.').nfkc().filter(|&character| character != ' ');
    letters.flat_map(char::to_lowercase).collect()
}

/// The lower-case words of a column's name, whether in `snake_case`, `camelCase` or spaced.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphanumeric() { character } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Whether a cell holds nothing but spaces and the delimiters that saving a file again leaves.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|character| {
        character.is_whitespace() || matches!(character, ',' | ';' | '\0' | '\u{1a}')
    })
}
