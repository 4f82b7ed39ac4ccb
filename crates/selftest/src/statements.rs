//! The statements that a short run of the connector does not come to: those of repairs, signals,
//! pruning, start positions and options. They are run through the connector's own functions.

use std::ops::ControlFlow;
use std::time::Duration;

use db2stream_config::{PruneSettings, StartPosition, TableFilter};
use db2stream_db2::catalog::{self, Definitions};
use db2stream_db2::inspection::{PruneSet, change_tables_span_ns};
use db2stream_db2::replication::{Bound, ChangeTable, CommitSearch, allow_pruning};
use db2stream_db2::{AnyRows, Isolation, KeyOrder, Selection, SourceTable, loads_since};
use db2stream_model::{Key, KeyRange, Lsn, Result, Rows, TableId};

use crate::events::story;
use crate::report::{Verdict, message_numbers};
use crate::scenario::Scenario;
use crate::scratch::{CLOCK, ROWS};
use crate::session::Session;
use crate::setup::gone;

/// How many rows [`ROWS`] has by now.
const ROW_COUNT: usize = 9;

impl Scenario<'_> {
    pub(crate) fn run_statements(&mut self, start: Bound, end: Bound) -> Result<()> {
        let id = self.session.scratch.id(ROWS);
        let source = SourceTable::load(
            &mut self.session.connection,
            &Definitions::default(),
            &id,
            &TableFilter::default(),
            None,
        )?;
        let source = &source.ok_or_else(|| gone(&id))?;
        self.try_statements("row filter, transaction headers, views", |it| {
            it.with_options(start)
        })?;
        self.try_statements("several tables at once", |it| it.read_together(source))?;
        self.try_statements("look-ups by key", |it| it.look_up(source))?;
        self.try_statements("key ranges", |it| it.read_ranges(source))?;
        self.try_statements("table size and locks", |it| it.measure(source))?;
        self.try_statements("newest CD rows", |it| it.find_newest(source, start, end))?;
        let registered = self.tables.iter().filter(|it| it.is_registered);
        let names = Vec::from_iter(registered.map(|it| it.name));
        self.try_statements("pages of several tables", |it| {
            it.compare_pages(&names, start, end)
        })?;
        self.try_statements("a prepared query after an ALTER", |it| {
            it.query_across_alter()
        })?;
        self.try_statements("commits by time", |it| it.search_commits(start, end))?;
        self.try_statements("subscriptions and indexes", |it| {
            it.read_control_tables(source, start)
        })?;
        self.try_statements("Capture's history", |it| it.read_history(start, end))?;
        self.try_statements("signal table", |it| it.write_signal())?;
        self.try_statements("prune point", |session| {
            let [held, _] = session.scratch.prune_sets();
            Ok(Verdict::compare(
                session.move_prune_point(held, Lsn::ZERO, end)?,
                true,
            ))
        })?;
        self.try_statements("LOAD history", |session| {
            match loads_since(&mut session.connection, start.read_at_ns, end) {
                Err(error) if error.is_off_limits() => {
                    Ok(Verdict::Skipped(message_numbers(&error)))
                }
                loads => Ok(Verdict::compare(
                    loads?.iter().filter(|it| it.table == id).count(),
                    0,
                )),
            }
        })
    }

    fn try_statements(
        &mut self,
        name: &str,
        run: impl FnOnce(&mut Session<'_>) -> Result<Verdict>,
    ) -> Result<()> {
        let verdict = match run(&mut self.session) {
            Err(error) if error.is_permanent() && !error.is_login_refused() => {
                Verdict::failed(&error)
            }
            verdict => verdict?,
        };
        self.report.check(name, verdict);
        Ok(())
    }
}

fn compare_counts<const N: usize>(seen: [usize; N], expected: [usize; N]) -> Result<Verdict> {
    Ok(Verdict::compare(
        format!("{seen:?}"),
        format!("{expected:?}"),
    ))
}

