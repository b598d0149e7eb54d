# shellcheck shell=bash
# Lets the scripts install Debian's or Ubuntu's packages.

PATH=$PATH:/usr/sbin:/sbin

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those that are missing. It starts, stops, enables and disables no service.
install_packages() {
  local package missing=() stubs tool status=0
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}" >&2
  as_root apt-get update -qq
  # A package manages its services through these tools, so dpkg finds stubs in their place.
  stubs=$(mktemp --directory)
  for tool in invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper systemctl service; do
    ln -s /bin/true "$stubs/$tool"
  done
  as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install -qq --yes \
    --no-install-recommends --no-remove -o "DPkg::Path=$stubs:/usr/sbin:/usr/bin:/sbin:/bin" \
    "${missing[@]}" >&2 || status=$?
  rm -r "$stubs"
  return "$status"
}
