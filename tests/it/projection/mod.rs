//! The projection proxy. Its upstream is always a server of the test's own, on loopback.

mod api;
mod client;
mod folding;
mod history;
mod looping;
mod property;
mod saving;
mod wire;

use std::sync::{Arc, mpsc};
use std::thread;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

use crate::support::model::text_of;
use crate::support::{Background, Sandbox};
use history::{History, exchange, text};

/// A request as the upstream got it.
struct Seen {
    line: String,
    headers: Vec<String>,
    body: Vec<u8>,
}

/// `scaffold proxy` in a new project, in front of an upstream that records.
struct Rig {
    proxy: Background,
    url: String,
    sandbox: Sandbox,
    upstream: Arc<Server>,
    seen: mpsc::Receiver<Seen>,
    http: Client,
}

impl Rig {
    fn new() -> Self {
        Self::answering(|request, _| drop(request.respond(Response::from_string("{}"))))
    }

    fn answering(mut answer: impl FnMut(Request, &[u8]) + Send + 'static) -> Self {
        let upstream = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let (server, (record, seen)) = (upstream.clone(), mpsc::channel());
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = Vec::new();
                request.as_reader().read_to_end(&mut body).unwrap();
                let headers = request.headers().iter().map(ToString::to_string).collect();
                let line = format!("{} {}", request.method(), request.url());
                let _ = record.send(Seen { line, headers, body: body.clone() });
                answer(request, &body);
            }
        });
        let mut sandbox = Sandbox::project();
        sandbox.set("ANTHROPIC_BASE_URL", format!("http://{}/gateway/", upstream.server_addr()));
        let (proxy, url) = start_proxy(&sandbox, &[]);
        Self { proxy, url, sandbox, upstream, seen, http: http() }
    }

    fn post(&self, body: impl Into<reqwest::blocking::Body>) -> RequestBuilder {
        self.http.post(format!("{}/v1/messages?beta=true", self.url)).body(body)
    }

    fn forwarded(&self, body: impl Into<Vec<u8>>) -> Vec<u8> {
        assert_eq!(self.post(body.into()).send().unwrap().status(), 200);
        self.seen.recv().unwrap().body
    }

    /// What the upstream gets for this history, which the API would have to accept.
    #[track_caller]
    fn project(&self, history: &History) -> Value {
        let request = serde_json::from_slice(&self.forwarded(history.request().to_string())).unwrap();
        api::assert_valid(&request);
        request
    }

    /// All the text that the upstream gets once every step so far has been folded.
    #[track_caller]
    fn folded(&self, history: &mut History) -> String {
        let steps = history.steps;
        let request = self.project(history.pad());
        assert!(folded_steps(&request) >= steps);
        text_of(&request["messages"])
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.upstream.unblock();
    }
}

fn http() -> Client {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(None).build().unwrap()
}

fn start_proxy(sandbox: &Sandbox, args: &[&str]) -> (Background, String) {
    let proxy = sandbox.spawn(&[&["proxy", "--json"], args].concat());
    proxy.wait_for("}\n");
    let started: Value = serde_json::from_str(&proxy.output()).unwrap();
    assert!(started["upstream"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    (proxy, started["url"].as_str().unwrap().into())
}

/// The texts of the record that stands for the folded steps.
fn record(request: &Value) -> Vec<&str> {
    let blocks = api::messages(request).iter().flat_map(|message| message["content"].as_array()).flatten();
    let results = blocks.filter(|block| block["tool_use_id"] == "toolu_scaffold_folded_history");
    results
        .flat_map(|result| result["content"].as_array().unwrap())
        .map(|block| block["text"].as_str().unwrap())
        .collect()
}

fn folded_steps(request: &Value) -> usize {
    record(request).first().map_or(0, |opening| opening.split(' ').nth(4).unwrap().parse().unwrap())
}

impl History {
    /// A search with a long result, which changes no file.
    fn search(&mut self, bytes: usize) -> &mut Self {
        self.step([exchange("Grep", json!({"pattern": self.steps.to_string()}), "m".repeat(bytes))])
    }

    /// Enough steps to fold all before them.
    fn pad(&mut self) -> &mut Self {
        self.search(200_000).search(10).search(10).search(10)
    }

    /// A user's message, after the latest results.
    fn user(&mut self, words: &str) -> &mut Self {
        self.results().push(text(words));
        self
    }

    /// A reminder of the client's, as newer models get it.
    fn system(&mut self, reminder: &str) -> &mut Self {
        self.messages.push(json!({"role": "system", "content": reminder}));
        self
    }

    /// The same, as older models get it.
    fn tagged(&mut self, reminder: &str) -> &mut Self {
        let tagged = format!("<system-reminder>\n{reminder}\n</system-reminder>");
        let last = self.results().last_mut().unwrap();
        let Some(output) = last["content"].as_str() else { return self.user(&tagged) };
        last["content"] = format!("{}\n\n{tagged}", output.trim_end()).into();
        self
    }

    fn results(&mut self) -> &mut Vec<Value> {
        self.messages.iter_mut().rfind(|message| message["role"] == "user").unwrap()["content"].as_array_mut().unwrap()
    }
}