impl Session<'_> {
    fn with_options(&mut self, start: Bound) -> Result<Verdict> {
        let id = self.scratch.id(ROWS).to_string();
        let predicate = format!("row.filter.tables.{id}");
        let options = [
            ("row.filter.tables", id.as_str()),
            (&predicate, "N = 7"),
            ("transaction.headers.enabled", "true"),
            ("capture.registered.views", "true"),
            ("column.exclude.hidden", "true"),
        ];
        let mut stories = Vec::new();
        for from in [StartPosition::Full, StartPosition::After(start.commit)] {
            for events in self.tail(&[ROWS], from, &options)?.into_values() {
                stories.push(story(&events?, ..));
            }
        }
        Ok(Verdict::compare(stories.join(", "), "r1(>7), c1(>7)"))
    }

    /// The connector reads table by table where these fail, so only the counts show that.
    fn read_together(&mut self, source: &SourceTable) -> Result<Verdict> {
        let (connection, id) = (&mut self.connection, &source.table.id);
        let register = TableId::new(&*self.settings.capture.control_schema, "IBMSNAP_REGISTER");
        let (ids, mut equal) = ([id, &register], 0);
        let definitions = Definitions::read(connection, ids)?;
        for id in ids.into_iter().filter(|id| definitions.has(id)) {
            equal +=
                usize::from(definitions.table(connection, id)? == catalog::table(connection, id)?);
        }
        let locked = connection.find_open_ddl(ids)?.len();
        let any_rows = |columns, most| AnyRows {
            source,
            columns,
            most,
        };
        let key = &source.record_key;
        let wanted = [
            any_rows(key, 4),
            any_rows(&[], 2),
            any_rows(key, 1000),
            any_rows(&[], 1),
        ];
        let answers = AnyRows::read_together(connection, &wanted)?;
        let rows = answers.iter().flatten().map(Rows::len).sum();
        compare_counts([equal, locked, rows], [2, 0, 7 + ROW_COUNT])
    }

    fn look_up(&mut self, source: &SourceTable) -> Result<Verdict> {
        let (connection, key, all) = (
            &mut self.connection,
            &source.record_key,
            &source.read_columns,
        );
        let any_rows = |columns, most| AnyRows {
            source,
            columns,
            most,
        };
        let (places, mut rows) = (Vec::from_iter(0..key.len()), Rows::default());
        for row in any_rows(key, 4).read(connection)?.iter() {
            if let Some(row) = Key::of(row, &places).and_then(|it| it.to_row(&source.table, key)) {
                rows.push_row(row.row(0));
            }
        }
        any_rows(&[], 1).read(connection)?;
        let keys = Vec::from_iter(rows.iter());
        let many = source.look_up_many(connection, &keys, all)?;
        let mut single = 0;
        for &row in &keys {
            single += source.look_up(connection, key, row, all)?.len();
        }
        let mut one = Rows::default();
        if let Some(&row) = keys.first() {
            one.push_row(row);
        }
        let (none, mut counted) = (Rows::default(), 0);
        for keys in [&rows, &one, &none] {
            counted += SourceTable::count_rows(connection, &[(source, keys)], 1000)?
                .iter()
                .sum::<u64>();
        }
        compare_counts(
            [many.iter().flatten().count(), single, counted as usize],
            [4, 4, 5 + ROW_COUNT],
        )
    }

    fn read_ranges(&mut self, source: &SourceTable) -> Result<Verdict> {
        let connection = &mut self.connection;
        let Some(order) = KeyOrder::find(connection, source, |_| true)? else {
            return Ok(Verdict::Failed(
                "the catalog shows no index of the primary key".into(),
            ));
        };
        let last = order.end(connection, None)?;
        let first_cut = order
            .boundaries(connection, &KeyRange::default(), 4, 1)?
            .keys
            .pop();
        let (mut rows, mut cuts) = (0, 0);
        for (after, up_to) in [
            (None, None),
            (None, first_cut.clone()),
            (first_cut.clone(), last),
            (first_cut, None),
        ] {
            let range = &KeyRange { after, up_to };
            cuts += order.boundaries(connection, range, 3, 1)?.keys.len();
            for (limit, isolation) in [
                (Some(1000), Isolation::CursorStability),
                (None, Isolation::CursorStability),
                (None, Isolation::ReadStability),
                (None, Isolation::UncommittedRead),
            ] {
                let selection = Selection {
                    range,
                    filter: None,
                    limit,
                    isolation,
                };
                let _ = order.read(connection, &selection, |_| {
                    rows += 1;
                    ControlFlow::Continue(())
                })?;
            }
        }
        let (mut cursor, mut scanned) = (
            source.scan(connection, Isolation::CursorStability)?,
            Rows::default(),
        );
        while cursor.read_row(&mut scanned)? {}
        compare_counts(
            [rows / 4, cuts, scanned.len()],
            [ROW_COUNT + 4 + 5 + 5, 4, ROW_COUNT],
        )
    }

    fn measure(&mut self, source: &SourceTable) -> Result<Verdict> {
        let id = &source.table.id;
        let count = self
            .connection
            .with_lock_timeout(Duration::from_secs(5), |connection| {
                connection.wait_for_ddl(&[id])?;
                connection.lock_definition(id)?;
                connection.estimate_rows(id)?;
                connection.count_rows(id)
            });
        Ok(Verdict::compare(count?, ROW_COUNT))
    }

    fn find_newest(&mut self, source: &SourceTable, start: Bound, end: Bound) -> Result<Verdict> {
        let registration = self
            .registration(ROWS)?
            .ok_or_else(|| gone(&source.table.id))?;
        let connection = &mut self.connection;
        let table = ChangeTable::load(connection, &Definitions::default(), &registration, source)?;
        let asked = [(&table, start.commit), (&table, end.commit)];
        let both = ChangeTable::newest_of_each(connection, &asked, end)?;
        let newest = table.newest_up_to(connection, end.commit, end)?;
        change_tables_span_ns(
            connection,
            &self.settings.capture.control_schema,
            &[table.id()],
            end,
        )?;
        Ok(Verdict::compare(
            newest > Some(start.commit) && both == [None, newest],
            true,
        ))
    }

    /// Log records have their time in whole seconds, so two are allowed.
    fn search_commits(&mut self, start: Bound, end: Bound) -> Result<Verdict> {
        let search = CommitSearch::new(&self.settings.capture.control_schema, end);
        let during = start.read_at_ns - 2_000_000_000..end.read_at_ns + 2_000_000_000;
        let found = [
            search.first_since(&mut self.connection, during.start)?,
            search.last_up_to(&mut self.connection, end.commit)?,
        ];
        let after = search.first_after(&mut self.connection, start.commit)?;
        let in_time = found
            .iter()
            .flatten()
            .filter(|it| during.contains(&it.time_ns));
        compare_counts([in_time.count(), after.iter().len()], [2, 1])
    }

    fn read_control_tables(&mut self, source: &SourceTable, start: Bound) -> Result<Verdict> {
        let (control, connection, id) = (&self.control, &mut self.connection, &source.table.id);
        control.is_capstart(connection, start.commit)?;
        let has_index = control.unique_indexes(connection)?.contains_key(id);
        let is_held = control.prune_points(connection, None)?.of(id) == Some(Lsn::ZERO);
        compare_counts([has_index, is_held].map(usize::from), [0, 1])
    }

    fn read_history(&mut self, start: Bound, end: Bound) -> Result<Verdict> {
        let (control, connection) = (&self.control, &mut self.connection);
        // Capture may have pruned the signals by now.
        control.starts_and_stops(connection, start.commit, end)?;
        control.committed_registrations(connection, Duration::from_secs(5))?;
        let has_reinit = control.last_reinit(connection)?.is_some();
        let is_ahead = control.furthest_commit(connection, start.commit)? > Some(start.commit);
        compare_counts([has_reinit, is_ahead].map(usize::from), [1, 1])
    }

    fn write_signal(&mut self) -> Result<Verdict> {
        let table = self.describe(CLOCK)?;
        self.connection
            .insert_signal(&table, ["selftest", "log", "{}"])?;
        Ok(Verdict::compare(
            self.connection.delete_signal(&table, "selftest")?,
            true,
        ))
    }

    /// Returns whether the set has a row.
    pub(crate) fn move_prune_point(
        &mut self,
        set: PruneSet,
        to: Lsn,
        bound: Bound,
    ) -> Result<bool> {
        let set = PruneSettings {
            set_name: set.name,
            apply_qual: set.apply_qual,
            target_server: set.target_server,
            min_interval: Duration::ZERO,
            decrement: false,
            procedure: None,
        };
        allow_pruning(
            &mut self.connection,
            &self.settings.capture.control_schema,
            &set,
            to,
            bound,
        )
    }
}
