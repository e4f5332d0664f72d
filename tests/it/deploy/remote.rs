//! Git over HTTP on loopback, behind a password.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use tiny_http::{Header, Request, Response, Server};

pub const TOKEN: &str = "open-sesame";
/// `x-access-token:open-sesame`
const AUTHORIZATION: &str = "Basic eC1hY2Nlc3MtdG9rZW46b3Blbi1zZXNhbWU=";

pub struct HttpRemote {
    pub address: String,
    server: Arc<Server>,
}

impl HttpRemote {
    /// Serves the repositories in `folder`.
    pub fn serve(folder: PathBuf) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let remote = Self { address: server.server_addr().to_string(), server: server.clone() };
        std::thread::spawn(move || server.incoming_requests().for_each(|request| answer(request, &folder)));
        remote
    }
}

impl Drop for HttpRemote {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn answer(mut request: Request, folder: &std::path::Path) {
    let header = |name: &'static str| {
        request
            .headers()
            .iter()
            .find(|header| header.field.equiv(name))
            .map_or(String::new(), |header| header.value.to_string())
    };
    if header("authorization") != AUTHORIZATION {
        let challenge = Header::from_bytes("www-authenticate", "Basic realm=\"git\"").unwrap();
        return drop(request.respond(Response::empty(401).with_header(challenge)));
    }
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let mut command = Command::new("git");
    command.arg("http-backend").env("GIT_PROJECT_ROOT", folder).env("REQUEST_METHOD", request.method().as_str());
    command.envs([("PATH_INFO", path), ("QUERY_STRING", query), ("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", "job")]);
    command.envs([("CONTENT_TYPE", header("content-type")), ("HTTP_CONTENT_ENCODING", header("content-encoding"))]);
    let mut backend = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::copy(request.as_reader(), &mut backend.stdin.take().unwrap()).unwrap();

    let output = backend.wait_with_output().unwrap().stdout;
    let gap = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let mut response = Response::from_data(&output[gap + 4..]);
    for line in String::from_utf8_lossy(&output[..gap]).lines() {
        response.add_header(line.parse::<Header>().unwrap());
    }
    let _ = request.respond(response);
}
