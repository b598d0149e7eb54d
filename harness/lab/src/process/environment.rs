//! The environment of a program in a host.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use crate::sys::mounts::PRIVATE;

/// The variable that tells a program which host it runs in.
pub const HOST_VARIABLE: &str = "SKEWLAB_HOST";

/// The variable that names a lab which is up. In a host it would lead `skewlab do` astray.
pub const LAB_VARIABLE: &str = "SKEWLAB_LAB";

/// What stands before `_proxy` in the variables that steer clients, as in `CARGO_HTTP_PROXY`.
const PROXIED: [&str; 16] = [
    "http",
    "https",
    "ftp",
    "ftps",
    "ws",
    "wss",
    "socks",
    "socks4",
    "socks5",
    "grpc",
    "rsync",
    "all",
    "auto",
    "no",
    "pip",
    "npm_config",
];

/// A command with the environment of a host. It does not enter the host.
pub fn command(host: &str, program: &OsStr) -> Command {
    let mut path = OsString::from(format!("{PRIVATE}/bin:"));
    path.push(std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
    // Ordinary users often lack the folders that hold network tools.
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).env(HOST_VARIABLE, host);
    command.env_remove(LAB_VARIABLE);
    // No host can reach the machine's proxy.
    for (name, _) in std::env::vars_os().filter(|(name, _)| names_proxy(name)) {
        command.env_remove(name);
    }
    command
}

fn names_proxy(variable: &OsStr) -> bool {
    let name = format!("_{}", variable.to_string_lossy().to_lowercase());
    PROXIED
        .iter()
        .any(|what| name.ends_with(&format!("_{what}_proxy")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proxy_settings_are_told_from_the_users_own_variables() {
        for name in [
            "http_proxy",
            "HTTPS_PROXY",
            "No_Proxy",
            "CARGO_HTTP_PROXY",
            "npm_config_proxy",
        ] {
            assert!(names_proxy(name.as_ref()), "{name}");
        }
        for name in ["USE_PROXY", "ENVOY_PROXY", "INSTALL_PROXY", "PROXY_PORT"] {
            assert!(!names_proxy(name.as_ref()), "{name}");
        }
    }
}
