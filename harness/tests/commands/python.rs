//! The Python package, whose own tests are in `harness/python/tests`.

use crate::shell::Shell;

skewlab_suite::cases![
    the_packages_tests_pass
        needs [Succeeds("/usr/bin/python3 -c 'import pytest, xdist'"), Program("curl"), Program("pkill"), Program("redis-server"), Program("etcd"), Succeeds("test -w /dev/fuse")],
];

fn the_packages_tests_pass(shell: &Shell) {
    shell.install_python_package();
    let outcome = shell
        .sh("/usr/bin/python3 -m pytest -q python/tests")
        .exits(0);
    assert!(!outcome.says(" passed").out.contains("skipped"));
}
