//! Where a job on another machine gets the `scaffold` binary.

use std::path::Path;

use anyhow::Result;
use reqwest::Url;
use serde::Serialize;

use super::to_text;
use crate::error::{usage_error, user_error};
use crate::sys::process;
use crate::text;

const SIZE_LIMIT: u64 = 1 << 30;
const HINT: &str = "pass --from with a Linux binary of scaffold, or with the git URL of its source";

/// A binary at `file`, or a repository at `url` to build one from.
#[derive(Default, Serialize)]
pub struct Source {
    pub file: Option<String>,
    pub sha256: Option<String>,
    pub is_arm: bool,
    pub url: Option<String>,
    pub rev: Option<String>,
    /// The name of its release or cache entry. It changes whenever the source does.
    pub key: String,
}

impl Source {
    /// Without `from`, the source is the running binary.
    pub fn choose(from: Option<&str>) -> Result<Self> {
        match from {
            Some(url) if url.contains("://") => Self::repository(&to_text(url)?),
            Some(path) => Self::binary(&std::path::absolute(path).map_err(|_| usage_error("--from is empty", HINT))?),
            None => Self::binary(&process::own_binary()?),
        }
    }

    fn repository(from: &str) -> Result<Self> {
        let (address, rev) = from.split_once('#').map_or((from, None), |(address, rev)| (address, Some(rev)));
        let url =
            Url::parse(address).map_err(|error| usage_error(format!("--from is not a valid URL: {error}"), HINT))?;
        if without_credentials(address) != address {
            return Err(usage_error(
                "--from contains a password or token, which would be committed",
                "remove it from the URL",
            ));
        }
        let rev = rev.filter(|rev| !rev.is_empty()).map(Into::into);
        Ok(Self { url: Some(url.into()), rev, key: key(&text::digest(from)), ..Self::default() })
    }

    fn binary(path: &Path) -> Result<Self> {
        let unusable = |cause: &str| user_error(format!("the job cannot use {}: {cause}", path.display()), HINT);
        let found = path.metadata().map_err(|error| unusable(&error.to_string()))?;
        if !found.is_file() || found.len() > SIZE_LIMIT {
            return Err(unusable(&format!("it is not a file of at most {}", text::size(SIZE_LIMIT))));
        }
        let bytes = std::fs::read(path).map_err(|error| unusable(&error.to_string()))?;
        // An ELF header stores the architecture at this offset.
        let is_arm = match bytes.get(18..20).filter(|_| bytes.starts_with(b"\x7fELF")) {
            Some([0x3e, 0]) => false,
            Some([0xb7, 0]) => true,
            _ => return Err(unusable("it is not a Linux program for x86-64 or ARM64")),
        };
        let sha256 = text::digest(bytes);
        Ok(Self { file: Some(to_text(path)?), is_arm, key: key(&sha256), sha256: Some(sha256), ..Self::default() })
    }
}

fn key(digest: &str) -> String {
    format!("scaffold-{}-{}", env!("CARGO_PKG_VERSION"), &digest[..8])
}

/// In an HTTP URL, a token can be the user name as well as the password.
pub fn without_credentials(address: &str) -> String {
    let Ok(mut url) = Url::parse(address) else { return address.into() };
    let has_token = url.scheme().starts_with("http") && !url.username().is_empty();
    if !has_token && url.password().is_none() {
        return address.into();
    }
    // These fail only for a URL that cannot contain credentials.
    let _ = url.set_password(None);
    if has_token {
        let _ = url.set_username("");
    }
    url.into()
}
