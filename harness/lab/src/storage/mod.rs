//! Modelled storage.

pub fn serve(_control: &std::os::fd::OwnedFd) -> anyhow::Result<()> {
    Ok(())
}
