//! The proxy server. It keeps no state between requests.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::fold::{self, Projection};
use super::upstream::{self, Upstream};
use crate::agent::claude::api::route::Route;
use crate::agent::claude::api::{self, MESSAGES_PATH};
use crate::error::{OrLog, user_error};
use crate::model::clock::Clock;
use crate::store::Project;
use crate::store::journal::{self, Event};
use crate::text;

/// The API's own limit.
const SIZE_LIMIT: usize = 32 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The project whose journal records each request, and the clock for its entries.
type Journal = (Project, &'static (dyn Clock + Sync));

/// Serves on a thread until it is dropped.
pub struct Server {
    address: SocketAddr,
    /// Dropping it stops the thread.
    upstream: watch::Sender<Upstream>,
    thread: JoinHandle<()>,
}

impl Server {
    /// Port 0 selects a free port. Without a journal, nothing is recorded.
    pub fn start(port: u16, route: &Route, upstream: Option<&str>, journal: Option<Journal>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            user_error(
                format!("cannot listen on port {port}: {error}"),
                "pass another `--port`, or omit it to use a free one",
            )
        })?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (upstream, current) = watch::channel(Upstream::new(route, upstream, address)?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let thread = thread::spawn(move || runtime.block_on(accept(listener, current, journal)));
        Ok(Self { address, upstream, thread })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn upstream_name(&self) -> String {
        self.upstream.borrow().name()
    }

    /// Sends later requests to the upstream of `route`.
    pub fn set_route(&self, route: &Route) -> Result<()> {
        self.upstream.send_replace(Upstream::new(route, None, self.address)?);
        Ok(())
    }

    /// Serves until the process is ended.
    pub fn wait(self) -> Result<()> {
        self.thread.join().ok().context("the proxy stopped")
    }
}

async fn accept(listener: tokio::net::TcpListener, mut current: watch::Receiver<Upstream>, journal: Option<Journal>) {
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            changed = current.changed() => if changed.is_ok() { continue } else { return },
        };
        let Some((stream, _)) = accepted.or_log("accept a connection") else {
            // Most likely we are out of file descriptors, which is temporary.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).or_log("set TCP_NODELAY");
        let (current, journal) = (current.clone(), journal.clone());
        let service = service_fn(move |request| {
            let (upstream, journal) = (current.borrow().clone(), journal.clone());
            async move { Ok::<_, Infallible>(handle(request, upstream, journal).await) }
        });
        tokio::spawn(http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service));
    }
}

async fn handle(request: Request<Incoming>, upstream: Upstream, journal: Option<Journal>) -> Response<Body> {
    let (request, body) = request.into_parts();
    let body = match receive(body).await {
        Ok(body) => body,
        Err(rejection) => return rejection,
    };
    let is_model_request = request.method == Method::POST && request.uri.path().ends_with(MESSAGES_PATH);
    let (original, size) = (body.clone(), api::tokens(body.len()));
    // On its own thread, a fold delays no other reply, and a panic in it only disables projection for this request.
    let projection = if is_model_request {
        spawn_blocking(move || fold::project(&body)).await.or_log("project a request").flatten()
    } else {
        None
    };
    let (before, after) = projection.as_ref().map_or((size, size), |it| (it.tokens_before, it.tokens_after));
    let (reply, projected) = relay(&upstream, &request, projection, original).await;

    if let Some((project, clock)) = journal.filter(|_| is_model_request) {
        // A request that fails is not billed, and so saves nothing.
        let projected = projected && reply.as_ref().is_ok_and(|reply| reply.status().is_success());
        let tokens_after = if projected { after } else { before };
        let event = Event::Proxied { projected, tokens_before: before, tokens_after };
        // The worker gets its reply even if the journal cannot be written.
        let record = move || journal::record(&project, clock.now(), event).or_log("record a request");
        spawn_blocking(record).await.or_log("wait for the journal");
    }
    match reply {
        Ok(reply) => {
            let mut reply = Response::from(reply);
            upstream::strip_hop_by_hop(reply.headers_mut());
            reply
        }
        Err(error) => {
            let cause = anyhow::Error::new(error.without_url());
            let message = format!("scaffold's proxy cannot reach {}: {}", upstream.name(), cause.root_cause());
            error_response(StatusCode::BAD_GATEWAY, "api_error", &message)
        }
    }
}

/// Returns the reply, and whether it answers the projected request. If the API rejects our version, the original
/// request is sent instead.
async fn relay(
    upstream: &Upstream,
    request: &Parts,
    projection: Option<Projection>,
    original: Bytes,
) -> (reqwest::Result<reqwest::Response>, bool) {
    let is_already_projected = projection.as_ref().is_some_and(|projection| projection.bodies.is_empty());
    for body in projection.into_iter().flat_map(|projection| projection.bodies) {
        match upstream.send(request, body.into()).await {
            Ok(reply) if reply.status() == StatusCode::BAD_REQUEST => {}
            reply => return (reply, true),
        }
    }
    (upstream.send(request, original).await, is_already_projected)
}

async fn receive(mut body: Incoming) -> Result<Bytes, Response<Body>> {
    if body.size_hint().lower() <= SIZE_LIMIT as u64 {
        match Limited::new(&mut body, SIZE_LIMIT).collect().await {
            Ok(whole) => return Ok(whole.to_bytes()),
            Err(error) if error.is::<http_body_util::LengthLimitError>() => {}
            Err(error) => {
                return Err(error_response(StatusCode::BAD_REQUEST, "invalid_request_error", &error.to_string()));
            }
        }
    }
    // Drain the body, or the sender would see a broken pipe instead of the error.
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    let message = format!("scaffold's proxy accepts requests of up to {}", text::size(SIZE_LIMIT as u64));
    Err(error_response(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &message))
}

fn error_response(status: StatusCode, kind: &str, message: &str) -> Response<Body> {
    Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .header("x-should-retry", status.is_server_error().to_string())
        .body(api::error_body(kind, message).into())
        .expect("the headers are valid")
}
