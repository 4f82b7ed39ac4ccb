//! The reading half of `SimpleDateFormat`: lenient, and content with a prefix of the text.

use db2stream_config::transforms::{DatePattern, DatePiece};
use db2stream_model::now_ns;

use super::calendar::{MONTHS, WEEKDAYS, date_of, days_of};
use crate::value::MILLIS_PER_DAY;

/// Whether the pattern has none of the fields that count weeks, which are only written.
pub(crate) fn can_parse(pattern: &DatePattern) -> bool {
    let counts_weeks = |piece: &_| matches!(piece, DatePiece::Field(b'Y' | b'w' | b'W' | b'F', _));
    !pattern.0.iter().any(counts_weeks)
}

#[derive(Default)]
struct Parts {
    before_christ: bool,
    year: Option<i64>,
    two_digit_year: bool,
    months: i64,
    days: i64,
    hour_of_day: Option<i64>,
    half_day_hours: i64,
    millis: i64,
}

/// Milliseconds since 1970.
pub(crate) fn parse_date(pattern: &DatePattern, mut text: &str) -> Option<i64> {
    let mut parts = Parts::default();
    for (index, piece) in pattern.0.iter().enumerate() {
        let (letter, count) = match *piece {
            DatePiece::Literal(c) => {
                text = text.strip_prefix(c)?;
                continue;
            }
            DatePiece::Field(letter, count) => (letter, count),
        };
        text = text.trim_start_matches([' ', '\t']);
        if is_numeric(piece) {
            let abuts = pattern.0.get(index + 1).is_some_and(is_numeric);
            let before = text.len();
            let number = take_number(&mut text, if abuts { count } else { usize::MAX })?;
            if letter == b'y' {
                parts.two_digit_year = count <= 2 && before - text.len() == 2 && number >= 0;
            }
            parts.set(letter, number);
        } else {
            match letter {
                b'G' => parts.before_christ = take_name(&mut text, &["AD", "BC"])? == 1,
                b'a' => parts.half_day_hours += 12 * take_name(&mut text, &["AM", "PM"])?,
                b'M' | b'L' => parts.months = take_name(&mut text, &MONTHS)?,
                b'E' => drop(take_name(&mut text, &WEEKDAYS)?),
                _ => parts.millis -= 60_000 * take_offset_minutes(&mut text, letter, count)?,
            }
        }
    }
    parts.instant()
}

fn is_numeric(piece: &DatePiece) -> bool {
    match *piece {
        DatePiece::Field(b'M' | b'L', count) => count < 3,
        DatePiece::Field(letter, _) => !b"GEazZX".contains(&letter),
        DatePiece::Literal(_) => false,
    }
}

impl Parts {
    fn set(&mut self, letter: u8, number: i64) {
        match letter {
            b'y' => self.year = Some(number),
            b'M' | b'L' => self.months = number - 1,
            b'd' => self.days = number - 1,
            b'D' => (self.months, self.days) = (0, number - 1),
            b'k' if number == 24 => self.hour_of_day = Some(0),
            b'H' | b'k' => self.hour_of_day = Some(number),
            b'h' if number == 12 => {}
            b'h' | b'K' => self.half_day_hours += number,
            b'm' => self.millis += number * 60_000,
            b's' => self.millis += number * 1_000,
            b'S' => self.millis += number,
            _ => {}
        }
    }

    fn instant(&self) -> Option<i64> {
        let year = self.year.unwrap_or(1970);
        if !self.two_digit_year {
            return self.in_year(if self.before_christ { 1 - year } else { year });
        }
        // Two digits mean a day within the century that began 80 years ago.
        let (this_year, month, day) = date_of(now_ns() / 1_000_000 / MILLIS_PER_DAY);
        let start = days_of(this_year - 80, month, day) * MILLIS_PER_DAY;
        let year = (this_year - 80) / 100 * 100 + year;
        let early = self.in_year(year).filter(|instant| *instant >= start);
        early.or_else(|| self.in_year(year + 100))
    }

    fn in_year(&self, year: i64) -> Option<i64> {
        let hours = self.hour_of_day.unwrap_or(self.half_day_hours);
        days_of(year, self.months + 1, self.days + 1)
            .checked_mul(MILLIS_PER_DAY)?
            .checked_add(hours * 3_600_000 + self.millis)
    }
}

fn take_number(text: &mut &str, most: usize) -> Option<i64> {
    let sign = usize::from(text.starts_with('-'));
    let digits = text.bytes().skip(sign).take_while(u8::is_ascii_digit);
    let (number, rest) = text.split_at((sign + digits.count()).min(most));
    *text = rest;
    number.parse::<i32>().ok().map(i64::from)
}

/// The index of the name that the text starts with, whole or as its first three letters.
fn take_name(text: &mut &str, names: &[&str]) -> Option<i64> {
    names.iter().zip(0..).find_map(|(name, index)| {
        let spellings = [*name, name.get(..3).unwrap_or(name)];
        *text = spellings.iter().find_map(|spelling| {
            let (start, rest) = text.split_at_checked(spelling.len())?;
            start.eq_ignore_ascii_case(spelling).then_some(rest)
        })?;
        Some(index)
    })
}

fn take_offset_minutes(text: &mut &str, letter: u8, count: usize) -> Option<i64> {
    let names: &[&str] = if letter == b'X' {
        &["Z"]
    } else {
        &["GMT", "UTC"]
    };
    let named = take_name(text, names).is_some();
    let Some(negative) = take_name(text, &["+", "-"]) else {
        return named.then_some(0);
    };
    let mut minutes = 60 * take_number(text, 2)?;
    if letter != b'X' || count > 1 {
        *text = text.strip_prefix(':').unwrap_or(text);
        minutes += take_number(text, 2)?;
    }
    Some(if negative == 1 { -minutes } else { minutes })
}
