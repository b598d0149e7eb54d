//! The rules of durability and space, one by one. The suite `storage` tests them on a mounted disk.

use std::ffi::OsStr;
use std::time::UNIX_EPOCH;

use nix::errno::Errno;

use super::*;

const OWNER: Owner = Owner { user: 1, group: 1 };
const FILE: u32 = libc::S_IFREG | 0o644;

fn boot(image: Image) -> Volume {
    Volume::boot(image, 4 * PAGE, UNIX_EPOCH)
}

fn empty() -> Volume {
    boot(Image::format(OWNER, UNIX_EPOCH))
}

fn at(name: &str) -> (Ino, &OsStr) {
    (ROOT, name.as_ref())
}

fn add(volume: &mut Volume, name: &str, text: &str) -> Ino {
    let created = volume.create(at(name), Body::of_type(FILE, 0), FILE, OWNER);
    let ino = created.unwrap();
    volume.write(ino, 0, text.as_bytes()).unwrap();
    ino
}

/// Each file of the root as `name=text`, from the oldest name on.
fn files(volume: &Volume) -> String {
    let describe = |(_, name, ino): (_, &OsStr, _)| {
        let bytes = Vec::from_iter(volume.read(ino, 0..u64::MAX).unwrap()).concat();
        format!("{}={}", name.display(), String::from_utf8(bytes).unwrap())
    };
    let mut all = Vec::from_iter(volume.list(ROOT, u64::MAX).unwrap().map(describe));
    all.reverse();
    all.join(" ")
}

/// The files that a crash leaves, once this inode has been synced.
fn after_sync_of(volume: &mut Volume, ino: Ino) -> String {
    files(&boot(volume.begin_sync(Scope::One(ino)).unwrap()))
}

#[test]
fn a_sync_keeps_all_names_but_only_its_own_data() {
    let mut volume = empty();
    let [a, b] = ["a", "b"].map(|name| add(&mut volume, name, "old"));
    assert_eq!(after_sync_of(&mut volume, a), "a=old b=");
    volume.write(a, 0, b"newer").unwrap();
    assert_eq!(after_sync_of(&mut volume, b), "a=old b=old");
    let all = volume.begin_sync(Scope::All).unwrap();
    assert_eq!(files(&boot(all)), "a=newer b=old");
}

#[test]
fn a_sync_leaves_out_what_happened_after_it_began() {
    let mut volume = empty();
    let a = add(&mut volume, "a", "old");
    let image = volume.begin_sync(Scope::One(a)).unwrap();
    volume.write(a, 0, b"new").unwrap();
    add(&mut volume, "b", "");
    assert_eq!(files(&boot(image)), "a=old");
    assert_eq!(files(&volume), "a=new b=");
}

#[test]
fn a_truncation_is_metadata() {
    let mut volume = empty();
    let a = add(&mut volume, "a", "older");
    after_sync_of(&mut volume, a);
    volume.write(a, 0, b"newer").unwrap();
    volume.truncate(a, 2).unwrap();
    volume.truncate(a, 3).unwrap();
    assert_eq!(after_sync_of(&mut volume, ROOT), "a=ol\0");
    assert_eq!(files(&volume), "a=ne\0");
}

#[test]
fn only_a_rename_that_replaces_a_file_takes_the_data_along() {
    let mut volume = empty();
    for name in ["a", "b", "c"] {
        add(&mut volume, name, name);
    }
    volume.rename(at("a"), at("b"), Rename::Replace).unwrap();
    volume.rename(at("c"), at("d"), Rename::Replace).unwrap();
    assert_eq!(after_sync_of(&mut volume, ROOT), "b=a d=");
}

#[test]
fn closing_flushes_only_a_file_that_was_emptied_and_rewritten() {
    let mut volume = empty();
    let [a, b] = ["a", "b"].map(|name| add(&mut volume, name, "old"));
    for ino in [a, a, b] {
        volume.open(ino);
    }
    volume.truncate(a, 0).unwrap();
    volume.close(a, false).unwrap();
    volume.write(a, 0, b"new").unwrap();
    for ino in [a, b] {
        volume.close(ino, true).unwrap();
    }
    assert_eq!(after_sync_of(&mut volume, ROOT), "a=new b=");
}

#[test]
fn a_removed_file_takes_space_until_it_is_closed_or_the_power_fails() {
    let mut volume = empty();
    let a = add(&mut volume, "a", "text");
    volume.remember(a);
    volume.open(a);
    volume.remove(at("a")).unwrap();
    let image = volume.begin_sync(Scope::All).unwrap();
    assert_eq!((volume.pages().free, boot(image).pages().free), (3, 4));
    volume.close(a, true).unwrap();
    assert_eq!(volume.pages().free, 4);
    assert!(volume.inode(a).is_ok());
    volume.forget(a, 1);
    assert!(volume.inode(a).is_err());
    assert_eq!(volume.pages().free, 4);
}

#[test]
fn a_full_disk_takes_what_fits_and_holes_take_nothing() {
    let mut volume = empty();
    let a = add(&mut volume, "a", "");
    let far = 1 << 50;
    let data = [1; 5 * PAGE as usize];
    assert_eq!(volume.write(a, far, &data), Ok(4 * PAGE as usize));
    assert_eq!(volume.write(a, 0, b"x"), Err(Errno::ENOSPC));
    assert_eq!(volume.write(a, far, b"x"), Ok(1));
    let reserve = Allocation {
        erases: false,
        reserves: true,
        extends: true,
    };
    volume.truncate(a, far + 1).unwrap();
    assert_eq!(volume.allocate(a, 0..far, reserve), Err(Errno::ENOSPC));
    assert_eq!(volume.allocate(a, 0..3 * PAGE, reserve), Ok(()));
    assert_eq!(volume.pages().free, 0);
    assert_eq!(volume.write(a, 0, b"x"), Ok(1));
}

#[test]
fn a_listing_goes_on_where_it_stopped_whatever_has_changed() {
    let mut volume = empty();
    for name in ["a", "b", "c", "d"] {
        add(&mut volume, name, "");
    }
    let (slot, ..) = volume.list(ROOT, u64::MAX).unwrap().next().unwrap();
    volume.remove(at("d")).unwrap();
    volume.remove(at("b")).unwrap();
    add(&mut volume, "e", "");
    volume.rename(at("e"), at("a"), Rename::Replace).unwrap();
    let rest = volume.list(ROOT, slot).unwrap().map(|(_, name, _)| name);
    assert_eq!(Vec::from_iter(rest), ["c", "a"]);
}
