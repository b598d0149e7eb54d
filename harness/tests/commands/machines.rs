//! Machines whose files and mounts are not those of the developer's.

use crate::shell::{AS_NOBODY, Outcome, PAIR, SKEWLAB, Shell};

skewlab_suite::cases![
    the_files_that_hosts_cover_may_be_links_missing_or_covered needs [Root, Succeeds("unshare -m true")],
    the_machines_run_is_copied_without_its_sockets_and_locks needs [Root, Succeeds("unshare -m true")],
    a_lab_is_built_whatever_the_machine_does_with_access_times needs [Root, Succeeds("unshare -m true")],
    a_kernel_that_is_too_old_is_refused needs [Succeeds("setarch --uname-2.6 true")],
];

/// Runs a script with mounts of its own, so that the machine's stay as they are.
fn with_own_mounts(shell: &Shell, script: &str) -> Outcome {
    shell.write("pair.toml", PAIR);
    Outcome::of(shell.command("unshare").args(["-m", "sh", "-ec", script]))
}

fn the_files_that_hosts_cover_may_be_links_missing_or_covered(shell: &Shell) {
    shell.open_to_all();
    shell.sh(&format!("cp '{SKEWLAB}' .")).exits(0);
    shell.write(
        "look",
        "getent hosts b | grep -c '^10\\.'; grep -c '^nameserver 127.53.0.1$' /etc/resolv.conf
        cat /etc/hostname || true
        cat /etc/machine-id /var/lib/dbus/machine-id | grep -Ec '^[0-9a-f]{32}$' || true",
    );
    let kinds = [
        ("mv $file /run/$n; ln -s /run/$n $file", "a\n2"),
        ("ln -sf /run/gone/$n $file", "a\n2"),
        ("ln -sf ../run/gone/$n $file", "a\n2"),
        // As dbus has it.
        ("ln -sf /etc/machine-id /var/lib/dbus/", "a\n2"),
        ("cp $file /run/$n; mount --bind /run/$n $file", "a\n2"),
        (
            "cp $file /run/$n; mount --bind /run/$n $file; rm /run/$n",
            "a\n2",
        ),
        ("rm $file", "0"),
    ];
    for (change, identity) in kinds {
        let script = format!(
            "files='/etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/hostname /etc/machine-id /var/lib/dbus/machine-id'
            for folder in /etc /run /var/lib; do mount -t tmpfs -o mode=755 none $folder; done
            mkdir /var/lib/dbus
            for file in $files; do echo '# of the machine' >$file; done
            for file in $files; do n=$((n + 1)); {change}; done
            state() {{ ls -l $files; cat $files; }}
            before=$(state 2>&1 || true)
            for as in '' '{AS_NOBODY}'; do $as ./skewlab exec pair.toml a -- /bin/sh -e look; done
            test \"$(state 2>&1 || true)\" = \"$before\""
        );
        let seen = with_own_mounts(shell, &script).exits(0).out;
        assert_eq!(seen, format!("1\n1\n{identity}\n").repeat(2), "{change}");
    }
}

fn the_machines_run_is_copied_without_its_sockets_and_locks(shell: &Shell) {
    let script = "mount -t tmpfs none /run; mkdir -p /run/db/deep/down; chown 7:8 /run/db; chmod 2775 /run/db
        echo old >/run/db/deep/down/setting; touch /run/db/server.pid /run/db/socket.lock; mkfifo /run/db/control
        skewlab exec pair.toml a -- sh -ec 'stat -c %u:%g:%a /run/db; ls /run/db; cd /run/db/deep/down
            echo new >>setting; touch more; cat setting; skewlab on b -- cat setting'
        ls /run/db/deep/down; cat /run/db/deep/down/setting";
    let seen = with_own_mounts(shell, script).exits(0).out;
    assert_eq!(seen, "7:8:2775\ndeep\nold\nnew\nold\nsetting\nold\n");
}

fn a_lab_is_built_whatever_the_machine_does_with_access_times(shell: &Shell) {
    shell.open_to_all();
    let script = format!(
        "cp '{SKEWLAB}' .
        for times in noatime strictatime nodiratime,relatime; do
            mount -o remount,bind,$times /proc; mount -o remount,bind,$times /sys
            {AS_NOBODY} ./skewlab exec pair.toml a -- /bin/cat /sys/class/net/eth0/carrier
        done"
    );
    assert_eq!(with_own_mounts(shell, &script).exits(0).out, "1\n1\n1\n");
}

fn a_kernel_that_is_too_old_is_refused(shell: &Shell) {
    for command in ["doctor", "run ping"] {
        let outcome = shell.sh(&format!("setarch --uname-2.6 skewlab {command}"));
        outcome.exits(3).says("needs Linux 5.10 or later");
    }
}
