//! How far the subscribers of each table allow Capture to prune its CD table.

use std::collections::{HashMap, HashSet};

use db2stream_config::PruneSettings;
use db2stream_model::{Lsn, Result, TableId};

use super::Control;
use crate::sql::{COMMITTED, name, position, table_at};
use crate::{Connection, qualified};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PrunePoints {
    lowest: HashMap<TableId, Lsn>,
    in_own_set: HashSet<TableId>,
}

impl PrunePoints {
    /// The commit up to which all of the table's subscribers allow pruning. `None` if it has none.
    pub fn of(&self, table: &TableId) -> Option<Lsn> {
        self.lowest.get(table).copied()
    }

    /// Whether pruning can pass the connector, because the table has only other subscribers.
    pub fn is_pruned_by_others(&self, table: &TableId) -> bool {
        self.lowest.contains_key(table) && !self.in_own_set.contains(table)
    }
}

impl Control {
    /// `own` is the subscription set that the connector moves.
    pub fn prune_points(
        &self,
        connection: &mut Connection,
        own: Option<&PruneSettings>,
    ) -> Result<PrunePoints> {
        let sql = format!(
            "SELECT P.SOURCE_OWNER, P.SOURCE_TABLE, S.SYNCHPOINT, S.TARGET_SERVER, S.APPLY_QUAL, S.SET_NAME FROM {} P JOIN {} S \
               ON S.TARGET_SERVER = P.TARGET_SERVER AND S.APPLY_QUAL = P.APPLY_QUAL AND S.SET_NAME = P.SET_NAME \
             WHERE P.SOURCE_VIEW_QUAL = 0 {COMMITTED}",
            qualified(&self.prune_control),
            qualified(&self.prune_sets)
        );
        let rows = connection.query(&sql, &[]).map_err(|error| {
            error.context(format!(
                "cannot read {} and {}",
                self.prune_control, self.prune_sets
            ))
        })?;
        let own = own.map(|set| [&set.target_server, &set.apply_qual, &set.set_name]);
        let mut points = PrunePoints::default();
        for row in rows.iter() {
            let point = position(row, 2)?.unwrap_or(Lsn::ZERO);
            let lowest = points.lowest.entry(table_at(row, 0)).or_insert(point);
            *lowest = point.min(*lowest);
            if own.is_some_and(|own| (3..).zip(own).all(|(at, it)| name(row, at) == *it)) {
                points.in_own_set.insert(table_at(row, 0));
            }
        }
        if self.includes_views {
            points.lowest.extend(self.view_prune_points(connection)?);
        }
        Ok(points)
    }
}
