//! The values of a cue's `on` and `action` fields.

use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use super::front_matter::Field;
use crate::text;

/// Declares an enum whose variants are lower-case keywords in a cue's front matter.
macro_rules! keywords {
    ($name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($variant),* }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }

            pub(super) fn parse(word: &str, field: &Field) -> Result<Self, Diagnostic> {
                match word.to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    other => Err(field.error(format!("unknown value `{word}`"), text::did_you_mean(other, [$($word),*]))),
                }
            }
        }
    };
}

keywords!(Moment {
    Start = "start",
    Tick = "tick",
    Prompt = "prompt",
    Before = "before",
    After = "after",
    Subagent = "subagent",
    Compact = "compact",
    Stop = "stop",
});
keywords!(Action { Tell = "tell", Hold = "hold", Deny = "deny" });

impl Moment {
    pub fn is_step(self) -> bool {
        matches!(self, Self::Before | Self::After)
    }
}
