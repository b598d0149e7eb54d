//! A file system in memory that knows what a loss of power would leave. It does no I/O.
//!
//! It has the two layers of ext4. Names and metadata go straight into the [`Image`], as into the
//! journal. Written data stays apart, as in the page cache, until its file is flushed. A sync
//! flushes and takes a snapshot of the image, and a crash goes back to the last such snapshot.
//!
//! The kernel checks permissions, and that names and types suit each operation, before it asks.

mod content;
mod files;
mod image;
mod inode;
mod names;
#[cfg(test)]
mod tests;
mod trie;
mod volume;

pub use self::content::PAGE;
pub use self::files::Allocation;
pub use self::image::Image;
pub use self::inode::{Body, Ino, Inode, Owner, ROOT};
pub use self::names::{LONGEST_NAME, Rename};
pub use self::volume::{Scope, Volume};
