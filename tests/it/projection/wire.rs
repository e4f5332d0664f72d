//! What passes through untouched, and what goes wrong on the way.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::{Value, json};
use tiny_http::{Header, Response};

use super::history::{History, MARKER, run};
use super::{Rig, api, folded_steps, http, start_proxy};
use crate::support::{Sandbox, assert_has, assert_lacks};

fn long() -> History {
    History::new("The goal").pad().clone()
}

#[test]
fn a_request_without_the_marker_passes_byte_for_byte() {
    let rig = Rig::new();
    let mut quoting = long().user(MARKER).request();
    quoting["system"] = format!("A worker's prompt holds {MARKER}.").into();
    let body = format!("{quoting:#}\n").replacen("1000", "1.0e3", 1);
    assert_eq!(rig.forwarded(body.clone()), body.as_bytes());

    let entry = &rig.sandbox.journal("proxied")[0];
    assert_eq!((&entry["projected"], &entry["tokens_after"]), (&json!(false), &entry["tokens_before"]));
    rig.http.get(format!("{}/v1/models?limit=1", rig.url)).send().unwrap();
    assert_eq!(rig.seen.recv().unwrap().line, "GET /gateway/v1/models?limit=1");
}

#[test]
fn credentials_and_unknown_fields_pass_and_nothing_secret_is_kept() {
    let rig = Rig::new();
    let unknown = r#""safeguards":{"z": 1.50, "a":123456789012345678901234567890}"#;
    let body = long().request().to_string().replacen('{', &format!("{{{unknown},"), 1);
    let headers = [("x-api-key", "hush-1"), ("authorization", "Bearer hush-2"), ("anthropic-beta", "a,b")];
    headers.iter().fold(rig.post(body), |request, (name, value)| request.header(*name, *value)).send().unwrap();

    let seen = rig.seen.recv().unwrap();
    assert_eq!(seen.line, "POST /gateway/v1/messages?beta=true");
    assert_has(str::from_utf8(&seen.body).unwrap(), unknown);
    for (name, value) in headers {
        assert!(seen.headers.contains(&format!("{name}: {value}")), "{:?}", seen.headers);
    }
    let entry = &rig.sandbox.journal("proxied")[0];
    assert!(entry["projected"] == true && entry["tokens_after"].as_u64() < entry["tokens_before"].as_u64());
    assert_lacks(&(json!(rig.sandbox.whole_journal()).to_string() + &rig.proxy.output()), "hush");
}

#[test]
fn a_request_that_cannot_be_understood_is_forwarded_unchanged() {
    let rig = Rig::new();
    let altered = |change: fn(&mut Value)| {
        let mut request = long().request();
        change(&mut request["messages"]);
        request.to_string().into_bytes()
    };
    let whole = altered(|_| {});
    for body in [
        Vec::new(),
        whole[..whole.len() - 1].to_vec(),
        [&whole[..200], b"\xff", &whole[200..]].concat(),
        format!(r#"{{"system":"{MARKER}","messages":{}{}}}"#, "[".repeat(9999), "]".repeat(9999)).into_bytes(),
        altered(|messages| *messages = json!([])),
        altered(|messages| *messages = json!("hello")),
        altered(|messages| messages[2]["role"] = "narrator".into()),
        altered(|messages| messages[3]["content"] = json!([7])),
        altered(|messages| messages[3]["content"][0]["tool_use_id"] = "toolu_other".into()),
    ] {
        assert!(rig.forwarded(body.clone()) == body);
    }
}

#[test]
fn an_error_keeps_its_status_headers_and_body() {
    let mut statuses = [429, 529, 401, 307].into_iter();
    let rig = Rig::answering(move |request, _| {
        let header = |line: &str| line.parse::<Header>().unwrap();
        let reply = Response::from_string("not now").with_status_code(statuses.next().unwrap());
        request.respond(reply.with_header(header("retry-after: 7")).with_header(header("location: /moved"))).unwrap();
    });
    for status in [429, 529, 401, 307] {
        let reply = rig.post(long().request().to_string()).send().unwrap();
        assert_eq!((reply.status().as_u16(), reply.headers()["retry-after"].to_str().unwrap()), (status, "7"));
        assert_eq!(reply.text().unwrap(), "not now");
    }
    assert!(rig.sandbox.journal("proxied").iter().all(|entry| entry["tokens_after"] == entry["tokens_before"]));
}

#[test]
fn a_stream_arrives_before_it_ends_and_a_cut_one_does_not_look_whole() {
    let (go_on, gate) = mpsc::channel();
    let rig = Rig::answering(move |request, _| {
        let mut wire = request.into_writer();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        write!(wire, "{head}b\r\nevent: one\n\r\n").and_then(|()| wire.flush()).unwrap();
        gate.recv().unwrap();
        write!(wire, "no chunk\r\n").and_then(|()| wire.flush()).unwrap();
    });
    let reply = rig.post(long().request().to_string()).send().unwrap();
    assert_eq!(reply.headers()["content-type"], "text/event-stream");
    assert_eq!(serde_json::from_slice::<Value>(&rig.seen.recv().unwrap().body).unwrap()["stream"], true);
    let mut lines = BufReader::new(reply).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "event: one");
    go_on.send(()).unwrap();
    assert!(lines.next().unwrap().is_err());
}

