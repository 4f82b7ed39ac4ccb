//! Java's `GregorianCalendar`, which is Julian before 15 October 1582. Days count from 1970.

use crate::value::civil_date;

const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1 March of the year 0 in the Julian calendar.
const JULIAN_ORIGIN: i64 = -719_470;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

/// Year, month and day. The year before 1 is 0.
pub(super) fn date_of(days: i64) -> (i64, i64, i64) {
    if days >= FIRST_GREGORIAN_DAY {
        return civil_date(days);
    }
    let since_origin = days - JULIAN_ORIGIN;
    let year = (4 * since_origin + 3).div_euclid(1461);
    let day_of_year = since_origin - (1461 * year).div_euclid(4);
    let month = (5 * day_of_year + 2) / 153;
    (
        year + i64::from(month >= 10),
        (month + 2) % 12 + 1,
        day_of_year - (153 * month + 2) / 5 + 1,
    )
}

/// Lenient: a month or day beyond its range carries over.
pub(super) fn days_of(year: i64, month: i64, day: i64) -> i64 {
    let year = year + (month - 3).div_euclid(12);
    let day_of_year = (153 * (month - 3).rem_euclid(12) + 2) / 5 + day - 1;
    let julian = JULIAN_ORIGIN + (1461 * year).div_euclid(4) + day_of_year;
    let gregorian = julian + 2 - year.div_euclid(100) + year.div_euclid(400);
    if gregorian >= FIRST_GREGORIAN_DAY {
        gregorian
    } else {
        julian
    }
}

/// Sunday is 0.
pub(super) fn weekday_of(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}
