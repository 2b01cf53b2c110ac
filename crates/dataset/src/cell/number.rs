//! Numbers as people write them: either decimal mark, thousands marks, currency and percent signs.

use serde::{Deserialize, Serialize};

use super::{duration, label, short};

/// The decimal mark. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "." | "point" | "dot" => Some(Self::Point),
            "," | "comma" => Some(Self::Comma),
            _ => None,
        }
    }

    pub fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// How the numbers of one column are written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberFormat {
    /// `None` while the file has shown only whole numbers.
    pub decimal: Option<Decimal>,
    /// The currency, percent sign or unit beside the numbers, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// No cell proved `decimal`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_assumed: bool,
    /// No value is beyond ±1, as when percentages are written as fractions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_within_one: bool,
    /// The cells are durations, such as `1 day 02:00:00`, and `unit` is the second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_duration: bool,
}

impl NumberFormat {
    pub fn of_durations() -> Self {
        Self { unit: "s".to_owned(), is_duration: true, ..Self::default() }
    }

    /// A cell of such a column. `90 min` among hours is 1.5, but `500 g` among kilograms is no value,
    /// nor `¥500` among dollars.
    pub fn read<'a>(&'a self, text: &'a str) -> Option<Number<'a>> {
        let number = parse_either(text, self.decimal.unwrap_or(Decimal::Point));
        let seconds = match number {
            Some(Number { value, unit: "%" }) if self.has_fractions() => {
                return Some(Number { value: value / 100.0, unit: "" });
            }
            Some(Number { unit, .. }) if unit.is_empty() || is_same_unit(unit, &self.unit) => {
                return number;
            }
            None if self.has_fractions() => {
                return label::truth(text).map(|truth| Number { value: truth.into(), unit: "" });
            }
            _ => number.and_then(|one| Some(one.value * duration::seconds_in(one.unit)?)),
        };
        let unit_s = duration::seconds_in(&self.unit)?;
        Some(Number {
            value: seconds.or_else(|| duration::parse(text))? / unit_s,
            unit: &self.unit,
        })
    }

    pub fn has_fractions(&self) -> bool {
        self.unit.is_empty() && self.is_within_one
    }

    pub fn has_percentages(&self) -> bool {
        self.unit == "%" && !self.is_within_one
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number<'a> {
    /// Finite. A unit does not scale it: 63% is 63.
    pub value: f64,
    pub unit: &'a str,
}

/// A file whose only special character is `£` passes for Central European, where that byte is `Ł`.
const CURRENCIES: &[&str] = &[
    "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "₪", "₫", "₱", "₦", "₴", "฿", "¢", "US$", "R$",
    "A$", "C$", "AU$", "CA$", "NZ$", "HK$", "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD",
    "AUD", "SEK", "NOK", "DKK", "PLN", "BRL", "Rs", "Rs.", "kr", "kr.", "zł", "Kč", "元", "円",
    "Ł",
];

/// Spellings that may stand for one another.
const SAME_UNITS: &[&[&str]] = &[
    &["£", "GBP", "Ł"],
    &["$", "US$", "USD"],
    &["$", "A$", "AU$", "AUD"],
    &["$", "C$", "CA$", "CAD"],
    &["$", "NZ$"],
    &["$", "HK$"],
    &["R$", "BRL"],
    &["kr", "kr.", "SEK"],
    &["kr", "kr.", "NOK"],
    &["kr", "kr.", "DKK"],
    &["zł", "PLN"],
    &["€", "EUR"],
    &["¥", "￥", "JPY", "円"],
    &["¥", "￥", "CNY", "元"],
    &["₹", "INR", "Rs", "Rs."],
    &["lb", "lbs"],
    &["years", "yrs"],
];

/// A list, because any letters at all would make numbers of `4G`, `2A` and `10th`.
const UNITS: &[&str] = &[
    "%", "％", "‰", "°", "°C", "°F", "℃", "mg", "g", "kg", "lb", "lbs", "oz", "µm", "mm", "cm",
    "m", "km", "in", "ft", "mi", "miles", "m²", "m2", "sqft", "ml", "mL", "l", "cc", "months",
    "years", "yrs", "km/h", "m/s", "mph", "mpg", "rpm", "hp", "bhp", "kW", "kWh", "Hz", "kHz",
    "MHz", "GHz", "kB", "KB", "MB", "GB", "TB", "kcal", "hPa", "kPa", "mmHg", "ppm", "dB",
];

pub fn is_same_unit(one: &str, other: &str) -> bool {
    one == other || SAME_UNITS.iter().any(|units| units.contains(&one) && units.contains(&other))
}

fn is_currency(text: &str) -> bool {
    CURRENCIES.contains(&text)
}

pub fn is_unit(text: &str) -> bool {
    is_currency(text) || UNITS.contains(&text) || duration::seconds_in(text).is_some()
}

/// The number that tidy `text` spells with this decimal mark.
pub fn parse(text: &str, decimal: Decimal) -> Option<Number<'_>> {
    if let Some(value) = short::parse(text, decimal.mark() as u8) {
        return Some(Number { value, unit: "" });
    }
    if decimal == Decimal::Point
        && let Ok(value) = fast_float2::parse::<f64, _>(text)
    {
        return value.is_finite().then_some(Number { value, unit: "" });
    }
    // `="007"` and `'007` are how spreadsheets are told to leave digits alone.
    let text = enclosed(text, "=\"", "\"").or(text.strip_prefix('\'')).unwrap_or(text);
    let is_numeral = |character: char| narrow(character).is_ascii_digit();
    let mut start = text.find(is_numeral)?;
    let (last, numeral) = text.char_indices().rfind(|&(_, character)| is_numeral(character))?;
    let end = last + numeral.len_utf8();
    if text[..start].ends_with(decimal.mark()) && !is_currency(&text[..start]) {
        start -= 1;
    }
    let (sign, unit) = surroundings(&text[..start], &text[end..])?;
    Some(Number { value: sign * magnitude(&text[start..end], decimal)?, unit })
}

