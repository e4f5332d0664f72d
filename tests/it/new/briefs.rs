use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::refused;
use crate::support::{BINARY, Run, Sandbox, assert_has, assert_lacks};

/// Answers each request on loopback with the next of `responses`, and returns the server's address.
pub fn serve(responses: &[&str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let responses: Vec<String> = responses.iter().map(|response| format!("HTTP/1.1 {response}")).collect();
    std::thread::spawn(move || {
        for (response, stream) in responses.iter().zip(listener.incoming().flatten()) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            (&stream).write_all(response.as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn files_folders_and_standard_input_are_copied_committed_and_announced() {
    let sandbox = Sandbox::new();
    sandbox.write("a/notes.md", "First.");
    sandbox.write("b/notes.md", "Second.");
    sandbox.write("scans/deep/Résumé 1.md", "Third.");
    sandbox.write("scans/.git/HEAD", "ref: refs/heads/main");
    let args = ["new", "atlas", "--brief", "a/notes.md", "--brief", "b/notes.md", "--brief", "scans/", "--brief", "-"];
    Run::of(&mut sandbox.command(BINARY, &args), b"Fourth.").ok();

    let project = sandbox.at("atlas");
    let context = project.tick().context();
    for (name, text) in [
        ("notes.md", "First."),
        ("notes-2.md", "Second."),
        ("scans/deep/Résumé 1.md", "Third."),
        ("brief.md", "Fourth."),
    ] {
        assert_eq!(project.git(&["show", &format!("HEAD:data_lake/{name}")]), text);
        assert_has(&context, name);
    }
    assert!(!project.path("data_lake/scans/.git").exists());
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert_eq!(sandbox.read("a/notes.md"), "First.");
}

#[test]
fn a_brief_that_looks_secret_is_reported_and_never_committed() {
    let sandbox = Sandbox::new();
    sandbox.write("inputs/credentials.json", "{}");
    sandbox.write("inputs/plan.md", "Compare.");
    let run = sandbox.scaffold(&["new", "atlas", "--brief", "inputs"]);
    assert_has(&run.stderr, "credentials.json is kept out of git");
    run.ok();
    let project = sandbox.at("atlas");
    project.git(&["add", "-A"]);
    assert_eq!(project.git(&["ls-files", "data_lake"]), "data_lake/.gitkeep\ndata_lake/inputs/plan.md");
}

#[test]
fn a_folder_that_contains_the_project_is_copied_once() {
    let sandbox = Sandbox::new();
    sandbox.write("plan.md", "Compare.");
    sandbox.scaffold(&["new", "atlas", "--brief", "."]).ok();
    assert_eq!(sandbox.at("atlas/data_lake/my work").files().into_keys().collect::<Vec<_>>(), ["plan.md"]);
}

#[test]
fn a_url_is_followed_and_saved_with_the_right_extension() {
    let url = serve(&[
        "302 Found\r\nLocation: /pdf/1706.03762\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
        "200 OK\r\nContent-Type: application/pdf\r\nContent-Length: 8\r\n\r\n%PDF-1.7",
    ]);
    let sandbox = Sandbox::new();
    let printed = sandbox.scaffold(&["new", "atlas", "--template", "replication", "--brief", &format!("{url}/p")]).ok();
    assert_has(&printed, "New in data_lake/: 1706.03762.pdf");
    assert_eq!(sandbox.read("atlas/data_lake/1706.03762.pdf"), "%PDF-1.7");
}

#[test]
fn a_failed_download_makes_no_project_and_shows_no_secret() {
    let sandbox = Sandbox::new();
    for (response, expected) in [
        ("404 Not Found\r\nContent-Length: 0\r\n\r\n", "404"),
        ("200 OK\r\nContent-Length: 0\r\n\r\n", "is empty"),
        ("200 OK\r\nContent-Length: 100\r\n\r\ncut short", "cannot finish reading"),
        ("200 OK\r\nContent-Length: 999999999999\r\n\r\n", "exceeds the limit of 256 MB"),
    ] {
        let url = serve(&[response]).replace("://", "://me:hunter2@") + "/plan.md?token=hunter2";
        let printed = refused(&sandbox, &["new", "atlas", "--brief", &url], 1);
        assert_has(&printed, expected);
        assert_has(&printed, "/plan.md");
        assert_lacks(&printed, "hunter2");
    }
}
