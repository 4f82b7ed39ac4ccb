//! Statements and expressions. Anything that is not named here is refused.

use super::{Access, Matcher, Node, Step, methods};
use crate::{VARIABLES, Value, Width};

const MAX_DEPTH: usize = 40;
/// From the loosest to the tightest. The empty level is that of `=~` and `==~`.
const LEVELS: [&[&str]; 7] = [
    &["||"],
    &["&&"],
    &[],
    &["==", "!="],
    &["<", "<=", ">", ">=", "in", "!in"],
    &["+", "-"],
    &["*", "%"],
];
/// With those that are refused, so that none is taken for two others.
const LONG_OPERATORS: &[&str] = &[
    "==~", "===", "!==", "<=>", "?.", "?:", "?[", "?=", "*.", "**", "++", "--", "<<", ">>", "..",
    ".&", ".@", "->", "=~", "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "%=",
];

pub(super) type Parsed<T> = Result<T, String>;

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub compile: &'a dyn Fn(&str) -> Result<Matcher, String>,
    variables: Vec<&'a str>,
    depth: usize,
    /// Inside brackets a line's end is only a space.
    brackets: usize,
    /// The interpolated strings that no `toString()` follows.
    gstrings: usize,
    uses_equals: bool,
}

pub(super) fn parse<'a>(
    text: &'a str,
    compile: &'a dyn Fn(&str) -> Result<Matcher, String>,
) -> Parsed<Node> {
    let mut parser = Parser {
        rest: text,
        compile,
        variables: VARIABLES.into(),
        depth: 0,
        brackets: 0,
        gstrings: 0,
        uses_equals: false,
    };
    let body = parser.block("")?;
    if parser.gstrings > 0 && parser.uses_equals {
        return Err(
            "for Groovy's in, contains and equals, a string with a $ equals no other string; add \
             .toString() to each"
                .into(),
        );
    }
    Ok(body)
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(super) fn unsupported(what: &str) -> String {
    let what = match what {
        "" => return "it ends too early; complete the expression".into(),
        "{" => "a closure, `{`,".into(),
        "\n" => "a line break at this place".into(),
        _ => format!("`{what}`"),
    };
    format!(
        "{what} is not in the subset of Groovy that db2stream runs (see docs/reference/scripts.md); do \
         without it, or write JavaScript and set language to jsr223.graal.js"
    )
}

/// Groovy's `=~` gives a `Matcher`, of which only the truth is supported.
fn operand(node: Node) -> Parsed<Node> {
    match node {
        Node::Finds(..) => Err("the result of `=~` can only be tested for truth".into()),
        node => Ok(node),
    }
}

impl<'a> Parser<'a> {
    fn skip(&mut self, lines: bool) {
        loop {
            let is_space = |c: char| matches!(c, ' ' | '\t' | '\r') || lines && c == '\n';
            let rest = self.rest.trim_start_matches(is_space);
            self.rest = if rest.starts_with("//") {
                rest.trim_start_matches(|c| c != '\n')
            } else if let Some((_, after)) =
                rest.strip_prefix("/*").and_then(|it| it.split_once("*/"))
            {
                after
            } else {
                self.rest = rest;
                return;
            };
        }
    }

    /// The next word, operator or character. It is empty at the end.
    pub fn peek(&mut self) -> &'a str {
        self.skip(self.brackets > 0);
        let rest = self.rest;
        let word = |text: &str| text.len() - text.trim_start_matches(is_word).len();
        let operator = LONG_OPERATORS.iter().find(|it| rest.starts_with(**it));
        let length = match operator {
            Some(operator) => operator.len(),
            None if rest.starts_with("!in") && word(&rest[1..]) == 2 => 3,
            None => word(rest).max(rest.chars().next().map_or(0, char::len_utf8)),
        };
        &rest[..length]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.next() {
            found if found == token => Ok(()),
            found => Err(unsupported(found)),
        }
    }

    /// Takes one of these tokens, also from the next line unless a statement could start with it.
    fn infix(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let start = self.rest;
        self.skip(self.brackets > 0 || !tokens.contains(&"-"));
        let next = self.next();
        let found = tokens.iter().copied().find(|token| *token == next);
        match found {
            Some(_) => self.skip(true),
            None => self.rest = start,
        }
        found
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} deep; simplify it"));
        }
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// The expression between an opening bracket, which has been taken, and `end`.
    pub fn enclosed(&mut self, end: &str) -> Parsed<Node> {
        self.brackets += 1;
        let node = self.expression()?;
        self.expect(end)?;
        self.brackets -= 1;
        Ok(node)
    }

    fn list(&mut self, end: &str) -> Parsed<Vec<Node>> {
        self.brackets += 1;
        let mut items = Vec::new();
        while self.peek() != end {
            items.push(operand(self.expression()?)?);
            if !self.eat(",") {
                break;
            }
        }
        self.expect(end)?;
        self.brackets -= 1;
        Ok(items)
    }

    fn block(&mut self, end: &str) -> Parsed<Node> {
        let (known, mut statements) = (self.variables.len(), Vec::new());
        loop {
            while self.eat(";") || self.eat("\n") {}
            if self.eat(end) {
                self.variables.truncate(known);
                return Ok(Node::Block(statements));
            }
            statements.push(match self.eat("def") || self.eat("var") {
                true => self.definition()?,
                false => self.statement()?,
            });
            if ![";", "\n", end].contains(&self.peek()) {
                return Err(unsupported(self.peek()));
            }
        }
    }

    fn definition(&mut self) -> Parsed<Node> {
        let name = self.name()?;
        self.expect("=")?;
        self.skip(true);
        let value = operand(self.expression()?)?;
        self.variables.push(name);
        Ok(Node::Define(Box::new(value)))
    }

    fn statement(&mut self) -> Parsed<Node> {
        if self.eat("return") {
            let value = match ["", ";", "\n", "}"].contains(&self.peek()) {
                true => Node::Constant(Value::Null),
                false => self.expression()?,
            };
            return Ok(Node::Return(Box::new(value)));
        }
        let mut cases = Vec::new();
        while self.eat("if") {
            self.expect("(")?;
            cases.push((self.enclosed(")")?, Some(self.branch()?)));
            let after_branch = self.rest;
            self.eat(";");
            if self.infix(&["else"]).is_none() {
                self.rest = after_branch;
                return Ok(Node::Choice(cases, Box::new(Node::Constant(Value::Null))));
            }
        }
        match cases.is_empty() {
            true => self.expression(),
            false => Ok(Node::Choice(cases, Box::new(self.branch()?))),
        }
    }

    fn branch(&mut self) -> Parsed<Node> {
        self.skip(true);
        self.nested(|parser| match parser.eat("{") {
            true => parser.block("}"),
            false => parser.statement(),
        })
    }

    fn expression(&mut self) -> Parsed<Node> {
        self.nested(|parser| {
            let (mut cases, mut last) = (Vec::new(), parser.binary(0)?);
            while let Some(operator) = parser.infix(&["?", "?:"]) {
                cases.push(if operator == "?" {
                    let result = operand(parser.expression()?)?;
                    (parser.infix(&[":"])).ok_or_else(|| unsupported(parser.peek()))?;
                    (last, Some(result))
                } else {
                    (operand(last)?, None)
                });
                last = parser.binary(0)?;
            }
            Ok(match cases.is_empty() {
                true => last,
                false => Node::Choice(cases, Box::new(operand(last)?)),
            })
        })
    }

    fn binary(&mut self, level: usize) -> Parsed<Node> {
        let Some(operators) = LEVELS.get(level) else {
            return self.unary();
        };
        let first = self.binary(level + 1)?;
        if operators.is_empty() {
            return Ok(match self.infix(&["=~", "==~"]) {
                Some("=~") => Node::Finds(Box::new(operand(first)?), self.pattern(true)?),
                Some(_) => Node::Matches(Box::new(operand(first)?), self.pattern(false)?),
                None => first,
            });
        }
        let checked = |node| if level < 2 { Ok(node) } else { operand(node) };
        let mut others = Vec::new();
        while let Some(operator) = self.infix(operators) {
            self.uses_equals |= operator.ends_with("in");
            others.push((operator, checked(self.binary(level + 1)?)?));
        }
        Ok(match others.is_empty() {
            true => first,
            false => Node::Operation(Box::new(checked(first)?), others),
        })
    }

    fn unary(&mut self) -> Parsed<Node> {
        if self.eat("!") {
            return Ok(Node::Not(Box::new(self.nested(Self::unary)?)));
        }
        if !self.eat("-") {
            return self.path();
        }
        let has_no_suffix = self.peek().replace('_', "").parse::<i64>().is_ok();
        Ok(match self.nested(Self::unary)? {
            Node::Constant(Value::Int(0x8000_0000, Width::Long)) if has_no_suffix => {
                Node::Constant(Value::integer(i32::MIN))
            }
            node => Node::Negative(Box::new(operand(node)?)),
        })
    }

    fn path(&mut self) -> Parsed<Node> {
        let (first, mut steps) = (self.primary()?, Vec::<Step>::new());
        loop {
            let (is_safe, access) = if let Some(dot) = self.infix(&[".", "?."]) {
                (dot == "?.", self.member()?)
            } else if self.eat("[") {
                let access = match operand(self.enclosed("]")?)? {
                    Node::Constant(Value::Text(name)) => Access::Property(name.to_string()),
                    index => Access::Index(index),
                };
                (false, access)
            } else {
                break;
            };
            check_property(steps.last().map(|step| &step.access), &access)?;
            steps.push(Step { is_safe, access });
        }
        let is_converted = |step: &Step| matches!(step.access, Access::Call("toString", _));
        if matches!(first, Node::Interpolation(_)) && !steps.first().is_some_and(is_converted) {
            self.gstrings += 1;
        }
        Ok(match steps.is_empty() {
            true => first,
            false => Node::Path(Box::new(operand(first)?), steps),
        })
    }

    fn member(&mut self) -> Parsed<Access> {
        if self.peek() == "'" || self.peek() == "\"" {
            return self.fixed_string().map(Access::Property);
        }
        let name = self.name()?;
        if self.peek() == "{" {
            return Err(unsupported(name));
        } else if !self.eat("(") {
            return Ok(Access::Property(name.to_owned()));
        } else if name == "matches" {
            let pattern = self.pattern(false)?;
            return self.expect(")").map(|()| Access::Matches(pattern));
        }
        let (name, counts) = methods::find(name).ok_or_else(|| unsupported(name))?;
        let arguments = self.list(")")?;
        if !counts.contains(&arguments.len()) {
            return Err(format!("`{name}` is given a wrong number of arguments"));
        }
        self.uses_equals |= ["equals", "contains", "containsKey", "get"].contains(&name);
        Ok(Access::Call(name, arguments))
    }

    fn name(&mut self) -> Parsed<&'a str> {
        match self.next() {
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => Ok(name),
            other => Err(unsupported(other)),
        }
    }

    pub fn variable(&self, name: &str) -> Parsed<Node> {
        let slot = self.variables.iter().rposition(|known| *known == name);
        slot.map(Node::Variable).ok_or_else(|| unsupported(name))
    }

    fn primary(&mut self) -> Parsed<Node> {
        match self.peek() {
            "'" | "\"" => return self.string(),
            digits if digits.starts_with(|c: char| c.is_ascii_digit()) => {
                return self.number().map(Node::Constant);
            }
            _ => {}
        }
        match self.next() {
            "(" => self.enclosed(")"),
            "[" => self.list("]").map(Node::List),
            "null" => Ok(Node::Constant(Value::Null)),
            word @ ("true" | "false") => Ok(Node::Constant(Value::Boolean(word == "true"))),
            name => self.variable(name),
        }
    }
}

/// Groovy reads the members of the Java object before the fields of the struct that it holds.
pub(super) fn check_property(previous: Option<&Access>, access: &Access) -> Parsed<()> {
    let Access::Property(name) = access else {
        return Ok(());
    };
    let is_source = matches!(previous, Some(Access::Property(it)) if it == "source");
    match name.as_str() {
        "schema" if !is_source => Ok(()),
        "schema" | "values" | "class" | "metaClass" | "properties" => Err(format!(
            "in Groovy, `{name}` is a member of Java's Struct and not the record's field; write \
             .get('{name}') for the field"
        )),
        _ => Ok(()),
    }
}
