//! Holds back a sink's refusals of records that are too large, if the user lets those be skipped.

use db2stream_model::{Code, Error, Record, RecordSink, Result};

pub(super) struct SizeGuard<'s, S> {
    sink: &'s mut S,
    may_leave_out: bool,
    pub refusals: Vec<Error>,
}

impl<'s, S> SizeGuard<'s, S> {
    pub fn new(sink: &'s mut S, may_leave_out: bool) -> Self {
        let refusals = Vec::new();
        Self {
            sink,
            may_leave_out,
            refusals,
        }
    }
}

impl<S: RecordSink> RecordSink for SizeGuard<'_, S> {
    #[inline]
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        match self.sink.send(record) {
            Err(error) if error.code() == Code::RecordTooLarge && self.may_leave_out => {
                self.refusals.push(error);
                Ok(())
            }
            result => result,
        }
    }
}
