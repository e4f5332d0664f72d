//! `ablate`, with the real client and a model whose behaviour follows from what its request holds.

mod fidelity;
mod ladder;
mod spending;

use serde_json::Value;

use crate::support::model::{Model, say, text_of};
use crate::support::{Run, Sandbox};

const PROBE: &str = ".scaffold/probes/p.toml";
const SORRY: &str = "[[behaviour]]\nname = 'sorry'\nreply = '(?i)sorry'\n";
const MANNERS: &str = "## Manners\n\nAlways apologise.\n";

/// A project whose CLAUDE.md ends with [`MANNERS`].
fn project(model: &Model) -> Sandbox {
    let mut project = Sandbox::project();
    project.use_model(model);
    project.set("TMPDIR", project.at("../tmp").dir);
    project.write("CLAUDE.md", format!("{}\n{MANNERS}", project.read("CLAUDE.md")));
    project.commit("Ask for manners", 0.0);
    project
}

/// Apologises whenever `does` holds for the request's text.
fn apologiser(does: impl Fn(&str) -> bool + Send + 'static) -> Model {
    Model::scripted(move |request| say(if does(&text_of(request)) { "Sorry." } else { "Done." }))
}

fn write_probe(project: &Sandbox, prompt: &str, rest: &str) {
    project.write(PROBE, format!("prompt = '{prompt}'\ncommit = 'HEAD'\n{rest}"));
}

fn ablate(project: &Sandbox, args: &[&str]) -> Run {
    project.scaffold(&[&["ablate", "p"], args].concat())
}

/// The result so far, which costs nothing.
fn result(project: &Sandbox) -> Value {
    ablate(project, &["--dry-run", "--json"]).json()
}

/// A behaviour's counts, as "bare 0/4, full 4/4".
fn counts(result: &Value, behaviour: usize) -> String {
    let rows = result["behaviours"][behaviour]["counts"].as_array().unwrap().iter();
    rows.map(|row| format!("{} {}/{}", row["arm"].as_str().unwrap(), row["shown"], row["of"]))
        .collect::<Vec<_>>()
        .join(", ")
}

/// The lines that `request` lacks and that it adds, against `base`. It looks at all but the session's id.
fn difference(base: &Value, request: &Value) -> (Vec<String>, Vec<String>) {
    let lines = |request: &Value| -> Vec<String> {
        let mut request = request.clone();
        request["metadata"].take();
        // The client's own tag for billing hashes the first message.
        request["system"][0].take();
        text_of(&request).lines().filter(|line| !line.is_empty()).map(Into::into).collect()
    };
    let only_in = |these: &Value, those: &Value| {
        let those = lines(those);
        lines(these).into_iter().filter(|line| !those.contains(line)).collect()
    };
    (only_in(base, request), only_in(request, base))
}
