//! State machines with no I/O, clock or ambient randomness.

pub mod ids;
