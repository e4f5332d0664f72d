//! `git.push`.

use super::{SECRET, Session, holders};
use crate::support::{Sandbox, assert_has, assert_lacks};

fn with_remote() -> (Session, Sandbox) {
    let session = Session::new();
    let remote = session.at("../remote.git");
    remote.git(&["init", "-q", "--bare"]);
    session.git(&["remote", "add", "origin", "../remote.git"]);
    (session, remote)
}

#[test]
fn nothing_is_pushed_until_it_is_turned_on_and_then_only_this_branch() {
    let (session, remote) = with_remote();
    session.git(&["branch", "private"]);
    session.turn("one");
    assert_eq!(remote.git(&["for-each-ref"]), "");

    session.configure("git.push", "true");
    session.git(&["config", "push.default", "matching"]);
    session.turn("two");
    assert_eq!(
        remote.git(&["for-each-ref", "--format=%(refname) %(objectname)"]),
        format!("refs/heads/main {}", session.head())
    );
    assert_eq!(session.git(&["rev-parse", "--abbrev-ref", "@{upstream}"]), "origin/main");
}

#[test]
fn a_branch_that_tracks_a_local_one_goes_on_tracking_it() {
    let (session, remote) = with_remote();
    session.git(&["switch", "-qc", "feature", "--track", "main"]);
    session.configure("git.push", "true");
    session.turn("one");
    assert_eq!(remote.git(&["rev-parse", "feature"]), session.head());
    assert_eq!(session.git(&["rev-parse", "--abbrev-ref", "@{upstream}"]), "main");
}

#[test]
fn a_push_is_never_forced_and_its_failure_is_a_cue() {
    let (session, remote) = with_remote();
    session.configure("git.push", "true");
    session.commit("Push", 0.0);
    session.turn("one");
    let theirs = remote.git(&["commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}"]);
    remote.git(&["update-ref", "refs/heads/main", &theirs]);
    session.git(&["config", "remote.origin.push", "+refs/heads/main:refs/heads/main"]);
    session.git(&["config", "remote.origin.mirror", "true"]);
    session.turn("two");
    session.turn("three");
    session.assert_logged();
    assert_eq!(remote.git(&["rev-parse", "main"]), theirs);
    let told = session.told();
    assert_has(&told, "2 unpushed commits");
    assert_has(&told, "[rejected]");

    session.git(&["pull", "-q", "--no-rebase", "--no-edit"]);
    session.stop();
    assert_eq!(remote.git(&["rev-parse", "main"]), session.head());
    assert_lacks(&session.told(), "push failed");
}

#[test]
fn a_remote_that_wants_a_password_gets_no_prompt() {
    let server = std::sync::Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
    let serving = server.clone();
    std::thread::spawn(move || {
        for request in serving.incoming_requests() {
            let challenge = tiny_http::Header::from_bytes("WWW-Authenticate", "Basic realm=\"git\"").unwrap();
            let _ = request.respond(tiny_http::Response::empty(401).with_header(challenge));
        }
    });
    let mut sandbox = Sandbox::project();
    let dialog = sandbox.program("dialog", "touch \"$HOME/asked\"");
    for name in ["GIT_ASKPASS", "SSH_ASKPASS"] {
        sandbox.set(name, &dialog);
    }
    sandbox.git(&["config", "core.askPass", dialog.to_str().unwrap()]);
    sandbox.git(&["remote", "add", "origin", &format!("http://{}/atlas.git", server.server_addr())]);
    sandbox.configure("git.push", "true");
    let session = Session::start(sandbox, "s1");
    session.turn("one");
    assert_has(&session.alert("push"), "Username");
    assert!(!session.home().join("asked").exists());
    server.unblock();
}

#[test]
fn a_secret_in_the_remotes_refusal_is_redacted() {
    let (session, remote) = with_remote();
    remote.script("hooks/pre-receive", &format!("echo 'token ghp_{SECRET} has expired'; exit 1"));
    session.configure("git.push", "true");
    session.turn("one");
    assert_has(&session.told(), "token [REDACTED] has expired");
    assert_eq!(holders(&session, "", SECRET), [""; 0]);
}

#[test]
fn with_no_remote_the_fix_is_named() {
    let session = Session::new();
    session.configure("git.push", "true");
    session.turn("one");
    session.assert_logged();
    assert_has(&session.alert("push"), "git remote add origin");
    session.configure("git.push", "false");
    session.stop();
    assert_eq!(session.alert("push"), "");
}
