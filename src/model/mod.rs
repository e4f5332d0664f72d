//! Types that do not depend on any one agent.

pub mod clock;
mod hook;
pub mod schedule;
pub mod shell;
mod spend;
mod tool_call;
pub mod transcript;
mod turn;

pub use hook::{CONTEXT_LIMIT, HookEvent, HookPayload, HookReply};
pub use spend::{Meter, MeterPosition, Spend};
pub use tool_call::ToolCall;
pub use turn::{Failure, Outcome, StreamEvent};

/// The prompt of every tick.
pub const TICK: &str = "[scaffold tick]";
