//! A plain copy of all that a folder holds.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// By relative path, so a folder comes before its entries.
#[derive(Clone, Default)]
pub struct Tree(pub BTreeMap<PathBuf, Item>);

#[derive(Clone)]
pub struct Item {
    pub ino: u64,
    pub mode: u32,
    /// Zero for a folder, whose links some file systems do not count.
    pub links: u64,
    /// The content of a file, or the target of a symbolic link.
    pub bytes: Vec<u8>,
}

impl Item {
    pub fn is_file(&self) -> bool {
        self.mode & libc::S_IFMT == libc::S_IFREG
    }
}

impl Tree {
    pub fn read(root: &Path) -> Self {
        let (mut tree, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, found) = (entry.path(), entry.metadata().unwrap());
                assert_eq!(entry.file_type().unwrap(), found.file_type());
                let (links, bytes) = if found.is_dir() {
                    folders.push(path.clone());
                    (0, Vec::new())
                } else if found.is_symlink() {
                    (
                        found.nlink(),
                        fs::read_link(&path).unwrap().into_os_string().into_vec(),
                    )
                } else {
                    (found.nlink(), fs::read(&path).unwrap())
                };
                assert!(found.is_dir() || found.len() == bytes.len() as u64);
                let item = Item {
                    ino: found.ino(),
                    mode: found.mode(),
                    links,
                    bytes,
                };
                tree.0.insert(path.strip_prefix(root).unwrap().into(), item);
            }
        }
        tree
    }

    /// Fills an empty folder.
    pub fn write(&self, root: &Path) {
        let mut first_names = HashMap::new();
        for (name, item) in &self.0 {
            let path = root.join(name);
            if let Some(first) = first_names.insert(item.ino, path.clone()) {
                fs::hard_link(first, path).unwrap();
                continue;
            }
            match item.mode & libc::S_IFMT {
                libc::S_IFDIR => fs::create_dir(&path).unwrap(),
                libc::S_IFREG => fs::write(&path, &item.bytes).unwrap(),
                _ => {
                    symlink(str::from_utf8(&item.bytes).unwrap(), &path).unwrap();
                    continue;
                }
            }
            fs::set_permissions(path, Permissions::from_mode(item.mode)).unwrap();
        }
    }

    /// Inode numbers may differ.
    #[track_caller]
    pub fn assert_same(&self, expected: &Self, context: &str) {
        let outline = |tree: &Self| {
            let items = tree.0.iter();
            Vec::from_iter(
                items.map(|(name, it)| (name.clone(), it.mode, it.links, it.bytes.len())),
            )
        };
        assert_eq!(outline(self), outline(expected), "{context}");
        for (name, item) in &self.0 {
            assert!(
                item.bytes == expected.0[name].bytes,
                "{name:?} differs, {context}"
            );
        }
    }
}
