use crate::error::{Result, fail};

/// Checks that the elements nest under one root, and drops the declaration as Db2 does.
pub fn document(text: &str) -> Result<String> {
    let mut body = text.trim_start_matches('\u{feff}').trim();
    if body.starts_with("<?xml ") {
        body = body
            .split_once("?>")
            .map_or("", |(_, rest)| rest.trim_start());
    }
    match roots(body) {
        Some(1) => Ok(body.to_owned()),
        _ => fail(-16132, "2200M", &[]),
    }
}

fn roots(mut rest: &str) -> Option<usize> {
    const NOT_ELEMENTS: [(&str, &str); 4] =
        [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>"), ("!", ">")];
    let (mut open, mut roots) = (Vec::new(), 0);
    while let Some((text, markup)) = rest.split_once('<') {
        if open.is_empty() && !text.trim().is_empty() {
            return None;
        }
        if let Some((_, end)) = NOT_ELEMENTS
            .iter()
            .find(|(start, _)| markup.starts_with(start))
        {
            rest = markup.split_once(end)?.1;
            continue;
        }
        let (tag, after) = markup.split_at(end_of_tag(markup)?);
        rest = &after[1..];
        if let Some(name) = tag.strip_prefix('/') {
            open.pop().filter(|&opened| opened == name.trim_end())?;
        } else {
            roots += usize::from(open.is_empty());
            if !tag.ends_with('/') {
                open.push(tag.split_whitespace().next()?);
            }
        }
    }
    (open.is_empty() && rest.is_empty()).then_some(roots)
}

fn end_of_tag(markup: &str) -> Option<usize> {
    let mut quote = None;
    markup.bytes().position(|byte| {
        match quote {
            None if byte == b'"' || byte == b'\'' => quote = Some(byte),
            Some(opened) if opened == byte => quote = None,
            _ => {}
        }
        quote.is_none() && byte == b'>'
    })
}
