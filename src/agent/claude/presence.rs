//! Reads what an interactive session is doing from the client's status file for that session.
//!
//! No hook reports that a dialog was answered or a turn interrupted. The file is undocumented,
//! so callers must also work without it.

use serde_json::Value;

use crate::model::Presence;

pub fn of(session: &str) -> Option<Presence> {
    let files = crate::sys::fs::entries(&super::settings::user_folder()?.join("sessions")).map(|entry| entry.path());
    let record = files
        .filter(|path| path.extension() == Some("json".as_ref()))
        .filter_map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok())
        .filter(|record| record["sessionId"] == session)
        .max_by_key(|record| record["updatedAt"].as_u64())?;
    match record["status"].as_str()? {
        "idle" | "shell" => Some(Presence::Idle),
        "busy" => Some(Presence::Busy),
        "waiting" => Some(Presence::Waiting(record["waitingFor"].as_str().unwrap_or("a dialog").into())),
        _ => None,
    }
}
