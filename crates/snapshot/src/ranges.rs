//! What is left of one table, as key ranges in order, and what is to be done with each. No I/O here.

use db2stream_model::{Key, KeyRange};

/// What a range needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Read the whole table as one chunk, since it had few rows a while ago.
    ReadSmall,
    /// Find the table's key and size.
    Prepare,
    /// Find boundaries, this many rows apart at most.
    Cut { spacing: usize },
    /// Read it whole or not at all. It was cut to about this many rows.
    Read { spacing: usize },
    /// Read it through one cursor and send it in parts, since it cannot be cut.
    Scan,
    /// It is read, and waits to be sent.
    Deliver,
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub id: u64,
    pub range: KeyRange,
    pub step: Step,
    is_taken: bool,
}

/// A range leaves when its rows are sent, and ranges are cut only a little ahead of the
/// readers. So their number follows that of the threads, and not the table's size.
pub(crate) struct PendingRanges {
    segments: Vec<Segment>,
    last_id: u64,
}

impl PendingRanges {
    pub(crate) fn new(ranges: Vec<KeyRange>, step: Step) -> Self {
        let mut pending = Self {
            segments: Vec::new(),
            last_id: 0,
        };
        for range in ranges {
            let segment = pending.segment(range, step);
            pending.segments.push(segment);
        }
        pending
    }

    /// The first range that nobody works on. Cutting goes before it when fewer than `reserve` are
    /// ready to be read, so that no reader waits for a boundary.
    pub(crate) fn take(&mut self, reserve: usize) -> Option<Segment> {
        let free = || {
            let segments = self.segments.iter().enumerate();
            segments.filter(|(_, segment)| !segment.is_taken && segment.step != Step::Deliver)
        };
        let is_uncut = |(_, segment): &(_, &Segment)| matches!(segment.step, Step::Cut { .. });
        let runs_low = free().filter(|entry| !is_uncut(entry)).count() < reserve;
        let urgent = free().find(is_uncut).filter(|_| runs_low);
        let (index, _) = urgent.or_else(|| free().next())?;
        self.segments[index].is_taken = true;
        Some(self.segments[index].clone())
    }

    /// Frees a range that was taken, for this step.
    pub(crate) fn set(&mut self, id: u64, step: Step) {
        if let Some(segment) = self.segments.iter_mut().find(|segment| segment.id == id) {
            (segment.step, segment.is_taken) = (step, false);
        }
    }

    /// Splits a range into chunks that end at the keys, and a tail that ends at `end`, if given.
    pub(crate) fn cut(
        &mut self,
        id: u64,
        keys: Vec<Key>,
        chunks: Step,
        tail: Step,
        end: Option<Key>,
    ) {
        let Some(index) = self.segments.iter().position(|segment| segment.id == id) else {
            return;
        };
        let KeyRange { mut after, up_to } = self.segments[index].range.clone();
        let mut parts = Vec::new();
        for key in keys {
            let range = KeyRange {
                after: after.replace(key.clone()),
                up_to: Some(key),
            };
            parts.push(self.segment(range, chunks));
        }
        let up_to = up_to.or(end);
        parts.push(self.segment(KeyRange { after, up_to }, tail));
        self.segments.splice(index..=index, parts);
    }

    /// A chunk did not fit into memory. It is cut finer, and so are those that wait with its spacing.
    pub(crate) fn refine(&mut self, id: u64, spacing: usize) {
        let step = match spacing - spacing.div_ceil(4) {
            0 => return self.set(id, Step::Scan),
            spacing => Step::Cut { spacing },
        };
        for segment in &mut self.segments {
            if segment.id == id || (!segment.is_taken && segment.step == Step::Read { spacing }) {
                (segment.step, segment.is_taken) = (step, false);
            }
        }
    }

    pub(crate) fn remove(&mut self, id: u64) {
        self.segments.retain(|segment| segment.id != id);
    }

    /// Gives up the ranges that nobody has begun to read.
    pub(crate) fn abandon(&mut self) {
        (self.segments).retain(|segment| segment.is_taken || segment.step == Step::Deliver);
    }

    pub(crate) fn is_read(&self) -> bool {
        self.segments
            .iter()
            .all(|segment| segment.step == Step::Deliver)
    }

    /// The ranges that are not sent, with neighbours joined.
    pub(crate) fn ranges(&self) -> Vec<KeyRange> {
        let mut ranges = Vec::<KeyRange>::new();
        for Segment { range, .. } in &self.segments {
            match ranges.last_mut() {
                Some(last) if last.up_to == range.after => last.up_to = range.up_to.clone(),
                _ => ranges.push(range.clone()),
            }
        }
        ranges
    }

    fn segment(&mut self, range: KeyRange, step: Step) -> Segment {
        self.last_id += 1;
        Segment {
            id: self.last_id,
            range,
            step,
            is_taken: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUT: Step = Step::Cut { spacing: 10 };
    const READ: Step = Step::Read { spacing: 10 };

    fn key(number: u32) -> Key {
        Key::parse(&format!("i{number}")).unwrap()
    }

    fn spelled(ranges: &[KeyRange]) -> String {
        let end = |key: &Option<Key>| key.as_ref().map(Key::to_string).unwrap_or_default();
        let ranges = ranges.iter();
        let ranges = ranges.map(|range| format!("{}..{}", end(&range.after), end(&range.up_to)));
        ranges.collect::<Vec<_>>().join(" ")
    }

    /// Three chunks, and an uncut tail up to 90.
    fn begun() -> PendingRanges {
        let mut pending = PendingRanges::new(vec![KeyRange::default()], CUT);
        let whole = pending.take(1).unwrap();
        assert!(pending.take(1).is_none());
        pending.cut(
            whole.id,
            [10, 20, 30].map(key).into(),
            READ,
            CUT,
            Some(key(90)),
        );
        pending
    }

    #[test]
    fn only_what_was_sent_leaves_the_stored_ranges() {
        let mut pending = begun();
        let [first, second, third] = [(); 3].map(|()| pending.take(1).unwrap().id);
        pending.set(first, Step::Deliver);
        assert_eq!(spelled(&pending.ranges()), "..i90");
        pending.remove(second);
        assert_eq!(spelled(&pending.ranges()), "..i10 i20..i90");
        pending.remove(first);
        pending.remove(third);
        assert_eq!(spelled(&pending.ranges()), "i30..i90");
        assert!(!pending.is_read());
    }

    #[test]
    fn cutting_runs_ahead_of_several_readers_but_keeps_its_turn_for_one() {
        let steps = |reserve| {
            let mut pending = begun();
            [(); 4].map(|()| pending.take(reserve).unwrap().step)
        };
        assert_eq!(steps(1), [READ, READ, READ, CUT]);
        assert_eq!(steps(3), [READ, CUT, READ, READ]);
    }

    #[test]
    fn a_chunk_that_never_fits_is_cut_ever_finer_and_at_last_scanned() {
        let mut pending = begun();
        let mut spacings = Vec::new();
        loop {
            let segment = pending.take(1).unwrap();
            assert_eq!(spelled(&[segment.range]), "..i10");
            match segment.step {
                Step::Read { spacing } => pending.refine(segment.id, spacing),
                Step::Cut { spacing } => {
                    spacings.push(spacing);
                    pending.cut(segment.id, vec![], READ, Step::Read { spacing }, None);
                }
                step => break assert_eq!(step, Step::Scan),
            }
        }
        assert_eq!(spacings, [7, 5, 3, 2, 1]);
    }
}
