//! Which tables and columns are captured, and what their keys are.

use db2stream_model::TableId;

use crate::reader::Reader;
use crate::{JavaRegex, PatternList, RowFilters, Selection, TableFilter};

pub(super) fn read(reader: &mut Reader, database: &str) -> TableFilter {
    check_database(reader, database);
    let signal_key = "signal.data.collection";
    let mut signal_tables = Vec::new();
    for table in reader.list(signal_key) {
        signal_tables.extend(reader.checked(signal_key, table_id(&table)));
    }
    TableFilter {
        schemas: selection(reader, "schema"),
        tables: selection(reader, "table"),
        columns: selection(reader, "column"),
        ignore_builtin: reader.boolean("table.ignore.builtin").unwrap_or_default(),
        signal_tables,
        key_rules: reader
            .parsed("message.key.columns", key_rules)
            .unwrap_or_default(),
        allows_key_collisions: reader
            .boolean("message.key.collisions.allowed")
            .unwrap_or_default(),
        rows: RowFilters::default(),
        includes_views: reader
            .boolean("capture.registered.views")
            .unwrap_or_default(),
        excludes_hidden: reader.boolean("column.exclude.hidden").unwrap_or_default(),
        reselects: super::post_processors::read(reader),
    }
}

/// Refuses the ways of writing a list that are valid patterns, and silently match nothing.
pub(super) fn patterns(reader: &mut Reader, key: &str) -> Option<PatternList> {
    let list = reader.parsed(key, |text| {
        let list = PatternList::parse(text)?;
        for pattern in list.0.iter().map(JavaRegex::as_str) {
            if pattern.starts_with(['"', '\'', '“', '‘']) || pattern.starts_with("[\"") {
                return Err(format!(
                    "`{pattern}` would match nothing; names take no quotes here"
                ));
            } else if pattern.contains([';', '\n']) || pattern.contains(" #") {
                return Err(format!(
                    "`{pattern}` would match nothing; put commas between patterns, and a comment \
                     on a line of its own"
                ));
            }
        }
        Ok(list)
    });
    list.filter(|list| !list.0.is_empty())
}

pub(super) fn selection(reader: &mut Reader, what: &str) -> Selection {
    let (include, exclude) = (
        format!("{what}.include.list"),
        format!("{what}.exclude.list"),
    );
    if reader.is_set(&include) && reader.is_set(&exclude) {
        reader.refuse(
            &exclude,
            format!("cannot be set together with {include}; keep one"),
        );
    }
    match (patterns(reader, &include), patterns(reader, &exclude)) {
        (Some(patterns), _) => Selection::Include(patterns),
        (_, Some(patterns)) => Selection::Exclude(patterns),
        _ => Selection::All,
    }
}

fn check_database(reader: &mut Reader, database: &str) {
    let selection = selection(reader, "database");
    let key = match selection {
        Selection::Include(_) => "database.include.list",
        _ => "database.exclude.list",
    };
    let is_selected = selection
        .selects(database)
        .map_err(|error| error.to_string());
    if reader.checked(key, is_selected) == Some(false) && !database.is_empty() {
        let note = "leaves out the one database that the connector reads, `database.dbname`; \
                    choose schemas with `schema.include.list` or `schema.exclude.list`";
        reader.refuse(key, note);
    }
}

fn key_rules(text: &str) -> Result<PatternList, String> {
    let mut rules = Vec::new();
    for part in text
        .split(';')
        .map(str::trim)
        .filter(|part| !part.is_empty())
    {
        let malformed = || format!("`{part}` is not of the form SCHEMA.TABLE:COLUMN,COLUMN");
        let (table, columns) = part.split_once(':').ok_or_else(malformed)?;
        for column in columns.split(',').map(str::trim) {
            if table.is_empty() || column.is_empty() || column.contains(':') {
                return Err(malformed());
            }
            let column = JavaRegex::case_insensitive(&format!("{}.{column}", table.trim()))?;
            rules.push(column);
        }
    }
    Ok(PatternList::new(rules))
}

/// `SCHEMA.TABLE`, where either part may be in double quotes and a database may go in front.
pub(super) fn table_id(text: &str) -> Result<TableId, String> {
    let malformed = || format!("`{text}` is not of the form SCHEMA.TABLE");
    let (mut parts, mut rest) = (Vec::new(), text);
    loop {
        let (part, after) = identifier(rest).ok_or_else(malformed)?;
        parts.push(part);
        match (after.strip_prefix('.'), parts.as_slice()) {
            (Some(after), _) => rest = after,
            (None, [schema, name] | [_, schema, name]) if after.is_empty() => {
                return Ok(TableId::new(schema, name));
            }
            (None, _) => return Err(malformed()),
        }
    }
}

/// The name at the start of `text`, without its quotes, and what follows it.
pub(super) fn identifier(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (name.to_owned(), rest));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name.push_str(part);
        match after.strip_prefix('"') {
            Some(after) => rest = after,
            None => return (!name.is_empty()).then_some((name, after)),
        }
        name.push('"');
    }
}
