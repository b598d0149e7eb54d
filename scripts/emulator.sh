# shellcheck shell=bash
# Runs a command in an emulated machine without a network, for scripts/guest and scripts/system.
#
# The machine gets two 9p folders. `root` has this machine's files, read-only. In `job` it finds
# `script`, and must leave the script's `stdout`, `stderr` and `status`.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/skewlab
# shellcheck disable=SC2034 # The scripts that source this use it.
two_cpus=(-accel 'tcg,thread=multi' -smp 2)
# The second line switches off work that is costly to emulate.
kernel_options=(console=ttyS0 quiet panic=-1 tsc=reliable no_timer_check
  mitigations=off cryptomgr.notests init_on_alloc=0 randomize_kstack_offset=off)

# build_once FOLDER COMMAND...
# Runs the command in the folder, unless it has succeeded there before.
build_once() {
  mkdir -p "$1"
  (
    cd "$1" || exit
    flock 9
    [[ -e built ]] || "${@:2}"
    touch built
  ) 9>"$1/lock" >&2
}

# Unpacks Debian's packages into `files`, which needs no root.
unpack_packages() {
  local archive
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@"
  for archive in ./*.deb; do
    dpkg-deb --extract "$archive" files
    rm "$archive"
  done
}

fetch_emulator() {
  local packages
  mapfile -t packages < <(
    apt-get --simulate --no-install-recommends install qemu-system-x86 |
      sed -n 's/^Inst \([^ ]*\).*/\1/p'
  )
  ((${#packages[@]} == 0)) || unpack_packages "${packages[@]}"
}

# unpack_kernel IMAGE
# Unpacking it here is far quicker than in the emulator. Failing that, it unpacks itself.
unpack_kernel() {
  local start
  start=$(LC_ALL=C grep -aboP '\xfd7zXZ\x00' "$1" | LC_ALL=C cut -d: -f1 | head -n 1) || true
  xz --decompress --single-stream < <(tail --bytes=+$((start + 1)) "$1") >kernel 2>/dev/null ||
    cp "$1" kernel
}

# script_for COMMAND...
# Prints a script that runs the command in this folder, with the variables that begin with SKEWLAB_.
script_for() {
  local name
  for name in "${!SKEWLAB_@}"; do printf 'export %s=%q\n' "$name" "${!name}"; done
  printf 'cd %q && exec %s\n' "$PWD" "${*@Q}"
}

boot() {
  local files=$cache/emulator/files
  local libraries=$files/usr/lib/x86_64-linux-gnu
  PATH=$files/usr/bin:$PATH QEMU_MODULE_DIR=$libraries/qemu \
    LD_LIBRARY_PATH=$libraries:$files/lib/x86_64-linux-gnu \
    timeout --foreground "$seconds" qemu-system-x86_64 \
    -nodefaults -nic none -display none -no-reboot -serial "file:$job/console" \
    -L "$files/usr/share/qemu" -L "$files/usr/share/seabios" -cpu Nehalem -m 2G \
    -append "${kernel_options[*]}" \
    -virtfs local,mount_tag=root,path=/,readonly=on,security_model=none,multidevs=remap \
    -virtfs "local,mount_tag=job,path=$job,security_model=none" "$@" </dev/null || true
}

# emulate QEMU_OPTION... <SCRIPT
# Passes on the script's output and its exit status.
emulate() (
  seconds=${GUEST_TIMEOUT:-1500}
  job=$(mktemp --directory)
  trap 'rm -rf "$job"' EXIT
  cat >"$job/script"
  boot "$@"
  # While Linux patches its own code, it puts a breakpoint there. With two CPUs, QEMU can run a stale
  # copy of that afterwards, and the kernel dies of it. That says nothing of the command.
  if [[ ! -s $job/status ]] && grep -q 'int3: 0000' "$job/console"; then
    echo "The emulator ran stale code and crashed the guest, so the command runs once more." >&2
    boot "$@"
  fi
  if [[ -e $job/stdout ]]; then
    cat "$job/stdout"
    cat "$job/stderr" >&2
  fi
  if [[ ! -s $job/status ]]; then
    echo "The guest crashed, or ran for more than $seconds s. Its console ends with:" >&2
    tail -n 70 "$job/console" >&2
    exit 125
  fi
  exit "$(<"$job/status")"
)
