/// A day of the proleptic Gregorian calendar, in the years 1 to 9999.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub year: u16,
    pub month: u8,
    pub day: u8,
}

impl Date {
    /// Days since 1970-01-01.
    #[inline]
    pub fn epoch_days(self) -> i32 {
        // Years start in March here, so that the leap day is the last of its year.
        let year = i32::from(self.year) - i32::from(self.month <= 2);
        let month = (i32::from(self.month) + 9) % 12;
        let day_of_year = (153 * month + 2) / 5 + i32::from(self.day) - 1;
        year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - 719_468
    }

    /// As Db2 reads it in any locale.
    pub fn sql_text(self) -> String {
        format!("{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }

    /// The timestamp of a time on this day, as Db2 reads it.
    pub fn sql_text_at(self, time: Time) -> String {
        let (day, fraction) = (self.sql_text(), time.picosecond);
        format!("{day}-{}.{fraction:012}", time.sql_text())
    }
}

/// A time of day. Db2 allows 24:00:00, and up to twelve fractional digits in a timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub picosecond: u64,
}

impl Time {
    /// Whole seconds since midnight: 86,400 for hour 24.
    #[inline]
    pub fn seconds(self) -> i64 {
        i64::from(self.hour) * 3600 + i64::from(self.minute) * 60 + i64::from(self.second)
    }

    /// As Db2 reads it in any locale, without the fraction.
    pub fn sql_text(self) -> String {
        format!("{:02}.{:02}.{:02}", self.hour, self.minute, self.second)
    }
}

/// One cell of a row, as Db2 holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    /// The value is unknown: the column is excluded, or a CD table or a select override lacks it.
    Absent,
    /// A large object that changed, or may hold a value, but whose content can no longer be read.
    Unavailable,
    Boolean(bool),
    /// SMALLINT, INTEGER or BIGINT.
    Integer(i64),
    Real(f32),
    Double(f64),
    Decimal {
        unscaled: i128,
        scale: u8,
    },
    /// ASCII text with every digit: `1.50E+6000`, `-0.05`, `NaN`, `-sNaN`, `-Infinity`.
    DecFloat(&'a [u8]),
    /// Any character type, with its padding. Db2 does not guarantee that the UTF-8 is valid.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Date(Date),
    Time(Time),
    Timestamp(Date, Time),
}

/// A decimal number as SQL spells it.
pub fn decimal_text(unscaled: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    let point = if scale == 0 { "" } else { "." };
    format!("{sign}{whole}{point}{fraction}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_their_sign_and_scale() {
        assert_eq!(decimal_text(-5, 2), "-0.05");
        assert_eq!(decimal_text(12_345, 2), "123.45");
        assert_eq!(decimal_text(0, 0), "0");
    }

    #[test]
    fn epoch_days_span_db2s_range() {
        let days = |year, month, day| Date { year, month, day }.epoch_days();
        assert_eq!(days(1970, 1, 1), 0);
        assert_eq!(days(2000, 2, 29), 11_016);
        assert_eq!(days(1900, 3, 1) - days(1900, 2, 28), 1);
        assert_eq!(days(1, 1, 1), -719_162);
        assert_eq!(days(9999, 12, 31), 2_932_896);
    }
}
