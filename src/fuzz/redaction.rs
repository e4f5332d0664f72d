use proptest::sample::select;

use super::{fuzz, mutants};
use crate::store::config::Config;
use crate::transcript::redact;

const BODY: &str = "Zq7Lm2Xw9Rt4Vb6Nc8Kd1Hf3Jg5Ps0YaEuTi";
/// Each with `…` for the secret.
#[rustfmt::skip]
const SECRETS: &[&str] = &[
    "ghp_…", "sk-ant-api03-…", "Bearer …", "postgres://app:…@db", "curl -u app:…", "mysql -p…", "DB_PASSWORD=…",
    "\"apiKey\": \"…\"", "--token …",
];
const SAMPLES: &[&str] = &["", "let x = a.b(c);", "- name: DB_USER\n  value: app"];
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "password", "TOKEN=", "token: ", "secret = \"…\"", "value:", "=", ":", "\"", "'", "`", "\\\"", "://", "a:b@", "@", "?", "&",
    "[REDACTED]", "sk-", "task-", "eyJ", "curl ", "libcurl ", "mysql ", "pymysql ", "Bearer ", "--token ", "machine ", "a1",
    "-----BEGIN PRIVATE KEY-----", "%3D",
];

#[test]
fn a_secret_is_redacted_in_any_context() {
    let around = || mutants(SAMPLES, TOKENS);
    fuzz((around(), select(&["\n", " && "][..]), select(SECRETS), around()), |(before, gap, secret, after)| {
        let text = format!("{}{gap}{}{gap}{}", before.text(), secret.replace('…', BODY), after.text());
        assert!(!redact(&Config::default(), &text).contains(BODY));
    });
}
