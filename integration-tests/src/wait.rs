use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// Long enough for a loaded machine. Only a failing run waits this long.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Asks until the answer is `Some`, fails or is overdue.
pub fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask()? {
            return Ok(answer);
        }
        let waited = start.elapsed();
        if waited > DEADLINE {
            bail!("waited {} s in vain for {what}", DEADLINE.as_secs());
        }
        thread::sleep((waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}