#[test]
fn thinking_that_is_bound_to_the_old_prefix_is_left_out_on_a_second_try() {
    let bound = format!("{:0400}", 4);
    let rig = Rig::answering(move |request, body| {
        let status = if str::from_utf8(body).unwrap().contains(&bound) { 400 } else { 200 };
        request.respond(Response::empty(status)).unwrap();
    });
    let mut history = long();
    let mut accepted = Vec::<Value>::new();
    for _ in 0..2 {
        assert_eq!(rig.post(history.request().to_string()).send().unwrap().status(), 200);
        accepted.push(serde_json::from_slice(&rig.seen.try_iter().nth(1).unwrap().body).unwrap());
        history.step([run("ls", "a")]);
    }
    api::assert_valid(&accepted[1]);
    assert!(folded_steps(&accepted[1]) == 1 && api::extends(&accepted[1], &accepted[0]));
    assert_has(&accepted[1].to_string(), &format!("{:0400}", 5));
}

#[test]
fn a_projection_that_the_api_refuses_costs_only_the_saving() {
    let rig = Rig::answering(|request, body| {
        let status = if str::from_utf8(body).unwrap().contains("folded_history") { 400 } else { 200 };
        request.respond(Response::empty(status)).unwrap();
    });
    let body = long().request().to_string();
    assert_eq!(rig.post(body.clone()).send().unwrap().status(), 200);
    assert!(rig.seen.try_iter().last().unwrap().body == body.as_bytes());
    assert_eq!(rig.sandbox.journal("proxied")[0]["projected"], false);
}

#[test]
fn a_request_past_the_limit_is_refused_unread() {
    let rig = Rig::new();
    let mut wire = TcpStream::connect(rig.url.trim_start_matches("http://")).unwrap();
    write!(wire, "POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n", (32 << 20) + 1).unwrap();
    assert_has(&BufReader::new(wire).lines().next().unwrap().unwrap(), " 413 ");

    let of_unknown_length = reqwest::blocking::Body::new(std::io::repeat(b' ').take((32 << 20) + 1));
    assert_has(&rig.post(of_unknown_length).send().unwrap().text().unwrap(), "requests of up to 32 MB");
    assert!(rig.seen.try_recv().is_err());
}

#[test]
fn a_dead_upstream_gives_an_error_to_retry_that_holds_no_password() {
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = hangs_up.local_addr().unwrap();
    std::thread::spawn(move || drop(hangs_up.accept()));
    let sandbox = Sandbox::new();
    let (proxy, url) = start_proxy(&sandbox, &["--upstream", &format!("http://me:hush@{address}/?key=hush")]);
    let reply = http().post(format!("{url}/v1/messages")).body("{}").send().unwrap();
    assert_eq!((reply.status().as_u16(), reply.headers()["x-should-retry"].to_str().unwrap()), (502, "true"));
    let said = reply.text().unwrap() + &proxy.output();
    assert_has(&said, &format!(r#""api_error","message":"scaffold's proxy cannot reach http://{address}: "#));
    assert_lacks(&said, "hush");
}

#[test]
fn it_listens_on_loopback_and_names_what_keeps_it_from_starting() {
    let rig = Rig::new();
    let port = rig.url.strip_prefix("http://127.0.0.1:").unwrap();
    assert_has(&rig.sandbox.scaffold(&["proxy", "--port", port]).fails(1), &format!("cannot listen on port {port}"));
    rig.sandbox.write(".claude/settings.local.json", r#"{"env": {"ANTHROPIC_BASE_URL": "localhost:80"}}"#);
    assert_has(&rig.sandbox.scaffold(&["proxy"]).fails(1), "settings.local.json is not an http or https URL");

    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let circular = ["proxy", "--port", &free.port().to_string(), "--upstream", &format!("http://{free}")];
    assert_has(&rig.sandbox.scaffold(&circular).fails(1), "is this proxy itself");
}
