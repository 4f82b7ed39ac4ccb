//! Column types, and random constants of each, with a liking for the edges.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With its bits.
    Integer(u32),
    Decimal(usize, usize),
    Real,
    Double,
    DecFloat(usize),
    Boolean,
    Date,
    Time,
    Timestamp(usize),
    /// The type's name and its length.
    Text(&'static str, usize),
    BitData(&'static str, usize),
    Binary(&'static str, usize),
    LongText,
    LongBitData,
}

/// Keeps values away from the documented differences that a seed's settings would meet.
/// No seed has TIME 24:00:00, the days from 5 to 14 October 1582, or a DECFLOAT that is no number.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Truncation could cut a surrogate pair.
    pub basic_plane_only: bool,
    /// Every timestamp is written in nanoseconds.
    pub nanoseconds: bool,
    /// The column is NOT NULL, so a timestamp outside the range of nanoseconds cannot become null.
    pub required: bool,
}

const LETTERS: &str = "aZ7 _'\"\\/<&%\t\n\r\u{1}\u{1f}\u{7f}\u{85}éßΩЖ中\u{2028}\u{fffd}😀𝄞";

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn digits(random: &mut Rng, most: usize) -> String {
    match random.u8(..6) {
        0 => "9".repeat(most),
        1 => "0".repeat(most),
        _ => (0..random.usize(..=most))
            .map(|_| random.digit(10))
            .collect(),
    }
}

fn date(random: &mut Rng, fits_nanoseconds: bool) -> String {
    let edges = [
        "1969-12-31",
        "1970-01-01",
        "2024-02-29",
        "1900-01-01",
        "0001-01-01",
        "1500-03-01",
        "1582-10-04",
        "1582-10-15",
        "9999-12-31",
    ];
    if random.u8(..3) == 0 {
        return pick(random, &edges[..if fits_nanoseconds { 4 } else { 9 }]).into();
    }
    format!(
        "{}-{:02}-{:02}",
        random.u32(1700..2200),
        random.u8(1..13),
        random.u8(1..29)
    )
}

fn time(random: &mut Rng) -> String {
    match random.u8(..6) {
        0 => "00.00.00".into(),
        1 => "23.59.59".into(),
        _ => format!(
            "{:02}.{:02}.{:02}",
            random.u8(..24),
            random.u8(..60),
            random.u8(..60)
        ),
    }
}

fn float(random: &mut Rng, most_digits: usize, most_exponent: i32) -> String {
    let exponent = match random.bool() {
        true => random.i32(-5..9),
        false => random.i32(-most_exponent..most_exponent),
    };
    let sign = pick(random, &["", "-"]);
    match random.u8(..10) {
        0 => "0E0".into(),
        _ => format!(
            "{sign}{}.{}E{exponent}",
            random.u8(1..10),
            digits(random, most_digits - 1)
        ),
    }
}

impl Kind {
    pub fn random(random: &mut Rng) -> Self {
        let length = random.usize(1..40);
        match random.u8(..17) {
            0 | 1 => Self::Integer(pick(random, &[16, 32, 64])),
            2 | 3 => {
                let precision = random.usize(1..32);
                Self::Decimal(precision, random.usize(..=precision))
            }
            4 => Self::Real,
            5 => Self::Double,
            6 => Self::DecFloat(pick(random, &[16, 34])),
            7 => Self::Date,
            8 => pick(random, &[Self::Time, Self::Time, Self::Boolean]),
            9 | 10 => Self::Timestamp(pick(random, &[0, 1, 3, 4, 6, 6, 7, 9, 12])),
            11..=13 => Self::Text(
                pick(
                    random,
                    &["CHAR", "VARCHAR", "VARCHAR", "GRAPHIC", "VARGRAPHIC"],
                ),
                length,
            ),
            14 => Self::BitData(pick(random, &["CHAR", "VARCHAR"]), length),
            15 => pick(random, &[Self::LongText, Self::LongBitData]),
            _ => Self::Binary(pick(random, &["BINARY", "VARBINARY"]), length),
        }
    }

    /// As text, Debezium writes a Java object's name for bytes.
    pub fn suits_a_key(self, as_text: bool) -> bool {
        match self {
            Self::LongText | Self::LongBitData => false,
            Self::BitData(..) | Self::Binary(..) | Self::DecFloat(_) => !as_text,
            _ => true,
        }
    }

    pub fn sql(self) -> String {
        match self {
            Self::Integer(16) => "SMALLINT".into(),
            Self::Integer(32) => "INTEGER".into(),
            Self::Integer(_) => "BIGINT".into(),
            Self::Decimal(precision, scale) => format!("DECIMAL({precision},{scale})"),
            Self::Real => "REAL".into(),
            Self::Double => "DOUBLE".into(),
            Self::DecFloat(digits) => format!("DECFLOAT({digits})"),
            Self::Boolean => "BOOLEAN".into(),
            Self::Date => "DATE".into(),
            Self::Time => "TIME".into(),
            Self::Timestamp(digits) => format!("TIMESTAMP({digits})"),
            Self::Text(name, length) | Self::Binary(name, length) => format!("{name}({length})"),
            Self::BitData(name, length) => format!("{name}({length}) FOR BIT DATA"),
            Self::LongText => "LONG VARCHAR".into(),
            Self::LongBitData => "LONG VARCHAR FOR BIT DATA".into(),
        }
    }

    pub fn constant(self, random: &mut Rng, limits: Limits) -> String {
        match self {
            Self::Integer(bits) => {
                let any = random.i64(..);
                let small = (any % 100) << (64 - bits);
                (pick(random, &[i64::MIN + 1, i64::MAX, 0, small, any, any]) >> (64 - bits))
                    .to_string()
            }
            Self::Decimal(precision, scale) => {
                let (whole, fraction) = (digits(random, precision - scale), digits(random, scale));
                match (whole.as_str(), fraction.as_str()) {
                    ("", "") => "0".into(),
                    _ => format!("{}{whole}.{fraction}", pick(random, &["", "-"])),
                }
            }
            Self::Real => float(random, 8, 37),
            Self::Double => float(random, 17, 300),
            // Short enough for a default, which has at most 254 bytes.
            Self::LongText => text(random, "VARCHAR", 100, limits),
            Self::LongBitData => Self::BitData("VARCHAR", 100).constant(random, limits),
            Self::DecFloat(digits) => format!("DECFLOAT('{}')", float(random, digits, 40)),
            Self::Boolean => pick(random, &["TRUE", "FALSE"]).into(),
            Self::Timestamp(_) if random.u8(..30) == 0 => "'2024-02-29-24.00.00'".into(),
            Self::Date => format!("'{}'", date(random, false)),
            Self::Time => format!("'{}'", time(random)),
            Self::Timestamp(precision) => {
                let fraction = digits(random, precision);
                let point = if fraction.is_empty() { "" } else { "." };
                let in_nanoseconds = limits.nanoseconds || precision > 6;
                let date = date(random, in_nanoseconds && limits.required);
                format!("'{date}-{}{point}{fraction}'", time(random))
            }
            Self::Text(name, length) => text(random, name, length, limits),
            Self::BitData(_, length) | Self::Binary(_, length) => {
                let bytes: Vec<_> = (0..random.usize(..=length))
                    .map(|_| random.u8(..))
                    .collect();
                let prefix = if matches!(self, Self::Binary(..)) {
                    "BX"
                } else {
                    "X"
                };
                format!("{prefix}'{}'", hex::encode_upper(bytes))
            }
        }
    }

    /// What may follow DEFAULT.
    pub fn default(self, random: &mut Rng, limits: Limits) -> String {
        match (self, random.bool()) {
            (Self::Date, true) => "CURRENT DATE".into(),
            (Self::Time, true) => "CURRENT TIME".into(),
            (Self::Timestamp(_), true) => "CURRENT TIMESTAMP".into(),
            (Self::DecFloat(_), _) => format!("{}.50", random.u8(..)),
            _ => self.constant(random, limits),
        }
    }
}

fn text(random: &mut Rng, type_name: &str, length: usize, limits: Limits) -> String {
    let letters: Vec<_> = LETTERS
        .chars()
        .filter(|letter| !limits.basic_plane_only || letter.len_utf16() == 1)
        .collect();
    let (mut text, mut room) = (String::new(), random.usize(..=length));
    loop {
        let letter = if random.bool() {
            random.alphanumeric()
        } else {
            pick(random, &letters)
        };
        let units = if type_name.contains("GRAPHIC") {
            letter.len_utf16()
        } else {
            letter.len_utf8()
        };
        let Some(left) = room.checked_sub(units) else {
            return format!("'{}'", text.replace('\'', "''"));
        };
        text.push(letter);
        room = left;
    }
}
