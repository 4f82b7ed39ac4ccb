//! Takes the fields whose values are unknown out of a record. One that stays is an error to write.

use super::{Node, Unknown};

impl Node {
    /// Without its fields of this kind, at any depth.
    pub fn without(self, kind: Unknown) -> Self {
        let Some(mut fields) = self.fields() else {
            return self;
        };
        fields.retain(|(_, field)| field.schema.unknown != Some(kind));
        let fields = fields
            .into_iter()
            .map(|(name, it)| (name, it.without(kind)));
        self.with_fields(fields.collect())
    }

    /// For Avro, where `before` and `after` are one type: a row that lacks an old value is null as a
    /// whole. `None` if this is that row.
    pub fn without_incomplete_rows(self) -> Option<Self> {
        let Some(fields) = self.fields() else {
            return Some(self);
        };
        if fields.iter().any(|(_, field)| field.is_unknown_old_value()) {
            return None;
        }
        let fields = fields.into_iter().map(|(name, field)| {
            let complete = field.clone().without_incomplete_rows();
            (name, complete.unwrap_or_else(|| field.only_if(false)))
        });
        Some(self.with_fields(fields.collect()))
    }

    pub fn is_unknown_old_value(&self) -> bool {
        self.schema.unknown == Some(Unknown::OldValue)
    }
}
