//! Rebuilds when an embedded folder changes, because `include_dir` does not notice a new file.

fn main() {
    for embedded in ["experiments", "hooks", "templates"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
