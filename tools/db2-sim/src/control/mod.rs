//! What tests and benchmarks steer the simulator with, all of it over SQL.

pub mod faults;
mod load;
pub mod metadata;
pub mod procedures;
pub mod scenario;
pub mod script;
pub mod statements;
#[cfg(test)]
mod tests;
mod workload;
