//! Printing that cannot end a run.
//!
//! The standard macros panic when a write fails, as it does after `head` has left. These take their
//! names throughout the crate, so that new code is safe without knowing of them.

use std::fmt::Arguments;
use std::io::{self, ErrorKind, Write};
use std::sync::Once;

macro_rules! print {
    ($($text:tt)*) => { $crate::console::to_stdout(format_args!($($text)*)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($text:tt)*) => { print!("{}\n", format_args!($($text)*)) };
}

macro_rules! eprint {
    ($($text:tt)*) => { $crate::console::to_stderr(format_args!($($text)*)) };
}

macro_rules! eprintln {
    () => { eprint!("\n") };
    ($($text:tt)*) => { eprint!("{}\n", format_args!($($text)*)) };
}

/// Writes to standard output. A reader that stops early, as `head` does, is no error.
pub fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn to_stdout(text: Arguments) {
    static WARNING: Once = Once::new();
    if let Err(error) = write(text.to_string().as_bytes()) {
        WARNING.call_once(|| eprintln!("warning: cannot write to standard output: {error}"));
    }
}

pub fn to_stderr(text: Arguments) {
    // There is nowhere left to report this failure.
    let _ = io::stderr().write_fmt(text);
}
