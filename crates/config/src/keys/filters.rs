//! Transaction and row filters, views and hidden columns.

use super::key::Kind::{Boolean, Choice, List, Patterns, Text};
use super::key::{Scope, Section, honoured};

#[rustfmt::skip]
pub(super) const FILTERS: Section = Section { title: "Filters and views", scope: Scope::Connector, keys: &[
    honoured("row.filter.tables", List, "", "The tables, as `SCHEMA.TABLE`, that have a row filter. Each must be captured."),
    honoured("row.filter.tables.<table>", Text, "", "That table's SQL predicate. Only rows for which it is true are sent, in snapshots and as changes."),
    honoured("capture.registered.views", Boolean, "false", "Capture the views that are registered as sources, as far as the table lists include them. Each needs `message.key.columns`."),
    honoured("column.exclude.hidden", Boolean, "false", "Leave out IMPLICITLY HIDDEN columns that are not part of a key, as `SELECT *` does."),
    honoured("message.key.collisions.allowed", Boolean, "false", "As in Debezium, let a mode or a transform round or mask keys, and two tables' names fall on one topic. Rows can then [replace each other](events.md#collisions)."),
    honoured("transaction.authid.include.list", Patterns, "", "Send only the changes of transactions with such an authorization ID."),
    honoured("transaction.authid.exclude.list", Patterns, "", "Leave out the changes of transactions with such an authorization ID."),
    honoured("transaction.token.include.list", Patterns, "", "Send only the changes of transactions with such a token, which on z/OS is the correlation ID."),
    honoured("transaction.token.exclude.list", Patterns, "", "Leave out the changes of transactions with such a token."),
    honoured("transaction.filter.operations", List, "c,u,d", "The operations that those four lists apply to. The others are always sent."),
    honoured("transaction.skip.rejected", Boolean, "false", "Leave out the transactions that IBMSNAP_REJ_CODE marks as rejected."),
    honoured("transaction.filter.unknown.handling.mode", Choice(&["warn", "fail"]), "warn", "For a transaction without a row in IBMSNAP_UOW: send its changes with a warning, or stop."),
    honoured("transaction.headers.enabled", Boolean, "false", "Give each change the headers `__db2.authid` and `__db2.uowid`."),
]};
