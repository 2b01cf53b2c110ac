//! Text without the differences that nobody can see.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Stands for a line break in text that must stay on one line.
pub const LINE_SEPARATOR: char = '\u{2028}';

/// Trims, drops invisible characters, composes accents, and makes spaces and line breaks plain.
pub fn tidy(text: &str) -> Cow<'_, str> {
    let text = text.trim_ascii();
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Cow::Borrowed(text);
    }
    let plain = |character: char| match character {
        '\n' | '\r' | LINE_SEPARATOR => Some('\n'),
        '\t' => Some('\t'),
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => None,
        _ if character.is_whitespace() => Some(' '),
        _ => (!character.is_control()).then_some(character),
    };
    let text: String = text.replace("\r\n", "\n").nfc().filter_map(plain).collect();
    Cow::Owned(text.trim().to_owned())
}

/// The words of a text with `gap` between them, and full-width letters made ordinary.
pub fn respace(text: &str, gap: &str) -> String {
    text.nfkc().collect::<String>().split_whitespace().collect::<Vec<_>>().join(gap)
}

/// What is left of a label without its case, its width, its spaces and a closing full stop.
pub fn fold(label: &str) -> String {
    let letters = label.trim_end_matches('.').nfkc().filter(|character| !character.is_whitespace());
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

/// What a label says, if it is one of the ways that programs and databases write a boolean.
pub fn truth(label: &str) -> Option<bool> {
    match label.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" | "1.0" | "wahr" | "vrai" | "verdadero" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "0.0" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}

/// The side of a split that a word stands for: `train`, `validation` or `test`.
pub fn side_named(word: &str) -> Option<&'static str> {
    match word.to_ascii_lowercase().trim_end_matches("set").trim_end_matches([' ', '_', '-']) {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validate" | "validation" | "dev" => Some("validation"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// Whether a cell holds nothing but spaces and the delimiters that saving a file again leaves.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|character| {
        character.is_whitespace() || matches!(character, ',' | ';' | '\0' | '\u{1a}')
    })
}

/// The name of a column that has none, by its position from 1.
pub fn positional(position: usize) -> String {
    format!("column_{position}")
}

/// The position that such a name stands for.
pub fn position_in(name: &str) -> Option<usize> {
    name.strip_prefix("column_")?.parse().ok()
}

/// What a row of totals is called.
pub const TOTALS: &[&str] = &[
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "zwischensumme",
    "ergebnis",
    "gesamt",
    "insgesamt",
    "totale",
    "totaal",
    "average",
    "合计",
    "合計",
    "小计",
    "小計",
];

/// Whether a label starts or ends with such a word: `Subtotal`, `North Total`, `Total for May`.
pub fn names_a_total(label: &str) -> bool {
    let mut words =
        label.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_total = |word: &str| TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word));
    words.next().is_some_and(is_total) || words.next_back().is_some_and(is_total)
}
