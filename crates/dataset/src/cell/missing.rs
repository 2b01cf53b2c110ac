//! The spellings of a missing value.

/// Missing in any column. These are exact, because `Na` is sodium and `Nan` is a name.
pub const ALWAYS_MISSING: [&str; 14] = [
    "", "?", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N",
];

pub fn is_always_missing(text: &str) -> bool {
    ALWAYS_MISSING.contains(&text)
}

/// Missing among numbers or dates. Among labels most of these are labels too, as `None` is.
pub fn is_missing_value(text: &str) -> bool {
    const WORDS: &[&str] = &[
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "nan",
        "-nan",
        "null",
        "(null)",
        "none",
        "nil",
        "missing",
        "unknown",
        "undefined",
        "not available",
        "not applicable",
        "no data",
        "nd",
        "n/d",
        "n.d.",
        "k.a.",
        "(blank)",
        "0000-00-00",
        "0000-00-00 00:00:00",
    ];
    let is_filler =
        |character| matches!(character, '-' | '–' | '—' | '.' | '…' | '?' | '*' | '_' | ':');
    is_always_missing(text)
        || text.chars().all(is_filler)
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// What a calculation leaves when it fails. It is reported, but says nothing against the column
/// being one of numbers.
pub fn is_failed_calculation(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['-', '+']);
    is_spreadsheet_error(text)
        || ["inf", "infinity", "∞"].iter().any(|word| word.eq_ignore_ascii_case(unsigned))
}

/// `#REF!`, `#DIV/0!` and `#NAME?`, in any language of Excel, or LibreOffice's `Err:502`.
pub fn is_spreadsheet_error(text: &str) -> bool {
    let name = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    let is_name =
        |name: &str| name.len() >= 3 && !name.contains(|c: char| c.is_lowercase() || c == ' ');
    name.is_some_and(is_name)
        || text == "#NV"
        || text.strip_prefix("Err:").is_some_and(|code| code.parse::<u16>().is_ok())
}
