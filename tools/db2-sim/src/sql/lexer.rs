use std::ops::Range;

use crate::error::{Result, error, fail};
use crate::types::{Family, MAX_VARCHAR, Shape, Type, Value, cast};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// An ordinary identifier or keyword, in upper case.
    Word(String),
    Delimited(String),
    Number(String),
    String(Value, Type),
    Symbol(&'static str),
}

const SYMBOLS: [&str; 20] = [
    "<>", "!=", "<=", ">=", "||", "(", ")", ",", ".", "*", "+", "-", "/", "%", "=", "<", ">", "?",
    ";", "^=",
];

pub fn tokens(text: &str) -> Result<Vec<(Token, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut rest = skip_blanks(text);
    while !rest.is_empty() {
        let (token, after) = token(rest)?;
        tokens.push((token, text.len() - rest.len()..text.len() - after.len()));
        rest = skip_blanks(after);
    }
    Ok(tokens)
}

fn skip_blanks(mut rest: &str) -> &str {
    loop {
        rest = rest.trim_start();
        if rest.starts_with("--") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some((_, after)) = rest
            .strip_prefix("/*")
            .and_then(|body| body.split_once("*/"))
        {
            rest = after;
        } else {
            return rest;
        }
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() || matches!(character, '$' | '#' | '@')
}

fn token(rest: &str) -> Result<(Token, &str)> {
    let is_digit = |character: char| character.is_ascii_digit();
    if rest.starts_with('\'') {
        return string("", rest);
    }
    if rest.starts_with('"') {
        let (name, after) = enclosed(rest, '"')?;
        if name.trim_end().is_empty() {
            return fail(-113, "42602", &[&name]);
        }
        return Ok((Token::Delimited(identifier(name.trim_end())?), after));
    }
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(is_digit) {
        let mut after = rest.trim_start_matches(is_digit);
        after = after
            .strip_prefix('.')
            .map_or(after, |fraction| fraction.trim_start_matches(is_digit));
        let exponent = after
            .strip_prefix(['e', 'E'])
            .map(|e| e.strip_prefix(['+', '-']).unwrap_or(e));
        if let Some(digits) = exponent.filter(|digits| digits.starts_with(is_digit)) {
            after = digits.trim_start_matches(is_digit);
        }
        return Ok((
            Token::Number(rest[..rest.len() - after.len()].to_ascii_uppercase()),
            after,
        ));
    }
    if rest.starts_with(is_letter) {
        let after = rest.trim_start_matches(|c| is_letter(c) || is_digit(c) || c == '_');
        let word = rest[..rest.len() - after.len()].to_uppercase();
        if after.starts_with('\'') && ["X", "BX", "G", "N", "GX", "UX"].contains(&word.as_str()) {
            return string(&word, after);
        }
        return Ok((Token::Word(identifier(&word)?), after));
    }
    match SYMBOLS.iter().find(|&symbol| rest.starts_with(symbol)) {
        Some(symbol) => Ok((Token::Symbol(symbol), &rest[symbol.len()..])),
        None => fail(
            -104,
            "42601",
            &[&rest[..rest.ceil_char_boundary(1)], "", "<space>"],
        ),
    }
}

fn identifier(name: &str) -> Result<String> {
    if name.len() > 128 {
        return fail(-107, "42622", &[name, "128"]);
    }
    Ok(name.to_owned())
}

/// The text between quotes, in which a doubled quote stands for one.
fn enclosed(text: &str, quote: char) -> Result<(String, &str)> {
    let mut content = String::new();
    let mut rest = text;
    loop {
        let (piece, after) = rest[1..]
            .split_once(quote)
            .ok_or_else(|| error(-10, "42603", &[text]))?;
        content.push_str(piece);
        if !after.starts_with(quote) {
            return Ok((content, after));
        }
        content.push(quote);
        rest = after;
    }
}

fn string<'a>(prefix: &str, rest: &'a str) -> Result<(Token, &'a str)> {
    let (mut text, after) = enclosed(rest, '\'')?;
    let family = match prefix {
        "" => Family::Char,
        "X" => Family::Bits,
        "BX" => Family::Binary,
        _ => Family::Graphic,
    };
    let invalid = |text: &str| error(-105, "42604", &[text]);
    if matches!(prefix, "GX" | "UX") {
        let bytes = hex::decode(&text)
            .ok()
            .filter(|bytes| bytes.len() % 2 == 0)
            .ok_or_else(|| invalid(&text))?;
        let units: Vec<u16> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&pair| u16::from_be_bytes(pair))
            .collect();
        text = String::from_utf16(&units).map_err(|_| invalid(&text))?;
    }
    let length = if family.is_text() {
        family.length(&text)
    } else {
        text.len() / 2
    };
    if length > MAX_VARCHAR as usize {
        return fail(-102, "54002", &[&text]);
    }
    let ty = Type::String(family, Shape::Varying, length as u32);
    Ok((Token::String(cast::from_display(&text, ty)?, ty), after))
}
