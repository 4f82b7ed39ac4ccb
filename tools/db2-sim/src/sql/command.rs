//! The commands that ADMIN_CMD takes.

use super::ast::Name;
use super::parser::Parser;
use crate::error::Result;

/// `LOAD FROM (query) OF CURSOR INSERT|REPLACE INTO table [NONRECOVERABLE]`
pub struct Load<'a> {
    pub query: &'a str,
    pub replaces: bool,
    pub table: Name,
}

pub fn parse_load(text: &str) -> Result<Load<'_>> {
    let mut parser = Parser::new(text)?;
    parser.expect("LOAD FROM")?;
    let query = parser.parenthesised(|parser| {
        let start = parser.at;
        parser.query()?;
        Ok(parser.source_since(start))
    })?;
    parser.expect("OF CURSOR")?;
    let replaces = parser.expect_any(&["INSERT INTO", "REPLACE INTO"])? == "REPLACE INTO";
    let table = parser.name()?;
    parser.eat("NONRECOVERABLE");
    parser.end()?;
    Ok(Load {
        query,
        replaces,
        table,
    })
}