/// With the preferred mark, or else with the other: `12,5` can only mean one thing.
pub fn parse_either(text: &str, preferred: Decimal) -> Option<Number<'_>> {
    parse(text, preferred).or_else(|| parse(text, preferred.other()))
}

/// Without the sign of `<0.5` or `≥ 100`: an instrument's limit is the nearest known value.
pub fn unbounded(text: &str) -> &str {
    text.strip_prefix(['<', '>', '≤', '≥']).map_or(text, |rest| rest.trim_start_matches(['=', ' ']))
}

/// Whether an `f64` would lose something of these digits: leading zeros, or the last of many.
pub fn is_code(text: &str) -> bool {
    let is_padded = text.len() > 1 && text.starts_with('0');
    (is_padded || text.len() > 15)
        && text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
}

/// Appends a value that a typed format held as a number, so that it can be read in one way only.
pub fn write_unambiguously(text: &mut String, value: impl std::fmt::Display) {
    use std::fmt::Write;
    let start = text.len();
    write!(text, "{value}").expect("writing to a string cannot fail");
    let written = &text[start..];
    if written.contains('.') && parse(written, Decimal::Comma).is_some() {
        text.push('0');
    }
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// The ASCII twin of a full-width character.
fn narrow(character: char) -> char {
    match character {
        '！'..='～' => char::from((character as u32 - 0xfee0) as u8),
        _ => character,
    }
}

/// The sign and the unit that stand around the digits, as in `-$5`, `$(5)`, `5 €` or `5-`.
fn surroundings<'a>(before: &'a str, after: &'a str) -> Option<(f64, &'a str)> {
    let is_minus = |character| matches!(character, '-' | '−' | '–' | '－');
    let is_sign = |character| is_minus(character) || matches!(character, '+' | '(' | ')' | ' ');
    let unit = match (before.trim_matches(is_sign), after.trim_matches(is_sign)) {
        ("", "") => "",
        (currency, "") if is_currency(currency) => currency,
        ("", unit) if is_unit(unit) => unit,
        _ => return None,
    };
    let minuses = before.matches(is_minus).count() + after.matches(is_minus).count();
    let brackets = [before.contains('('), after.contains(')')];
    // `3+` means "three or more", which is a category.
    let is_malformed = after.contains(['+', '(']) || before.contains(')');
    // With a dash after it, a currency's name begins a code: `CAD-1042`.
    let is_code = before.strip_suffix('-').is_some_and(|name| name.ends_with(char::is_alphabetic));
    match (minuses, brackets) {
        _ if is_malformed || is_code => None,
        (0, [false, false]) => Some((1.0, unit)),
        (1, [false, false]) | (0, [true, true]) => Some((-1.0, unit)),
        _ => None,
    }
}

/// Digits with their marks. Thousands come in threes, or in twos before the last three (India).
fn magnitude(text: &str, decimal: Decimal) -> Option<f64> {
    let mut plain = [0u8; 64];
    let mut length = 0;
    let (mut group_mark, mut group_digits, mut in_whole_part) = (None, 0, true);
    for character in text.chars().map(narrow) {
        let is_group_mark =
            matches!(character, ' ' | '\'' | '’') || character == decimal.other().mark();
        if in_whole_part && is_group_mark {
            let fits = match group_mark {
                None => (1..=3).contains(&group_digits) && plain[0] != b'0',
                Some(mark) => {
                    mark == character && (group_digits == 3 || (group_digits, mark) == (2, ','))
                }
            };
            fits.then_some(())?;
            (group_mark, group_digits) = (Some(character), 0);
            continue;
        }
        *plain.get_mut(length)? = match character {
            '0'..='9' | 'e' | 'E' | '+' | '-' => character as u8,
            _ if character == decimal.mark() => b'.',
            _ => return None,
        };
        length += 1;
        in_whole_part &= character.is_ascii_digit();
        group_digits += usize::from(in_whole_part);
    }
    (group_mark.is_none() || group_digits == 3).then_some(())?;
    fast_float2::parse(&plain[..length]).ok().filter(|value: &f64| value.is_finite())
}
