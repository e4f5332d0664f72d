//! Links the binary at a fixed address. Each tool step starts it twice, and relocating it would be half of that work.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu"))
        && !std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"))
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    // `include_dir` does not notice a new file.
    for embedded in ["experiments", "hooks", "templates"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
}
