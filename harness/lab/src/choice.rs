//! The choice of a shaper.

use anyhow::Context;
use skewlab_net::queue::Discipline;

use crate::error::{Error, Result};
use crate::netem;
use crate::shaping::Shaper;

/// Which [`Shaper`] a lab is to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum ShaperChoice {
    /// netem where the kernel has it, and otherwise builtin
    #[default]
    Auto,
    /// The kernel's netem
    Netem,
    /// skewlab's own shaper
    Builtin,
}

impl ShaperChoice {
    /// What is left of the choice for links that netem cannot shape, if `obstacle` says why.
    /// Call it inside the sandbox.
    pub fn given(self, obstacle: Option<&str>) -> Result<Self> {
        match (self, obstacle) {
            (Self::Netem, Some(obstacle)) => Err(Error::Unsupported(format!(
                "{obstacle}; use `--shaper builtin`"
            ))),
            (Self::Auto, Some(obstacle)) => {
                if netem::probe().is_ok() {
                    tracing::info!("note: {obstacle}, so builtin takes its place");
                }
                Ok(Self::Builtin)
            }
            _ => Ok(self),
        }
    }

    /// The same for links with these queues, which the kernel may lack.
    pub fn given_queues(self, queues: impl IntoIterator<Item = Discipline>) -> Result<Self> {
        let mut queues = queues.into_iter().filter(|_| self != Self::Builtin);
        let obstacle = queues.find_map(netem::queue_obstacle);
        self.given(obstacle.as_deref())
    }

    /// The shaper that it comes to on this kernel, and whether that one takes a seed.
    pub(crate) fn settle(self) -> Result<(Shaper, bool)> {
        let (shaper, seeded) = match self {
            Self::Builtin => (Shaper::Builtin, true),
            Self::Auto => match netem::probe() {
                Ok(seeded) => (Shaper::Netem, seeded),
                Err(error) => {
                    tracing::debug!("netem is not available: {error:#}");
                    (Shaper::Builtin, true)
                }
            },
            Self::Netem => {
                let advice = "this kernel cannot shape with netem; use `--shaper builtin`";
                let probed = netem::probe().context(advice);
                let refuse = |error| Error::Unsupported(format!("{error:#}"));
                (Shaper::Netem, probed.map_err(refuse)?)
            }
        };
        tracing::debug!("chose the {shaper} shaper");
        Ok((shaper, seeded))
    }
}
