//! A project's own subagents, as the client finds them.

/// Searched with its subfolders.
pub const FOLDER: &str = ".claude/agents";

/// A subagent's file. The main session chooses it by its `description`.
pub fn definition(name: &str, description: &str, most_turns: usize, prompt: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\nmaxTurns: {most_turns}\n---\n{prompt}")
}
