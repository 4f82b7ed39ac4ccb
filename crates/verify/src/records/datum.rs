//! What a key or a value says, apart from its schema and its converter.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// It borrows from the record where it can.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Datum<'a> {
    Null,
    /// Also bytes, in Base64.
    Text(Cow<'a, str>),
    /// A number, a boolean or an array, as it was written: a float would lose a decimal's digits.
    Literal(Cow<'a, str>),
    /// In the order of the names.
    Struct(Vec<(Cow<'a, str>, Datum<'a>)>),
}

/// The names that lead from a value to one of its parts.
pub(crate) type Path = Vec<String>;

impl<'a> Datum<'a> {
    pub(crate) fn from_members(mut members: Vec<(Cow<'a, str>, Self)>) -> Self {
        members.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Self::Struct(members)
    }

    pub(crate) fn into_owned(self) -> Datum<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => Datum::Null,
            Self::Text(text) => Datum::Text(own(text)),
            Self::Literal(text) => Datum::Literal(own(text)),
            Self::Struct(members) => {
                let members = members.into_iter();
                Datum::Struct(Vec::from_iter(
                    members.map(|(name, it)| (own(name), it.into_owned())),
                ))
            }
        }
    }

    /// `None` if there is no such part. All parts of a null are null.
    pub(crate) fn at(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |datum, name| match datum {
            Self::Null => Some(datum),
            _ => datum.member(name),
        })
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Self> {
        let Self::Struct(members) = self else {
            return None;
        };
        let index = members.binary_search_by(|(own, _)| own.as_ref().cmp(name));
        Some(&members[index.ok()?].1)
    }

    /// The parts that have no parts.
    pub(crate) fn leaves(&self) -> Vec<(Path, &Self)> {
        let Self::Struct(members) = self else {
            return vec![(Path::new(), self)];
        };
        let mut leaves = Vec::new();
        for (name, member) in members {
            for (mut path, leaf) in member.leaves() {
                path.insert(0, name.to_string());
                leaves.push((path, leaf));
            }
        }
        leaves
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// Appends bytes that no other datum gives, also when several follow each other.
    pub(crate) fn write_for_digest(&self, out: &mut Vec<u8>) {
        let (tag, text) = match self {
            Self::Null => return out.push(0),
            Self::Text(text) => (1, Cow::Borrowed(text.as_ref())),
            Self::Literal(text) => (2, Cow::Borrowed(text.as_ref())),
            Self::Struct(_) => (3, self.to_string().into()),
        };
        out.push(tag);
        out.extend((text.len() as u32).to_le_bytes());
        out.extend(text.as_bytes());
    }
}

/// JSON, with the members in the order of their names.
impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) => f.write_str(&quoted(text)?),
            Self::Literal(text) => f.write_str(text),
            Self::Struct(members) => {
                f.write_char('{')?;
                for (index, (name, member)) in members.iter().enumerate() {
                    let comma = if index > 0 { "," } else { "" };
                    write!(f, "{comma}{}:{member}", quoted(name)?)?;
                }
                f.write_char('}')
            }
        }
    }
}
