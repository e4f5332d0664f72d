//! The server behind the proxy.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use hyper::HeaderMap;
use hyper::http::request::Parts;
use reqwest::{Certificate, NoProxy, Proxy, Url};

use crate::agent::claude::api::route::Route;
use crate::error::{OrLog, user_error};

/// There is no timeout on replies: a model may think for a long time, and the client has its own.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Headers that apply to a single connection, which a proxy must not forward.
const HOP_BY_HOP_HEADERS: [&str; 7] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade"];

#[derive(Clone)]
pub struct Upstream {
    url: Url,
    client: reqwest::Client,
}

impl Upstream {
    /// `explicit` overrides the route's upstream. The proxy itself listens on `own_address`.
    pub fn new(route: &Route, explicit: Option<&str>, own_address: SocketAddr) -> Result<Self> {
        let (url, source) = explicit.map_or_else(|| route.upstream(), |url| (url.into(), "--upstream"));
        // The address is never quoted, since it may contain a password.
        let unusable = |cause: &str| {
            let hint = "give the address of the API or of your gateway, as in https://api.anthropic.com";
            user_error(format!("the upstream from {source} {cause}"), hint)
        };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| unusable("is not an http or https URL"))?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if is_local && url.port_or_known_default() == Some(own_address.port()) {
            return Err(unusable("is this proxy itself"));
        }

        let mut client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some((proxy, no_proxy)) = route.outbound_proxy().filter(|_| !is_local) {
            let proxy =
                Proxy::all(proxy).map_err(|_| user_error("HTTPS_PROXY is not a valid URL", "correct or unset it"))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_string(&no_proxy)));
        }
        // As in the client, a file that cannot be read adds nothing.
        let pem = route.extra_certificates().and_then(|file| std::fs::read(file).or_log("read the extra certificates"));
        let extra = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).or_log("parse the extra certificates"));
        for certificate in extra.into_iter().flatten() {
            client = client.add_root_certificate(certificate);
        }
        let needs_tls = url.scheme() == "https" || !is_local;
        Ok(Self { client: client.tls_built_in_root_certs(needs_tls).build().context("cannot set up TLS")?, url })
    }

    /// Its scheme, host and port, which contain no credentials.
    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub async fn send(&self, request: &Parts, body: Bytes) -> reqwest::Result<reqwest::Response> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}", self.url.path().trim_end_matches('/'), request.uri.path()));
        let queries: Vec<&str> = self.url.query().into_iter().chain(request.uri.query()).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        let mut headers = request.headers.clone();
        strip_hop_by_hop(&mut headers);
        for name in ["host", "content-length", "expect"] {
            headers.remove(name);
        }
        self.client.request(request.method.clone(), url).headers(headers).body(body).send().await
    }
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(name);
    }
}
