//! The names of Java classes and of topics.

/// One of `classes` by its whole name, or by the last part alone as Connect allows.
pub(super) fn class<T: Clone>(
    text: &str,
    classes: &[(&str, T)],
    instead: &str,
) -> Result<T, String> {
    let is_named = |class: &str| class == text || class.rsplit('.').next() == Some(text);
    let found = classes.iter().find(|(class, _)| is_named(class));
    found.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<_> = classes.iter().map(|(class, _)| *class).collect();
        format!(
            "`{text}` is not supported; use one of {}{instead}",
            names.join(", ")
        )
    })
}

/// A name, or a part of one, that Kafka takes for a topic.
pub(super) fn topic_name(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if text.chars().all(is_allowed) && text.len() <= 249 {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "`{text}` cannot be in a topic's name; use at most 249 ASCII letters, digits, dots, \
             hyphens and underscores"
        ))
    }
}
