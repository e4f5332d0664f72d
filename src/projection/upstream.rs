//! The server behind the proxy.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use hyper::HeaderMap;
use hyper::http::request::Parts;
use reqwest::{Certificate, NoProxy, Proxy, Url};

use crate::agent::claude::api::route::Route;
use crate::error::user_error;

/// Replies have no time limit of ours: a model may think for long, and the client has its own.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// Headers about one connection, which a proxy must not pass on.
const PER_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade"];

#[derive(Clone)]
pub struct Upstream {
    url: Url,
    client: reqwest::Client,
}

impl Upstream {
    /// `given` comes before the route's own upstream. The proxy itself is at `own`.
    pub fn new(route: &Route, given: Option<&str>, own: SocketAddr) -> Result<Self> {
        let (url, place) = given.map_or_else(|| route.upstream(), |url| (url.into(), "--upstream"));
        // The address is never quoted, since it may hold a password.
        let unusable = |cause: &str| {
            let hint = "give the address of the API or of your gateway, as in https://api.anthropic.com";
            user_error(format!("the upstream from {place} {cause}"), hint)
        };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| unusable("is no http or https address"))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if is_local && url.port_or_known_default() == Some(own.port()) {
            return Err(unusable("is this proxy itself"));
        }

        let mut client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT);
        if let Some((proxy, direct)) = route.outbound_proxy().filter(|_| !is_local) {
            let proxy =
                Proxy::all(proxy).map_err(|_| user_error("HTTPS_PROXY is no usable address", "correct or unset it"))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_string(&direct)));
        }
        // As in the client, a file that cannot be read adds nothing.
        let extra =
            route.extra_certificates().and_then(|file| Certificate::from_pem_bundle(&std::fs::read(file).ok()?).ok());
        for certificate in extra.into_iter().flatten() {
            client = client.add_root_certificate(certificate);
        }
        let needs_tls = url.scheme() == "https" || !is_local;
        Ok(Self { client: client.tls_built_in_root_certs(needs_tls).build().context("cannot set up TLS")?, url })
    }

    /// Its scheme, host and port, which hold no credential.
    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub async fn send(&self, request: &Parts, body: Bytes) -> reqwest::Result<reqwest::Response> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}", self.url.path().trim_end_matches('/'), request.uri.path()));
        let queries: Vec<&str> = self.url.query().into_iter().chain(request.uri.query()).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        let mut headers = request.headers.clone();
        strip_per_hop(&mut headers);
        for name in ["host", "content-length", "expect"] {
            headers.remove(name);
        }
        self.client.request(request.method.clone(), url).headers(headers).body(body).send().await
    }
}

pub fn strip_per_hop(headers: &mut HeaderMap) {
    for name in PER_HOP {
        headers.remove(name);
    }
}
