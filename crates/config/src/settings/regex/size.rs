//! Estimates what a pattern takes when it is compiled, so that too much is refused beforehand.
//!
//! The unit is one plain character, which takes about 100 bytes.

use std::cell::Cell;

use fancy_regex::Expr;

const MOST_FOR_ONE: usize = 100_000;
/// Enough for 10,000 names of tables.
const MOST_FOR_ALL: usize = 1_500_000;
const OVERHEAD: usize = 100;
const ANY_CHARACTER: usize = 10;
const UNICODE_CLASS: usize = 600;

thread_local! {
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn within_budget<T>(read: impl FnOnce() -> T) -> T {
    let outer = LEFT.replace(Some(MOST_FOR_ALL));
    let outcome = read();
    LEFT.set(outer);
    outcome
}

/// Takes a pattern's size from the budget. The error ends a sentence about the pattern.
pub(super) fn reserve(translated: &str) -> Result<(), String> {
    // The compiler reports a syntax error.
    let size = Expr::parse_tree(translated).map_or(0, |tree| size_of(&tree.expr));
    if size > MOST_FOR_ONE {
        return Err("it is too large; write `+` or `*` in place of a count such as {100}".into());
    }
    if let Some(left) = LEFT.get() {
        let left = left.checked_sub(size + OVERHEAD).ok_or(
            "the connector's patterns are too large together; write fewer and wider ones, and `+` \
             or `*` in place of a count such as {100}",
        )?;
        LEFT.set(Some(left));
    }
    Ok(())
}

fn size_of(expr: &Expr) -> usize {
    let children = (expr.children_iter().map(size_of)).fold(0, usize::saturating_add);
    match expr {
        Expr::Repeat { lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            children.saturating_mul(copies.max(1))
        }
        Expr::Literal { val, .. } => val.len(),
        Expr::Any { .. } => ANY_CHARACTER,
        Expr::Delegate { inner, .. } => {
            let classes = [r"\p", r"\P", r"\w", r"\W", r"\d", r"\D"];
            let classes = classes.map(|class| inner.matches(class).count());
            let negated = inner.matches('^').count() * ANY_CHARACTER;
            classes.iter().sum::<usize>() * UNICODE_CLASS + negated + inner.len().div_ceil(16)
        }
        Expr::Concat(_) => children,
        _ => children.saturating_add(1),
    }
}
