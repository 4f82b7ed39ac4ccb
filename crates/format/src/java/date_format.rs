//! The writing half of `SimpleDateFormat`. Weeks are those of the United States.

use db2stream_config::transforms::DatePiece::{self, Field, Literal};

use super::calendar::{MONTHS, WEEKDAYS, date_of, days_of, weekday_of};
use super::write_padded;
use crate::value::{MILLIS_PER_DAY, civil_date};

#[rustfmt::skip]
const TIME: [DatePiece; 8] = [
    Field(b'H', 2), Literal(':'), Field(b'm', 2), Literal(':'), Field(b's', 2), Literal('.'),
    Field(b'S', 3), Literal('Z'),
];
#[rustfmt::skip]
const UTIL_DATE: [DatePiece; 15] = [
    Field(b'E', 3), Literal(' '), Field(b'M', 3), Literal(' '), Field(b'd', 2), Literal(' '),
    Field(b'H', 2), Literal(':'), Field(b'm', 2), Literal(':'), Field(b's', 2), Literal(' '),
    Field(b'z', 3), Literal(' '), Field(b'y', 1),
];

/// Connect's text for a date, a time or a timestamp. It guesses from the value which one it has.
/// Unlike Connect's, what is before 1970 keeps its date, in the Gregorian calendar as Db2 has it.
pub(crate) fn write_connect_date(millis: i64, out: &mut Vec<u8>) {
    if (0..MILLIS_PER_DAY).contains(&millis) {
        return write_date(&TIME, millis, out);
    }
    let (year, month, day) = civil_date(millis.div_euclid(MILLIS_PER_DAY));
    write_padded(year, 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part, 2, out);
    }
    if millis % MILLIS_PER_DAY != 0 {
        out.push(b'T');
        write_date(&TIME, millis, out);
    }
}

/// `java.util.Date.toString`.
pub(crate) fn write_util_date(millis: i64, out: &mut Vec<u8>) {
    write_date(&UTIL_DATE, millis, out);
}

pub(crate) fn write_date(pattern: &[DatePiece], millis: i64, out: &mut Vec<u8>) {
    let days = millis.div_euclid(MILLIS_PER_DAY);
    let of_day = millis.rem_euclid(MILLIS_PER_DAY);
    let (year, month, day) = date_of(days);
    let (hour, weekday) = (of_day / 3_600_000, weekday_of(days));
    // A week belongs to the year of its Saturday.
    let saturday = days + 6 - weekday;
    let week_year = || date_of(saturday).0;
    let of_era = |year: i64| if year > 0 { year } else { 1 - year };
    for piece in pattern {
        let (letter, count) = match *piece {
            Field(letter, count) => (letter, count),
            Literal(c) => {
                out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                continue;
            }
        };
        let name = |full: &'static str| if count >= 4 { full } else { &full[..3] };
        let word = match letter {
            b'G' if year > 0 => "AD",
            b'G' => "BC",
            b'M' | b'L' if count >= 3 => name(MONTHS[month as usize - 1]),
            b'E' => name(WEEKDAYS[weekday as usize]),
            b'a' if hour < 12 => "AM",
            b'a' => "PM",
            b'z' if count >= 4 => "Coordinated Universal Time",
            b'z' => "UTC",
            b'Z' => "+0000",
            b'X' => "Z",
            _ => "",
        };
        if !word.is_empty() {
            out.extend_from_slice(word.as_bytes());
            continue;
        }
        let number = match letter {
            b'y' => of_era(year),
            b'Y' => of_era(week_year()),
            b'M' | b'L' => month,
            b'w' => (saturday - days_of(week_year(), 1, 1)) / 7 + 1,
            b'W' => (saturday - days_of(year, month, 1)) / 7 + 1,
            b'D' => days - days_of(year, 1, 1) + 1,
            b'd' => day,
            b'F' => (day - 1) / 7 + 1,
            b'u' => (weekday + 6) % 7 + 1,
            b'H' => hour,
            b'k' => (hour + 23) % 24 + 1,
            b'K' => hour % 12,
            b'h' => (hour + 11) % 12 + 1,
            b'm' => of_day / 60_000 % 60,
            b's' => of_day / 1_000 % 60,
            _ => of_day % 1_000,
        };
        let short_year = matches!(letter, b'y' | b'Y') && count == 2;
        write_padded(if short_year { number % 100 } else { number }, count, out);
    }
}
