//! JSON values as aligned text.

use serde_json::Value;

/// The members of each item, aligned under their names. `None` if there are no items.
pub fn columns(items: &Value, members: &[&str]) -> Option<String> {
    let items = items.as_array().filter(|items| !items.is_empty())?;
    let mut lines = vec![String::new(); items.len() + 1];
    for member in members {
        let cells = items.iter().map(|item| cell(&item[member]));
        let cells = Vec::from_iter([member.to_uppercase()].into_iter().chain(cells));
        let width = cells.iter().map(|it| it.chars().count()).max()?.min(200);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &format!("{cell:width$}  ");
        }
    }
    Some(Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n"))
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => printable(text),
        other => other.to_string(),
    }
}

/// A name from Db2 must not end the line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
