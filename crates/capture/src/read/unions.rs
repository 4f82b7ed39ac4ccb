//! Which CD tables are paged by one statement. That outlasts a window, so that Db2 compiles it once.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use db2stream_db2::Connection;
use db2stream_db2::replication::{ChangeTable, PageUnion};

use crate::catalog::CapturedTables;

/// With fewer busy tables, the round trips are not worth a statement that Db2 must compile.
const LEAST_NEW_TABLES: usize = 8;
/// A union costs Db2 an index probe for each table that is not wanted.
pub(super) const LEAST_WANTED_TABLES: usize = 4;
/// So long after a union was last chosen, or has failed, its tables are free for other unions.
const KEPT_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Union {
    pub statement: PageUnion,
    /// By branch.
    pub slots: Vec<usize>,
    /// From then on, its tables are paged one by one.
    pub failed_at: OnceLock<Instant>,
}

/// Each union, and when it was last chosen.
#[derive(Default)]
pub(crate) struct Unions(Vec<(Arc<Union>, Instant)>);

impl Unions {
    /// The unions for a window on these CD tables.
    pub(super) fn choose(
        &mut self,
        connection: &Connection,
        tables: &CapturedTables,
        busy: &[(usize, Arc<ChangeTable>)],
    ) -> Vec<Arc<Union>> {
        if busy.len() < LEAST_WANTED_TABLES {
            return Vec::new();
        }
        let is_current = |(&slot, table): (&usize, &Arc<ChangeTable>)| {
            tables.entries().get(slot).is_some_and(|entry| {
                entry.parts.first().is_some_and(|it| Arc::ptr_eq(it, table))
                    && !tables.locked().contains(entry.id())
            })
        };
        let now = Instant::now();
        self.0.retain(|(union, chosen_at)| {
            now - *union.failed_at.get().unwrap_or(chosen_at) < KEPT_FOR
                && union
                    .slots
                    .iter()
                    .zip(union.statement.tables())
                    .all(is_current)
        });
        let mut others: HashSet<usize> = busy.iter().map(|it| it.0).collect();
        let mut chosen = Vec::new();
        for (union, chosen_at) in &mut self.0 {
            let wanted = union.slots.iter().filter(|slot| others.remove(slot));
            if wanted.count() >= LEAST_WANTED_TABLES {
                *chosen_at = now;
                chosen.push(Arc::clone(union));
            }
        }
        let mut free = Vec::from_iter(busy);
        free.retain(|(slot, table)| others.contains(slot) && PageUnion::suits(connection, table));
        if free.len() >= LEAST_NEW_TABLES {
            for union in form(&free) {
                self.0
                    .push((Arc::clone(chosen.push_mut(Arc::new(union))), now));
            }
        }
        chosen
    }
}

fn form(tables: &[&(usize, Arc<ChangeTable>)]) -> Vec<Union> {
    /// A table with unusual types is offered to this many unions.
    const MOST_TRIES: usize = 8;
    let mut unions: Vec<Union> = Vec::new();
    for (slot, table) in tables {
        let add = |union: &mut Union| {
            let has_room = union.statement.add(table);
            union.slots.extend(has_room.then_some(*slot));
            has_room
        };
        if !unions.iter_mut().rev().take(MOST_TRIES).any(add) {
            add(unions.push_mut(Union::default()));
        }
    }
    unions.retain(|union| union.slots.len() >= LEAST_WANTED_TABLES);
    unions
}
