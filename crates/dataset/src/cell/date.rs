//! Dates and times as people write them, to Unix seconds and back.

use jiff::Timestamp;

/// ISO 8601 in UTC; a midnight is written as its date alone.
pub fn render(seconds: f64) -> String {
    match Timestamp::from_microsecond((seconds * 1e6).round() as i64) {
        Ok(moment) => moment.to_string().trim_end_matches("T00:00:00Z").to_owned(),
        Err(_) => seconds.to_string(),
    }
}
